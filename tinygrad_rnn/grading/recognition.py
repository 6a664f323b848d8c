"""Find the textbook model that gives the same outputs as the student's forward pass."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import permutations

import numpy as np

from .arrays import Array, Forward, Inputs, flat, floating, generic_inputs
from .equations import Arrays, forward_pass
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
    has_loss = any(y.size == 1 for y in outputs)
    for targets in [[], *([name] for name in (possible_targets(forward, inputs) if has_loss else []))]:
        with suppress(Problem):  # the forward pass takes only some inputs, so it is no textbook model
            if model := _first_match(forward, inputs, time_axis, outputs, targets):
                return model
    return None


def possible_targets(forward: Forward, inputs: Inputs) -> list[str]:
    """The floating inputs in which the outputs are at most quadratic, as either loss is in its targets."""
    found = []
    for name in floating(inputs):
        with suppress(Problem):
            if name != next(iter(inputs)) and inputs[name].any():  # scaling zeros shows nothing
                sums = [flat(forward(inputs | {name: scale * inputs[name]})).sum() for scale in (2, 3, 4, 5)]
                found += [name] if abs(np.diff(sums, 3)).max() <= CLOSE * np.abs(sums).max() else []
    return found


def _first_match(
    forward: Forward, inputs: Inputs, axis: int | None, like: list[Array], targets: list[str]
) -> Model | None:
    """`like` holds the outputs on the given inputs. The `targets` stay as they were given."""

    @cache
    def samples(count: int) -> tuple[Array, list[Array]]:
        """Random inputs as vectors, and each of the student's outputs there, all with the samples along axis 0."""
        points = [generic_inputs(inputs, seed, kept=targets) for seed in range(count)]
        outputs = list(map(forward, points))
        if any(list(map(np.shape, each)) != list(map(np.shape, like)) for each in outputs):
            raise Problem("The shapes of the outputs depend on the values of the inputs.")
        return np.array(list(map(as_vector, points))), list(map(np.array, zip(*outputs)))

    positions = {name: at for name, at in positions_of(inputs).items() if name not in targets}
    not_wx, work = _felt_without_x(forward, generic_inputs(inputs, 0, kept=targets), list(positions)), 0
    for cell, layout in layouts(inputs, axis, targets, not_wx):
        count = 4  # at just one point, a small ReLU RNN may be all zeros
        if "Wy" in layout and any(y.size == 1 for y in like):
            if (scores := layout["x"][..., 0].size * layout["Wy"].shape[1]) > MAX_SCORES:
                continue
            count = 2 * scores + SPARE_POINTS
        work += max(1, count // 10)  # many points run at once, each at about a tenth of the cost of one
        if work > MAX_LAYOUTS:
            return None
        vectors, outputs = samples(count)
        values = forward_pass(cell, {name: vectors[:, at] for name, at in layout.items()})
        readings = [next(_readings(values, y), None) for y in outputs]
        if all(readings):
            return Model(cell, layout, positions, list(filter(None, readings)))
    return None


def _felt_without_x(forward: Forward, inputs: Inputs, names: list[str]) -> set[str]:
    """The inputs that change the outputs even when x is 0. That tells Wh from Wx where their shapes do not."""
    if (first := next(iter(inputs))) not in names:
        return set()
    inputs = inputs | {first: np.zeros(inputs[first].shape)}
    before = flat(forward(inputs))
    return {name for name in names if not np.array_equal(flat(forward(inputs | {name: -inputs[name]})), before)}


def _readings(values: Arrays, y: Array) -> Iterator[Reading]:
    """The ways to read the output `y` from the model's values. Axis 0 of everything is the samples."""
    flattened = {name: value.reshape(len(y), -1) for name, value in values.items()}

    def gap(predicted: Array) -> float:
        return float(abs(predicted.reshape(y.shape) - y).max() / abs(y).max())

    for name in LOSSES if y[0].size == 1 and "scores" in values else []:
        kept, weights = _fitted_loss(name, flattened[name], y.ravel())
        rounding = gap(flattened[name][:, kept] @ weights)
        if rounding <= (EXACT if name == "powers" else CLOSE):
            yield Reading(name, kept, EXACT if name == "powers" else rounding, weights)
    for name in filter(values.__contains__, ["h", "c", "scores"]):
        every_step = np.arange(values[name][0].size).reshape(values[name].shape[1:])
        for part in every_step, *reversed(every_step):
            for axes in permutations(range(part.ndim)) if part.size == y[0].size else []:
                positions = part.transpose(axes).reshape(y.shape[1:])
                if (rounding := gap(flattened[name][:, positions])) <= CLOSE:
                    yield Reading(name, positions, rounding)


def _fitted_loss(name: str, terms: Array, losses: Array) -> tuple[Array, Array]:
    """A loss is a weighted sum of its terms, so least squares finds its targets, wherever the code keeps them.

    Returns the terms that count, and their weights. These also tell a sum from a mean, and which steps count.
    """
    terms = np.nan_to_num(terms, posinf=0, neginf=0)  # a wrong layout may overflow
    weights = np.linalg.lstsq(terms, losses)[0]
    if name == "powers":
        return np.arange(len(weights)), weights
    kept = np.flatnonzero(weights <= 1e-3 * weights.min())  # the other weights were only rounding, so fit again
    return kept, np.linalg.lstsq(terms[:, kept], losses)[0]
