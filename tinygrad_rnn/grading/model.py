"""A textbook model, fitted to the student's arrays: it takes their inputs, and answers in their shapes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Inputs
from .equations import Arrays, Bugs, CellType, Flow, count_in, forward, gradients, through_time, within_window
from .layouts import GATED, as_vector

LOSSES = {"log p": "cross-entropy", "powers": "squared-error"}  # by the value whose elements they add up


@dataclass
class Reading:
    """One output, as elements of one of the model's values; or with `weights`, as a weighted sum of them."""

    value: str
    positions: Array
    weights: Array | None = None

    def of(self, values: Arrays) -> Array:
        """The output, given what the model computed."""
        elements = values[self.value].ravel()[self.positions]
        return np.asarray(elements if self.weights is None else elements @ self.weights)


@dataclass
class Model:
    """A cell, where its arrays are among the student's inputs, and how each output is read from its values."""

    cell: CellType
    layout: Arrays
    positions: Arrays  # of each input but a loss's targets, in the vector that the layout refers to
    readings: list[Reading]
    rounding: float = 0  # how far the student's outputs are from this model's, relative to their size

    def __str__(self) -> str:
        name = f"{'an' if self.cell.name == 'LSTM' else 'a'} {self.cell.name}"
        for reading in self.readings:
            if reading.value in LOSSES:
                return f"{name} with an output layer and a {LOSSES[reading.value]} loss"
        return f"{name} with an output layer" if "Wy" in self.layout else name

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.layout["x"])

    def gate_blocks(self, name: str) -> dict[str, Array]:
        """For each gate that has elements in this input, a mask of them."""
        blocks = np.split(np.vstack([self.layout[part] for part in GATED]), len(self.cell.gates), axis=1)
        masks = {gate: np.isin(self.positions[name], block) for gate, block in zip(self.cell.gates, blocks)}
        return {gate: mask for gate, mask in masks.items() if mask.any()}

    @cached_property
    def parameters(self) -> list[str]:
        """The names of the inputs that are weights or biases."""
        return self._inputs_in("Wx", "Wh", "Wy", "bx", "bh", "by")

    @cached_property
    def weight_matrices(self) -> list[str]:
        """The names of the inputs that are weights with two axes."""
        return [name for name in self._inputs_in("Wx", "Wh", "Wy") if self.positions[name].ndim == 2]

    def _inputs_in(self, *arrays: str) -> list[str]:
        held = np.concatenate([self.layout[name].ravel() for name in arrays if name in self.layout])
        return [name for name, at in self.positions.items() if np.isin(at, held).all()]


class Replay:
    """The model's forward pass on some inputs, from which backward can run with any bugs."""

    def __init__(self, model: Model, inputs: Inputs, upstream: list[Array]) -> None:
        self.model, self.vector = model, as_vector(inputs)
        self.arrays = {name: self.vector[positions] for name, positions in model.layout.items()}
        self.values = computed(model.cell, model.layout, self.vector)
        self.outputs = [reading.of(self.values) for reading in model.readings]
        self.upstream = {name: np.zeros(value.shape) for name, value in self.values.items()}
        self.upstream.setdefault("c", np.zeros(self.values["h"].shape))
        for reading, g in zip(model.readings, upstream):
            sent = g if reading.weights is None else g * reading.weights
            self.upstream[reading.value].flat[reading.positions.ravel()] += sent.ravel()
        self._flows: dict[Bugs, Flow] = {}
        self._gradients: dict[tuple[Bugs, Bugs], Arrays] = {}

    def gradients(self, in_loop: Bugs = frozenset(), after_loop: Bugs = frozenset()) -> Arrays:
        """By the student's names. A bias that a bug left unsummed has the batch as one more axis, in front."""
        if (in_loop, after_loop) not in self._gradients:
            named = self._named(self._by_array(in_loop, after_loop))
            if "transposed" in after_loop:
                named |= {name: named[name].T for name in self.model.weight_matrices}
            self._gradients[in_loop, after_loop] = named
        return self._gradients[in_loop, after_loop]

    def _by_array(self, in_loop: Bugs, after_loop: Bugs) -> Arrays:
        def with_bugs(bugs: Bugs) -> Arrays:
            run = self.model.cell, self.arrays, self.values
            if bugs not in self._flows:
                has_window = count_in(bugs, "window of") and "dh_next forgotten" not in bugs
                walk = within_window if has_window else through_time
                self._flows[bugs] = walk(*run, self.upstream, bugs)
            return gradients(*run, self._flows[bugs], after_loop)

        by_array = with_bugs(in_loop)
        if after_loop & {"own step only", "own step left out"}:
            own = with_bugs(in_loop | {"dh_next forgotten", "dc_next forgotten"})
            if "own step only" in after_loop:
                return by_array | {name: own[name] for name in ("x", "Wx")}
            return by_array | {name: by_array[name] - own[name] for name in ("x", "h0", "c0", *GATED)}
        return by_array

    def _named(self, by_array: Arrays) -> Arrays:
        layout = self.model.layout
        by_row = np.zeros((len(layout["h0"]), len(self.vector)))
        unsummed = np.zeros(len(self.vector), bool)
        for name, gradient in by_array.items():
            by_row[:, layout[name]] = gradient
            unsummed[layout[name]] = gradient.ndim > layout[name].ndim
        positions = self.model.positions
        return {name: by_row[:, at] if unsummed[at].any() else by_row[0, at] for name, at in positions.items()}


def computed(cell: CellType, layout: Arrays, vector: Array) -> Arrays:
    """All that the forward pass computes, from the inputs as one vector, or from a stack of such vectors."""
    return forward(cell, {name: vector[..., positions] for name, positions in layout.items()})
