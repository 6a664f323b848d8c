"""Set backward() beside finite differences, for every checked tensor of one function at one point."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import numpy as np

from ..grading.arrays import flat
from ..grading.differences import EPS, OUTSIDE_THE_DOMAIN, PRECISE, SAFETY, FiniteDifferences, Slope
from ..tensors import Array
from .subject import Subject

DIRECTIONS = 2  # for each tensor that is not checked element by element


class Comparison(FiniteDifferences):
    """`run` fills in what it finds, and stops at the first mismatch."""

    mismatch: Slope | None = None  # along one element, unless only moving several shows the fault
    kinked = False
    faint = False  # some slopes differ, but by so little that saturation could be the cause
    flat = False  # some tensor's gradient is 0 both ways

    def __init__(self, subject: Subject, upstream: Array | None = None) -> None:
        self.subject, self.random = subject, np.random.default_rng(0)
        self.undecided: list[str] = []  # the tensors for which differences are too imprecise
        if upstream is None:  # two for each finite output, one of either sign. Ones would hide a VJP that ignores them
            upstream = _near_one(self.random, 2, subject.y.size) * [[1], [-1]] * np.isfinite(subject.y)
        super().__init__(subject, subject.x, subject.y, upstream, np.array([subject.gradient(g) for g in upstream]))

    @property
    def lost_in_chaos(self) -> bool:
        """Whether nothing was found wrong, but some gradient is undecided because the function is chaotic here."""
        return not self.mismatch and bool(self.undecided) and self.is_chaotic

    def values_here_and_at(self, x: Array) -> Iterator[tuple[Array, Array]]:
        """Every op's results count, because a mean or a small factor can hide chaos in the outputs."""
        with suppress(*OUTSIDE_THE_DOMAIN):
            moved = self.subject.at(x)
            yield self.y, moved.y
            for before, after in zip(self.subject.op_calls(), moved.op_calls()):
                yield flat(before.call.result_arrays), flat(after.call.result_arrays)

    def run(self, max_elements: int, strict: bool = False) -> Self:
        """Element by element if there are at most `max_elements` in all, and otherwise along random directions.

        With `strict`, no mismatch is too faint to count.
        """
        movable = np.isfinite(self.x)
        # A saturated gate rounds to 0 or 1, and whatever multiplies it magnifies what was lost.
        faint = 0 if strict else SAFETY * EPS * np.square(self.magnitude)
        for name, at in self.subject.positions.items():
            slopes = []
            for slope in self._slopes(at[movable[at]], by_element=self.x.size <= max_elements):
                slopes.append(slope)
                if self._refutes(slope):
                    if (slope.miss <= faint).all():
                        self.faint, slope.error = True, slope.miss
                    elif self._at_a_tie(narrowed := self._narrowed(slope)):
                        slope.bend = slope.miss
                    else:
                        self.mismatch = narrowed
                self.kinked |= slope.bend is not None
                if self.mismatch:
                    return self
            if not _decided(slopes):
                self.undecided.append(name)
            self.flat |= not any(slope.claimed.any() for slope in slopes)
        if self.kinked:
            # Tied maxima that rise together stay tied, so along this line their shares must add up to 1.
            slope = self.slope(np.flatnonzero(movable))
            if slope.bend is None and self._refutes(slope) and (slope.miss > faint).any():
                self.mismatch = slope
        return self

    def _slopes(self, where: Array, by_element: bool) -> Iterator[Slope]:
        if by_element or len(where) <= DIRECTIONS:
            return map(self.slope, where[:, None])
        return (self.slope(where, _near_one(self.random, len(where))) for _ in range(DIRECTIONS))

    def _refutes(self, slope: Slope) -> bool:
        """Whether this slope shows that backward() is wrong."""
        if slope.agrees or not np.isfinite(slope.error).all():
            return False
        if not slope.is_finite:  # that can be right, if the function is vertical or not finite
            steep = np.isinf(slope.claimed).all() and (slope.error > PRECISE * abs(slope.measured)).any()
            return bool(np.isfinite(self.y).all() and not steep)
        # Kinks that feed one another can rightly give a gradient outside the slopes on either side.
        return slope.bend is None or slope.moved == 1

    def _narrowed(self, slope: Slope) -> Slope:
        """Halve a direction that shows a fault until one element is left."""
        if len(slope.where) == 1:
            return self.slope(slope.where)
        halves = map(self.slope, np.array_split(slope.where, 2), np.array_split(slope.direction, 2))
        wrong = next(filter(self._refutes, halves), None)
        return self._narrowed(wrong) if wrong else slope

    def _at_a_tie(self, slope: Slope) -> bool:
        """The median of equal numbers is straight along every line, so no line shows its kink. But where a
        function is smooth its slopes along two lines add up, and there they do not."""
        x, where, random = self.x, slope.where, np.random.default_rng(0)
        if not slope.is_finite:
            return False
        if len(where) > 1:  # neither half was wrong alone
            return len(np.unique(x[where])) < len(where)
        others = np.setdiff1d(np.flatnonzero(x == x[where]), where)
        for direction in random.uniform(-2, 2, (8, len(others))) if len(others) else []:
            rest, both = self.slope(others, direction), self.slope(np.append(others, where), np.append(direction, 1))
            if (abs(both.measured - rest.measured - slope.measured) > both.error + rest.error + slope.error).any():
                return True
        return False


def nudged(subject: Subject) -> Subject:
    """The same function at a point close by, and so almost surely on no kink."""
    x, shift = subject.x, 1e-3 * _near_one(np.random.default_rng(1), subject.x.size)
    return subject.at(np.where(abs(x) < 1e-6, x + shift, x * (1 + shift)))


def _near_one(random: np.random.Generator, *shape: int) -> Array:
    """Of size 0.5 to 1.5, with a random sign for each column."""
    return random.uniform(0.5, 1.5, shape) * np.where(random.random(shape[-1]) < 0.5, -1, 1)


def _decided(slopes: list[Slope]) -> bool:
    """Whether a gradient 1% off would have shown. Kinks are left to a second look, from close by."""
    if not all(slope.agrees and np.isfinite(slope.error).all() for slope in slopes):
        return False
    size = max((abs(slope.claimed).max() for slope in slopes), default=0)
    return not size or all(slope.error.max() <= PRECISE * size for slope in slopes if slope.bend is None)
