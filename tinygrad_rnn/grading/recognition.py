"""Find the textbook model that gives the same outputs as the student's forward pass."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

import numpy as np

from .arrays import Array, Forward, Inputs, floating, generic_inputs
from .equations import Arrays, CellType, forward_pass
from .layouts import as_vector, layouts, positions_of
from .model import LOSSES, Model, Reading
from .submission import Problem

CLOSE = 1e-5  # outputs this close are the same: a forward pass may round to float32, or add 1e-8 inside a log
EXACT = 1e-11  # but a squared error's fit has so many unknowns that such rounding would spoil its gradient
MAX_LAYOUTS = 5_000  # past this many, the model counts as unknown
MAX_SCORES = 600  # T · B · C. Finding a loss's targets takes two forward passes for each
SPARE_POINTS = 10  # beyond those, so that a wrong model cannot be made to fit


def recognise(forward: Forward, inputs: Inputs, time_axis: int | None) -> Model | None:
    """The first model that matches on random inputs. The given ones may fit several: with h0 = 0, say."""
    outputs = forward(inputs)
    guesses: list[list[str]] = [[]]
    if any(y.size == 1 for y in outputs):
        guesses += [[name] for name in possible_targets(forward, inputs)]
    for targets in guesses:
        with suppress(Problem):  # the forward pass takes only some inputs, so it is no textbook model
            if model := _first_match(_Samples(forward, inputs, outputs, targets), time_axis):
                return model
    return None


def possible_targets(forward: Forward, inputs: Inputs) -> list[str]:
    """The floating inputs in which the outputs are at most quadratic, as either loss is in its targets."""
    found = []
    for name in floating(inputs):
        if name == next(iter(inputs)) or not inputs[name].any():  # scaling zeros shows nothing
            continue
        with suppress(Problem):
            scaled = [inputs | {name: np.asarray(scale * inputs[name])} for scale in (2, 3, 4, 5)]
            sums = np.array([sum(y.sum() for y in forward(each)) for each in scaled])
            if abs(np.diff(sums, 3)).max() <= CLOSE * abs(sums).max():
                found.append(name)
    return found


def _first_match(samples: "_Samples", time_axis: int | None) -> Model | None:
    work = 0
    for cell, layout in layouts(samples.inputs, time_axis, samples.targets, samples.felt_without_x()):
        points = _points_needed(layout, samples.like)
        if points is None:
            continue
        work += max(1, points // 10)  # many points run at once, each at about a tenth of the cost of one
        if work > MAX_LAYOUTS:
            return None
        if model := _matched(cell, layout, samples, points):
            return model
    return None


class _Samples:
    """The student's outputs on random inputs, computed as they are asked for. The `targets` stay as they were given."""

    def __init__(self, forward: Forward, inputs: Inputs, like: list[Array], targets: list[str]) -> None:
        self.forward, self.inputs, self.like, self.targets = forward, inputs, like, targets
        self.vectors: list[Array] = []
        self.outputs: list[list[Array]] = []

    def first(self, count: int) -> tuple[Array, list[Array]]:
        """The inputs as vectors, and each output, all with the samples along axis 0."""
        for seed in range(len(self.vectors), count):
            inputs = generic_inputs(self.inputs, seed, kept=self.targets)
            outputs = self.forward(inputs)
            if [y.shape for y in outputs] != [y.shape for y in self.like]:
                raise Problem("The shapes of the outputs depend on the values of the inputs.")
            self.vectors.append(as_vector(inputs))
            self.outputs.append(outputs)
        return np.array(self.vectors[:count]), [np.array(ys) for ys in zip(*self.outputs[:count])]

    def felt_without_x(self) -> set[str]:
        """The inputs that change the outputs even when x is 0. That tells Wh from Wx where their shapes do not."""
        inputs = generic_inputs(self.inputs, seed=0, kept=self.targets)
        first = next(iter(inputs))
        if first not in floating(inputs):
            return set()
        inputs[first] = np.zeros(inputs[first].shape)
        before, felt = self.forward(inputs), set()
        for name in set(floating(inputs)) - set(self.targets):
            after = self.forward(inputs | {name: np.asarray(-inputs[name])})
            if not all(map(np.array_equal, before, after)):
                felt.add(name)
        return felt


def _points_needed(layout: Arrays, outputs: list[Array]) -> int | None:
    """At how many inputs to compare the model with the student's. None if it cannot be compared."""
    if all(y.size > 1 for y in outputs) or "Wy" not in layout:
        return 4  # at just one, a small ReLU RNN may be all zeros
    length, batch, _ = layout["x"].shape
    scores = int(length * batch * layout["Wy"].shape[1])
    return 2 * scores + SPARE_POINTS if scores <= MAX_SCORES else None


def _matched(cell: CellType, layout: Arrays, samples: _Samples, points: int) -> Model | None:
    vectors, outputs = samples.first(points)
    values = forward_pass(cell, {name: vectors[:, at] for name, at in layout.items()})
    positions = {name: at for name, at in positions_of(samples.inputs).items() if name not in samples.targets}
    model = Model(cell, layout, positions, [])
    for y in outputs:
        for reading, predicted in _readings(values, y):
            gap = abs(predicted.reshape(y.shape) - y).max() / abs(y).max()
            if gap <= (EXACT if reading.value == "powers" else CLOSE):
                model.readings.append(reading)
                model.rounding = max(model.rounding, EXACT if reading.value == "powers" else float(gap))
                break
        else:
            return None
    return model


def _readings(values: Arrays, y: Array) -> Iterator[tuple[Reading, Array]]:
    """What the output `y` could be, and what it would then hold. Axis 0 of everything is the samples."""
    if y[0].size == 1 and "scores" in values:
        for name in LOSSES:
            yield from _as_loss(name, values[name].reshape(len(y), -1), y.ravel())
    for name in "h", "c", "scores":
        if name not in values:
            continue
        every_step = np.arange(values[name][0].size).reshape(values[name].shape[1:])
        for part in every_step, *reversed(every_step):
            if part.size != y[0].size:
                continue
            for axes in permutations(range(part.ndim)):
                positions = part.transpose(axes).reshape(y.shape[1:])
                yield Reading(name, positions), values[name].reshape(len(y), -1)[:, positions]


def _as_loss(name: str, terms: Array, losses: Array) -> Iterator[tuple[Reading, Array]]:
    """A loss is a weighted sum of its terms, so least squares finds its targets, wherever the code keeps them.

    The weights also tell a sum from a mean, and which steps count.
    """
    if not (np.isfinite(terms).all() and np.isfinite(losses).all()):
        return
    weights = np.linalg.lstsq(terms, losses)[0]
    kept = np.arange(len(weights))
    if name == "log_p":  # only the targets count, so fit again without the weights that were only rounding
        kept = np.flatnonzero(weights <= 1e-3 * weights.min())
        weights = np.linalg.lstsq(terms[:, kept], losses)[0]
    yield Reading(name, kept, weights), terms[:, kept] @ weights
