"""One row of the batch, cropped to what a slide can hold."""

import numpy as np

from ...tensors import Array
from ...tracing.cells import Cell
from ...tracing.grid import Structure
from ...tracing.rows import batch_axis

MAX_UNITS = 64
MAX_ROWS, MAX_COLUMNS = 64, 32  # of a matrix


class Rows:
    def __init__(self, structure: Structure, row: int) -> None:
        self.structure, self.is_cropped = structure, False
        self.axes = {layer: batch_axis(structure, layer) for layer in structure.layers}
        self.batch = min(map(self.batch_of, structure.cells))
        if not hasattr(row, "__index__") or not -self.batch <= row < self.batch:
            raise ValueError(f"There is no row {row!r}. The batch has {self.batch}: choose from 0 to {self.batch - 1}.")
        self.row = int(row) % self.batch

    def axis_of(self, cell: Cell) -> int | None:
        return self.axes[self.structure.layer_of[cell]]

    def batch_of(self, cell: Cell) -> int:
        axis = self.axis_of(cell)
        return 1 if axis is None else next(iter(cell.computed.values())).shape[axis]

    def has_rows(self, cell: Cell, shape: tuple[int, ...], is_ids: bool = False) -> bool:
        """Whether a tensor of this cell is known to have the batch along the same axis as its state."""
        axis, batch = self.axis_of(cell), self.batch_of(cell)
        if axis is None:
            return True
        if len(shape) < 2:
            return shape == (batch,) and (is_ids or batch == 1)
        return shape[axis] == batch and (batch == 1 or batch not in shape[1:-1])

    def own(self, cell: Cell, x: Array) -> Array:
        """The row, flat; or all of a tensor that has no rows."""
        axis = self.axis_of(cell)
        if axis is not None and self.has_rows(cell, x.shape, x.dtype.kind != "f"):
            x = x.take(self.row, axis)
        return np.ravel(x)

    def line(self, cell: Cell, x: Array) -> Array:
        """The row as a table."""
        return self.table(self.own(cell, x))

    def table(self, x: Array) -> Array:
        table = np.reshape(x, (len(x), -1) if x.ndim > 1 and x.size else (1, -1))
        cropped = table[:, :MAX_UNITS] if len(table) == 1 else table[:MAX_ROWS, :MAX_COLUMNS]
        self.is_cropped = self.is_cropped or cropped.size < table.size
        return cropped.astype(np.float64)
