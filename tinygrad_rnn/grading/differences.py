"""A slope from finite differences, with an estimate of its own error.

(f(x + h) − f(x − h)) / 2h is off by about h² from curvature and by about ε/h from rounding. No one h
suits every function, so we try a ladder of them and let each rung's neighbours say how good it is.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array
from .submission import Problem

EPS = float(np.finfo(np.float64).eps)
RTOL = 1e-6  # slopes this close are equal
PRECISE = 0.005  # a measurement must be this good to tell that a gradient is 1% off
SAFETY = 10  # an estimate of an error is itself rough
RATIO = 6.7  # between rungs. Not a round number, or their rounding errors would line up
LADDER = 0.2 * RATIO ** np.arange(-12.0, 1)
SHORT_RUNGS, LONG_RUNGS = LADDER[5:9], LADDER[8:]  # enough for a smooth function in float64, and in float32
CHAOS = 1e3  # a function is called chaotic if it magnifies a tiny change of its inputs by more than this
CHAOS_RTOL = 1e-3  # it magnifies its own rounding too, so its slopes are equal if they are this close
OUTSIDE_THE_DOMAIN = ValueError, ArithmeticError, AssertionError, Problem  # what a function may raise there


@dataclass
class Slope:
    """Of each loss along one direction: every array has one entry per upstream gradient."""

    where: Array  # the elements of x that move
    direction: Array  # and how fast
    claimed: Array  # by backward()
    measured: Array
    error: Array  # how far apart the two may be
    bend: Array | None = None  # at a kink, how far the slopes on either side are from `measured`
    moved: int = 0  # how many outputs the direction changes

    def __post_init__(self) -> None:
        self.miss, self.is_finite = abs(self.claimed - self.measured), np.isfinite(self.claimed).all()

    @property
    def room(self) -> Array:
        """The error of the measurement. At a kink, any value between the two slopes is right too."""
        return self.error if self.bend is None else self.error + self.bend

    @property
    def agrees(self) -> bool:
        return bool((self.miss <= self.room).all())


class FiniteDifferences:
    """Measures the losses `upstream[k] · function(x)`, and sets them beside their claimed gradients `grads[k]`.

    `function` maps a vector to a vector. `y` is its value at `x`.
    """

    def __init__(self, function: Callable[[Array], Array], x: Array, y: Array, upstream: Array, grads: Array) -> None:
        self.function, self.x, self.y, self.upstream, self.grads = function, x, y, upstream, grads
        self.counted = np.isfinite(y)

    @cached_property
    def magnitude(self) -> float:
        """A guess at how large the numbers inside the function are, which we cannot see."""
        return float(max(1, _finite(self.x).max(initial=0), _finite(self.y).max(initial=0)))

    @cached_property
    def is_chaotic(self) -> bool:
        """Whether some value answers wildly to a tiny change of the inputs, as an exploding tanh RNN's states do."""
        tiny, sizes = 1e-12, np.where(self.x == 0, 1, _finite(self.x))
        moved = self.x + tiny * sizes * np.random.default_rng(0).uniform(0.5, 1.5, self.x.size)
        for before, after in self.values_here_and_at(moved):
            size = _finite(before).max(initial=self.magnitude)
            if before.shape != after.shape or (_finite(after - before) > CHAOS * tiny * size).any():
                return True
        return False

    def outputs_at(self, x: Array) -> Array:
        """NaN where the function is not defined."""
        with suppress(*OUTSIDE_THE_DOMAIN):
            if (y := self.function(x)).shape == self.y.shape:
                return y
        return np.full_like(self.y, np.nan)

    def values_here_and_at(self, x: Array) -> Iterable[tuple[Array, Array]]:
        """Each value that we can see, at our own point and at another."""
        return [(self.y, self.outputs_at(x))]

    def change(self, where: Array, step: Array | float) -> Array:
        """How far each output moves when x[where] moves by `step`.

        Subtracting output by output keeps the rounding of the large ones out of the small ones.
        """
        x = self.x.copy()
        x[where] += step
        return np.where(self.counted, self.outputs_at(x) - self.y, 0)

    def slope(self, where: Array, direction: Array | None = None) -> Slope:
        """Along the line on which x[where] moves by `direction`, or by ones, and the rest stays."""
        direction = np.ones(len(where)) if direction is None else direction
        terms = self.grads[:, where] * direction
        claimed = terms.sum(1)
        allowed = RTOL * np.hypot.reduce(terms, 1, initial=0)
        scale = float(abs(self.x[where]).mean()) or 1.0

        def central(h: float) -> Array:
            rise = self.change(where, h * direction) - self.change(where, -h * direction)
            return np.asarray(self.upstream @ rise / (2 * h))

        # Six digits do not agree by chance, so a right gradient seldom needs more than two evaluations.
        # Zeros do: too small a step changes nothing.
        short, long = 1e-5 * scale, 1e-3 * max(scale, 1)
        if not terms.any():
            if not (central(short).any() or central(long).any()):
                return Slope(where, direction, claimed, claimed, allowed)
        elif np.isfinite(claimed).all():
            for h in short, long, short / 100:
                measured = central(h)
                if (abs(measured - claimed) <= allowed).all():
                    return Slope(where, direction, claimed, measured, allowed)
        return self._climb(where, direction, _steps(scale), claimed, allowed)

    def measure(self, index: int, rungs: Array) -> Slope:
        """The slope along one element, where nobody claims to know it."""
        steps = max(abs(self.x[index]), 1) * rungs
        unknown = np.full(len(self.upstream), np.nan)
        return self._climb(np.array([index]), np.ones(1), steps, claimed=unknown, allowed=unknown)

    def _climb(self, where: Array, direction: Array, steps: Array, claimed: Array, allowed: Array) -> Slope:
        """Try each rung, and take the one with the least error."""
        h = steps[:, None]
        up = np.array([self.change(where, step * direction) for step in h])
        down = np.array([self.change(where, -step * direction) for step in h])
        central = (up - down) @ self.upstream.T / (2 * h)  # (rungs, losses)
        bend = abs(up + down) @ abs(self.upstream.T) / (2 * h)
        moved = (abs(up) > 0) | (abs(down) > 0)
        noise = np.fmax(self._rounding(where, moved), _jitter(central, h)) / h

        curvature = (central[1:] - central[:-1]) / ((h[1:] / h[:-1]) ** 2 - 1)
        measured = central[:-1] - curvature  # Richardson's extrapolation
        error = SAFETY * (abs(curvature) + noise[:-1])
        error[:2] = np.inf  # no rungs below these to show their noise
        error[~np.isfinite(error + measured)] = np.inf
        best = _best_rung(h[:-1], measured, error, claimed)

        # Curvature's bend shrinks with the step. A kink's does not.
        kinked = (bend[best] > np.maximum(bend[best + 1] / 2, SAFETY * noise[best])).any()
        # An output too large to register even the longest step may still have a slope, and backward() rounds too.
        unseen = abs(self.y[self.counted]).max(initial=0) / h[-1] + _finite(self.grads).max(1)
        room = error[best] + _finite(allowed) + SAFETY * EPS * unseen
        # Chaos looks like noise on a gentle slope, however steep it is. Trust only what the shortest step saw too.
        if self.is_chaotic and (abs(central[0] - measured[best]) <= 0.1 * abs(measured[best])).all():
            room += CHAOS_RTOL * abs(measured[best])
        elif self.is_chaotic:
            room[:], kinked = np.inf, False
        return Slope(where, direction, claimed, measured[best], room, bend[best] if kinked else None, moved[best].sum())

    def _rounding(self, where: Array, moved: Array) -> Array:
        """The least noise to expect in each loss, on each rung."""
        x, y = abs(self.x[where]), _finite(self.y)
        seen = abs(self.upstream) @ (y * moved.any(0)) + _finite(self.grads[:, where]) @ x
        # If nothing moved, the step may have been lost in a sum that we cannot see, such as log(1 + tiny).
        lost = np.where(moved.any(1, keepdims=True), 0, self.magnitude)
        return np.asarray(EPS * (seen + lost))


