"""A textbook model, fitted to the student's arrays: it takes their inputs, and answers in their shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Inputs
from .backward import Scope, right_lines
from .equations import Arrays, CellType, forward_pass
from .layouts import GATED, as_vector
from .mistakes import Mistake

LOSSES = {"log_p": "cross-entropy", "powers": "squared-error"}  # by the value whose elements they add up


@dataclass
class Reading:
    """One output, as elements of one of the model's values; or with `weights`, as a weighted sum of them."""

    value: str
    positions: Array
    rounding: float  # how far the student's output is from this, relative to its size
    weights: Array | None = None


@dataclass
class Model:
    """A cell, where its arrays are among the student's inputs, and how each output is read from its values."""

    cell: CellType
    layout: Arrays
    positions: Arrays  # of each input but a loss's targets, in the vector that the layout refers to
    readings: list[Reading]

    def __str__(self) -> str:
        name = f"{'an' if self.cell.name == 'LSTM' else 'a'} {self.cell.name}"
        for reading in self.readings:
            if reading.value in LOSSES:
                return f"{name} with an output layer and a {LOSSES[reading.value]} loss"
        return f"{name} with an output layer" if "Wy" in self.layout else name

    def gate_blocks(self, name: str) -> dict[str, Array]:
        """For each gate that has elements in this input, a mask of them."""
        blocks = np.split(np.vstack([self.layout[part] for part in GATED]), len(self.cell.gates), axis=1)
        masks = {gate: np.isin(self.positions[name], block) for gate, block in zip(self.cell.gates, blocks)}
        return {gate: mask for gate, mask in masks.items() if mask.any()}

    def is_parameter(self, name: str) -> bool:
        """Whether this input is a weight or a bias."""
        data = np.concatenate([self.layout[array] for array in ("x", "h0", "c0")], axis=None)
        return name in self.positions and not np.isin(self.positions[name], data).any()


class Replay:
    """The model's forward pass on some inputs, from which backward can run with any mistakes."""

    def __init__(self, model: Model, inputs: Inputs, douts: list[Array]) -> None:
        self.model, self.vector = model, as_vector(inputs)
        arrays = {name: self.vector[positions] for name, positions in model.layout.items()}
        values, self.outputs = forward_pass(model.cell, arrays), []
        upstream = {name: np.zeros(value.shape) for name, value in values.items()}
        for reading, dout in zip(model.readings, douts):
            elements = values[reading.value].ravel()[reading.positions]
            self.outputs.append(elements if reading.weights is None else elements @ reading.weights)
            sent = dout if reading.weights is None else dout * reading.weights
            upstream[reading.value].flat[reading.positions.ravel()] += sent.ravel()
        self.lines = right_lines(model.cell, arrays, values, upstream)
        self.lines["by_student_name"] = self._by_student_name
        self._scopes: dict[tuple[Mistake, ...], Scope] = {}

    def gradients(self, mistakes: tuple[Mistake, ...] = ()) -> Any:
        """By the student's names. A bias that was left unsummed has the batch as one more axis, in front."""
        return self._scope(mistakes).returned

    def is_changed_by(self, mistake: Mistake) -> bool:
        """A GRU lacks an LSTM's lines, and averaging over a batch of one changes nothing."""
        if not mistake.lines.keys() <= self.lines.keys():
            return False
        return not all(map(np.array_equal, self.gradients().values(), self.gradients((mistake,)).values()))

    def _scope(self, mistakes: tuple[Mistake, ...]) -> Scope:
        if mistakes not in self._scopes:
            lines = self.lines | {name: line for mistake in mistakes for name, line in mistake.lines.items()}
            spreading = tuple(mistake for mistake in mistakes if mistake.spreads)
            if spreading != mistakes:  # the loop is the slow part, and the others do not change it
                lines["loop"] = self._scope(spreading).loop
            self._scopes[mistakes] = Scope(lines)
        return self._scopes[mistakes]

    def _by_student_name(self, scope: Scope) -> Arrays:
        by_row, unsummed = np.zeros((scope.B, len(self.vector))), np.zeros(len(self.vector), bool)
        for name, at in self.model.layout.items():
            gradient = getattr(scope, f"d{name}")
            by_row[:, at], unsummed[at] = gradient, gradient.ndim > at.ndim
        positions = self.model.positions
        return {name: by_row[:, at] if unsummed[at].any() else by_row[0, at] for name, at in positions.items()}
