"""Which of the values that a cell reads are data, and not its weights, its state, a mask or a constant."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from ..tensors import Value
from .cells import Cell, Layer
from .facts import facts_of
from .lineage import Lineage
from .tape import downstream


class Inputs:
    """`steps_reading` counts the steps that read each value."""

    def __init__(self, lineage: Lineage, layer_of: Mapping[Cell, Layer], steps_reading: Mapping[Value, int]) -> None:
        self.tape, self.lineage, self.layer_of, self.steps_reading = lineage.tape, lineage, layer_of, steps_reading

    def of(self, cell: Cell) -> list[Value]:
        inputs = [cell.x] if cell.x else [value for value in cell.inputs if self._could_be_data(value, cell)]
        inputs = [x for x in inputs if not self._is_a_mask(x, cell)] or inputs  # alone, zeros and ones are the data
        return [x for x in inputs if not self.lineage.comes_from_cells(x) or x in self._joined_with_data]

    def _could_be_data(self, value: Value, cell: Cell) -> bool:
        """Not a weight, noise or a constant, and not the old state unless it is joined with more."""
        data, layer = self.tape.data, self.layer_of[cell]
        if value in cell.before.values():
            is_wider = all(data[value].size > data[x].size for x in cell.computed.values())
            return is_wider or value in self._joined_with_data
        is_a_weight = value in self.tape.parameters or value in layer.weights
        if is_a_weight or value in cell.copies or value.dtype == bool or value.is_noise:
            return False
        if self.steps_reading[value] >= len(layer.cells) > 1 and value in layer.cells[0].inputs:
            return value not in layer.cells[-1].inputs  # one that is the same at every step is a constant
        if value.shape or value.dtype.kind == "i":
            return True
        if value in self.tape.producer:
            return value not in self.tape.from_weights or not cell.h.shape
        return self._place_of(value, cell) in self._places_that_read_data

    def _is_a_mask(self, value: Value, cell: Cell) -> bool:
        """Zeros and ones that only choose among what the cell computes, as in m * new + (1 − m) * old."""
        if not (value.shape and np.isin(self.tape.data[value], (0, 1)).all()):
            return False
        masks = downstream(cell.calls, [value], lambda call: sum(bool(x.shape) for x in call.inputs) == 1)
        products = [x for call in cell.calls if facts_of(call).is_product for x in call.results]
        computed = downstream(cell.calls, [*cell.before.values(), *products])
        uses = [call for call in cell.calls if masks.isdisjoint(call.results) and not masks.isdisjoint(call.inputs)]
        return bool(uses) and all(facts_of(call).scales and not computed.isdisjoint(call.inputs) for call in uses)

    @cached_property
    def _places_that_read_data(self) -> set[Hashable]:
        """Where the program reads a plain number that changes from step to step.

        A place that only one step runs shows no change. It counts if the state is a single number too.
        """
        numbers: dict[Hashable, dict[Cell, list[float]]] = defaultdict(lambda: defaultdict(list))
        for cell in self.layer_of:
            for value in cell.inputs:
                if not value.shape and value not in self.tape.producer:
                    numbers[self._place_of(value, cell)][cell].append(self.tape.data[value].item())
        places = set[Hashable]()
        for place, by_cell in numbers.items():
            first, *others = by_cell
            changes = any(by_cell[other] != by_cell[first] for other in others)
            if changes or not (others or first.h.shape):
                places.add(place)
        return places

    def _place_of(self, value: Value, cell: Cell) -> Hashable:
        call = next(call for call in cell.calls if value in call.inputs)
        return self.layer_of[cell], self.tape.sites[call].place, call.op, call.inputs.index(value)

    @cached_property
    def _joined_with_data(self) -> set[Value]:
        """Where data is set beside what came from cells, as in [h; x], or in a decoder that also reads a context."""
        joins = []
        for call in (call for call in self.lineage.outside if facts_of(call).joins):
            parts = call.inputs[1:] if facts_of(call).fills else call.inputs
            if len(set(map(self.lineage.comes_from_cells, parts))) > 1:
                joins += call.results
        return downstream(self.lineage.outside, joins)