def _best_rung(h: Array, measured: Array, error: Array, claimed: Array) -> int:
    """The one with the least error, unless another contradicts it and sides with backward().

    Long steps can all leap over a narrow feature, and short ones can all lose a term to rounding.
    """
    best = int(error.sum(1).argmin())
    sides_with_backward = abs(measured - claimed) <= error
    contradicts_best = abs(measured - measured[best]) > error + error[best]
    is_credible = (h < h[best]) | (error < abs(claimed))  # a longer step must see a slope at all
    rivals = (sides_with_backward & contradicts_best & is_credible).all(1)
    return int(np.where(rivals, error.sum(1), np.inf).argmin()) if rivals.any() else best


def _steps(scale: float) -> Array:
    """From far below the smaller of `scale` and 1 to just below the larger: log x needs one, x + 1 the other."""
    low, high = min(scale, 1) * LADDER, max(scale, 1) * LADDER
    return np.concatenate([low[low < high[0] / 2], high])


def _jitter(central: Array, h: Array) -> Array:
    """The noise that shows: how far the shorter steps' changes are from what each rung's slope predicts."""
    shorter = np.tri(len(h), k=-1, dtype=bool)[..., None]
    return np.asarray(np.fmax.reduce(np.where(shorter, abs(central - central[:, None]) * h, 0), 1))


def _finite(x: Array) -> Array:
    """|x|, with 0 for NaN and infinity."""
    return np.where(np.isfinite(x), abs(x), 0)
