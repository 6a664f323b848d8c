"""A textbook model, fitted to the student's arrays: it takes their inputs, and answers in their shapes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...autograd.arrays import Array
from . import equations
from .equations import Arrays, CellType, Slips
from .layouts import GATED, as_vector
from .submission import Inputs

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
    def weight_matrices(self) -> list[str]:
        """The names of the inputs that are weights with two axes."""
        weights = np.concatenate([self.layout[part].ravel() for part in ("Wx", "Wh", "Wy") if part in self.layout])
        return [name for name, at in self.positions.items() if at.ndim == 2 and np.isin(at, weights).all()]


class Replay:
    """The model's forward pass on some inputs, from which backward can run with any slips."""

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
        self._flows: dict[Slips, equations.Flow] = {}

    def gradients(self, in_loop: Slips = frozenset(), after_loop: Slips = frozenset()) -> Arrays:
        """By the student's names. A bias that a slip left unsummed has the batch as one more axis, in front."""
        cell, layout = self.model.cell, self.model.layout
        if in_loop not in self._flows:
            self._flows[in_loop] = equations.through_time(cell, self.arrays, self.values, self.upstream, in_loop)
        by_array = equations.gradients(cell, self.arrays, self.values, self._flows[in_loop], after_loop)

        by_row = np.zeros((len(layout["h0"]), len(self.vector)))
        unsummed = np.zeros(len(self.vector), bool)
        for name, gradient in by_array.items():
            by_row[:, layout[name]] = gradient
            unsummed[layout[name]] = gradient.ndim > layout[name].ndim
        positions = self.model.positions
        return {name: by_row[:, at] if unsummed[at].any() else by_row[0, at] for name, at in positions.items()}


def computed(cell: CellType, layout: Arrays, vector: Array) -> Arrays:
    """All that the forward pass computes, from the inputs as one vector, or from a stack of such vectors."""
    return equations.forward(cell, {name: vector[..., positions] for name, positions in layout.items()})
