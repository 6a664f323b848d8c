"""Where whole values come from: cells or weights."""

from collections.abc import Container

from ..tensors import Value
from ..tensors.watchers import Call
from .tape import Tape, downstream


class Lineage:
    """Looks at the ops outside the cells, once, from the oldest."""

    def __init__(self, tape: Tape, in_cells: Container[Call]) -> None:
        self.tape = tape
        self.outside = [call for call in tape.calls if call not in in_cells]
        in_a_cell = (value for call in tape.calls if call in in_cells for value in call.results)
        self._from_cells = downstream(self.outside, in_a_cell)
        self._weights: dict[Call, dict[Value, None]] = {}
        for call in [*tape.earlier_calls(), *self.outside]:
            if not self._from_cells.isdisjoint(call.results):
                continue
            if len(call.inputs) == 1:
                self._weights[call] = self.weights(call.inputs[0])  # shared, or T of `xs[t]` would cost T²
            else:
                self._weights[call] = {weight: None for value in call.inputs for weight in self.weights(value)}

    def comes_from_cells(self, value: Value) -> bool:
        return value in self._from_cells

    def weights(self, value: Value) -> dict[Value, None]:
        """The weights that the value is, or is made of, in order. None, if it comes from a cell."""
        if self.tape.is_weight(value):
            return {value: None}
        return self._weights.get(self.tape.producer[value], {}) if value in self.tape.producer else {}
