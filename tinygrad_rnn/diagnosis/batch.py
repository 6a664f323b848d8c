"""The traced batch that every check examines, and the words for a place in it."""

import math
from functools import cached_property

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.cells import Cell, Layer
from ..tracing.facts import facts_of
from ..tracing.grid import Grid
from ..tracing.opening import line_of
from ..tracing.replay import Totals, replay
from ..tracing.rows import as_table, batch_axis, held_rows


class Batch:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.structure, self.tape = grid, grid.structure, grid.structure.tape

    @cached_property
    def grads(self) -> Totals:
        """The gradient of the whole loss, at every value."""
        return replay(self.tape, self.grid.losses.seeds)

    def unpadded(self, cell: Cell, array: Array) -> Array:
        """A value of this cell as (rows, units), without the rows that are padding there."""
        table, held = as_table(self.structure, cell, array), held_rows(self.structure, cell)
        return table[~held] if len(table) == len(held) else table

    def by_feature(self, value: Value, array: Array) -> Array:
        """An array like this value outside the cells, as (all its steps' rows, features)."""
        top = self.structure.cells[-1]
        batch = batch_axis(self.structure, self.structure.layer_of[top])
        rows = 1 if batch is None else top.h.shape[batch]
        steps = np.asarray(self.structure.columns(value)[1])
        width, in_columns = self._last_width(value) or (math.prod(top.h.shape) // rows, batch == -1)
        if width == 1 or array.size in (1, rows * len(np.unique(steps))):
            return array.reshape(-1, 1)
        time_is_last = steps.ndim and array.ndim > 2 and np.ptp(steps.reshape(value.shape), axis=-1).any()
        if time_is_last:
            array = np.moveaxis(array, -1, 0)
        if in_columns and array.ndim > 1 and (array.shape[-2] == width or array.shape[-1] != width):
            array = array.mT
        return array.reshape(-1, array.shape[-1])

    def _last_width(self, value: Value) -> tuple[int, bool] | None:
        """How many features the last weight between the cells and the value makes, and whether it makes columns."""
        tape, from_cells = self.tape, self.structure.lineage.comes_from_cells
        while (call := tape.producer.get(value)) and call not in self.structure.cell_of and call.inputs:
            if facts_of(call).is_product and (weight := next(filter(tape.weight_behind, call.inputs[:2]), None)):
                if len(weight.shape) == 1:
                    return 1, False
                in_columns = weight is call.inputs[0] and len(value.shape) > 1
                return value.shape[-2 if in_columns else -1], in_columns
            value = max(call.inputs, key=lambda x: (from_cells(x), x in tape.producer))
        return None

    def name(self, layer: Layer) -> str:
        """Its number, and what tells it from the other layers of that depth."""
        peers = [other for other in self.structure.layers if other.depth == layer.depth]
        alike = sorted((other for other in peers if other.reverse == layer.reverse), key=lambda x: x.cells[0].order)
        details = ["reverse" if layer.reverse else "forward"] if any(other.reverse for other in peers) else []
        if len(alike) > 1:
            weight = f", with {layer.weights[0].name}" if layer.weights and layer.weights[0].name else ""
            details.append(f"no. {alike.index(layer) + 1} of its {len(alike)} modules to run{weight}")
        return f"layer {layer.depth} ({', '.join(details)})" if details else f"layer {layer.depth}"

    def see_line(self, call: Call) -> str:
        """The user's line that made the call, as a sentence to add to a message."""
        line = line_of(self.tape.sites[call]) if call in self.tape.sites else None
        return f" See {line}" if line else ""
