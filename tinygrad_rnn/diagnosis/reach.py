"""What is left of one gradient after each step back.

With a loss at every step, each state gets a fresh gradient, which hides what became of the older ones. So the
gradient that arrives at a layer's last step is followed back alone.
"""

from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from ..norms import joint_norm
from ..tensors import Array, Value
from ..tracing.cells import Cell, Layer
from ..tracing.grid import Grid
from ..tracing.replay import Totals, passes_gradient, replay
from ..tracing.rows import batch_axis, held_rows
from .batch import Batch


class Reach(NamedTuple):
    cells: list[Cell]  # from where the gradient enters, back to a cut or to the start
    shares: Array  # at each, the norm of the gradient at the state, over that at the first

    def steps_to(self, i: int) -> int:
        """How far back that cell lies. A slow layer skips steps."""
        return abs(self.cells[0].column - self.cells[i].column)


class Reaches:
    """With `seed_must_be_finite`, ones stand in for a gradient that is NaN on arrival, to show how it would grow."""

    def __init__(self, grid: Grid, seed_must_be_finite: bool = False) -> None:
        self.batch, self.structure = Batch(grid), grid.structure
        self._seed_must_be_finite = seed_must_be_finite
        self._followed: dict[tuple[Cell, ...], Totals] = {}

    @np.errstate(all="ignore")
    def of(self, layer: Layer) -> Reach | None:
        """The longest path that a gradient takes. None if the layer gets none."""
        chunks, parts = self.chunks(layer), self._parts_handed_on(layer)

        def norm_at(grads: Totals, cell: Cell) -> float:
            """A padded row only carries the gradient by, so it does not count."""
            return joint_norm(self.batch.unpadded(cell, grads[x]) for name, x in cell.computed.items() if name in parts)

        cells = max(chunks, key=len)
        grads = self._followed_from(self._same_step_in_all_layers(cells[0]))
        if norm_at(grads, cells[0]) == 0:  # no loss reads the end: find the last step that one reads
            cells = max((list(dropwhile(lambda c: not norm_at(self.batch.grads, c), own)) for own in chunks), key=len)
            if not cells:
                return None
            grads = self._followed_from((cells[0],))
        norms = np.array([norm_at(grads, cell) for cell in cells])
        return Reach(cells, norms / norms[0])

    def chunks(self, layer: Layer) -> list[list[Cell]]:
        """The stretches between cuts. They, and the cells in them, are in the order of the backward pass."""
        own = set(layer.cells)
        joined = {link.target for link in self.structure.links if link.passage == "open" and link.source in own}
        chunks: list[list[Cell]] = [[]]
        for cell in sorted(layer.cells, key=lambda cell: -cell.order):
            chunks[-1].append(cell)
            if cell not in joined:
                chunks.append([])
        return chunks

    def _parts_handed_on(self, layer: Layer) -> set[str | None]:
        """The names of what a later step reads: an LSTM's h and c, and Mamba's h but not its output."""
        own = set(layer.cells)
        links = [link for link in self.structure.links if {link.source, link.target} <= own]
        return {link.source.state_name(link.value) for link in links} - {None} or set(layer.cells[0].computed)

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
            totals = replay(
                tape, self.batch.grid.losses.seeds, lambda call: passes_gradient(call) and call not in earlier
            )
            arriving = {x: self._in_real_rows(totals, c, x) for c in cells for x in c.computed.values() if x in totals}
            if self._seed_must_be_finite:
                arriving = {value: np.where(np.isfinite(grad), grad, 1) for value, grad in arriving.items()}
            is_needed = self.structure.lineage.comes_from_cells  # the weights' gradients are much of the work
            self._followed[cells] = replay(tape, arriving, along=lambda call, i, grad: is_needed(call.inputs[i]))
        return self._followed[cells]

    def _in_real_rows(self, totals: Totals, cell: Cell, state: Value) -> Array:
        """A padded row's gradient belongs to that row's own last step, and would arrive there as if from nowhere."""
        grad, held = totals[state].copy(), held_rows(self.structure, cell)
        axis = batch_axis(self.structure, self.structure.layer_of[cell])
        if axis is not None and grad.ndim and grad.shape[axis] == len(held):
            np.moveaxis(grad, axis, 0)[held] = 0
        return grad
