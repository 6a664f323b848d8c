"""What is left of one gradient after each step back.

With a loss at every step, each state gets a fresh gradient, which hides what became of the older ones. So the
gradient that arrives at a layer's last step is followed back alone.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..norms import joint_norm
from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.cells import Cell, Layer
from ..tracing.grid import Grid, Structure
from ..tracing.replay import Totals, passes_gradient, replay
from ..tracing.rows import as_table, batch_axis, held_rows


def unpadded(structure: Structure, cell: Cell, array: Array) -> Array:
    """A value of this cell as (rows, units), without the rows that are padding there."""
    table, held = as_table(structure, cell, array), held_rows(structure, cell)
    return table[~held] if len(table) == len(held) else table


class Reach(NamedTuple):
    cells: list[Cell]  # from where the gradient enters, back to a cut or to the start
    shares: Array  # at each, the norm of the gradient at the state, over that at the first


class Reaches:
    """With `seed_must_be_finite`, ones stand in for a gradient that is NaN on arrival, to show how it would grow."""

    def __init__(self, grid: Grid, seed_must_be_finite: bool = False) -> None:
        self.structure, self.seeds = grid.structure, grid.losses.seeds
        self._seed_must_be_finite = seed_must_be_finite
        self._followed: dict[tuple[Cell, ...], Totals] = {}

    @cached_property
    def whole(self) -> Totals:
        """The gradients of the whole loss."""
        return replay(self.structure.tape, self.seeds)

    @np.errstate(all="ignore")
    def of(self, layer: Layer) -> Reach | None:
        """The longest way that a gradient takes. None if the layer gets none."""
        chunks, handed_on = self._chunks(layer), self._parts_handed_on(layer)
        cells = max(chunks, key=len)
        totals = self._followed_from(self._same_step_in_all_layers(cells[0]))
        if self._norm_at(totals, cells[0], handed_on) == 0:  # no loss reads the end: find the last step that one reads
            cells = max((self._from_its_first_gradient(chunk, handed_on) for chunk in chunks), key=len)
            if not cells:
                return None
            totals = self._followed_from((cells[0],))
        norms = np.array([self._norm_at(totals, cell, handed_on) for cell in cells])
        return Reach(cells, norms / norms[0])

    def _chunks(self, layer: Layer) -> list[list[Cell]]:
        """The stretches between cuts. They, and the cells in them, are in the order of the backward pass."""
        layer_of = self.structure.layer_of
        joined = {
            link.target for link in self.structure.links if link.passage == "open" and layer_of[link.source] is layer
        }
        chunks: list[list[Cell]] = [[]]
        for cell in sorted(layer.cells, key=lambda cell: -cell.span.start):
            chunks[-1].append(cell)
            if cell not in joined:
                chunks.append([])
        return chunks

    def _parts_handed_on(self, layer: Layer) -> set[str | None]:
        """The names of what a later step reads: an LSTM's h and c, and Mamba's h but not its output."""
        own = set(layer.cells)
        lanes = {
            link.source.state_name(link.value) for link in self.structure.links if {link.source, link.target} <= own
        }
        return lanes - {None} or set(layer.cells[0].computed)

    def _same_step_in_all_layers(self, cell: Cell) -> tuple[Cell, ...]:
        """Those of one direction. A gradient reaches a lower layer's past through the layers above it too."""
        layer_of = self.structure.layer_of
        in_column = [other for other in self.structure.cells if other.column == cell.column]
        return tuple(other for other in in_column if layer_of[other].reverse == layer_of[cell].reverse)

    def _followed_from(self, cells: tuple[Cell, ...]) -> Totals:
        """The backward pass of what the rest of the run sends to these cells' states, and of nothing else."""
        if cells not in self._followed:
            tape, states = self.structure.tape, [value for cell in cells for value in cell.computed.values()]
            earlier = set(tape.behind(states, passes_gradient))
            totals = replay(tape, self.seeds, lambda call: passes_gradient(call) and call not in earlier)
            arriving = {x: self._in_real_rows(totals, c, x) for c in cells for x in c.computed.values() if x in totals}
            if self._seed_must_be_finite:
                arriving = {value: np.where(np.isfinite(grad), grad, 1) for value, grad in arriving.items()}
            self._followed[cells] = replay(tape, arriving, along=self._is_computed)
        return self._followed[cells]

    def _in_real_rows(self, totals: Totals, cell: Cell, state: Value) -> Array:
        """A padded row's gradient belongs to that row's own last step, and would arrive there as if from nowhere."""
        grad, held = totals[state].copy(), held_rows(self.structure, cell)
        axis = batch_axis(self.structure, self.structure.layer_of[cell])
        if axis is not None and grad.ndim and grad.shape[axis] == len(held):
            np.moveaxis(grad, axis, 0)[held] = 0
        return grad

    def _is_computed(self, call: Call, i: int, grad: Array) -> bool:
        """The gradients of weights and data are not needed here, and are much of the work."""
        return self.structure.lineage.comes_from_cells(call.inputs[i])

    def _from_its_first_gradient(self, chunk: list[Cell], parts: set[str | None]) -> list[Cell]:
        return next((chunk[i:] for i, cell in enumerate(chunk) if self._norm_at(self.whole, cell, parts) != 0), [])

    def _norm_at(self, totals: Totals, cell: Cell, parts: set[str | None]) -> float:
        """A padded row only carries the gradient by, so it does not count."""
        return joint_norm(unpadded(self.structure, cell, totals[x]) for n, x in cell.computed.items() if n in parts)
