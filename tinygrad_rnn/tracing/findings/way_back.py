"""What is left of one gradient after each step back.

With a loss at every step, each state gets a fresh gradient, which hides what became of the older ones. So the
gradient that arrives at a layer's last step is followed back alone.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...norms import joint_norm
from ...tensors import Array
from ...tensors.watchers import Call
from ..blocks import Block, Strip
from ..replay import Totals, passes_gradient, replay
from ..structure import Grid


class WayBack(NamedTuple):
    cells: list[Block]  # from where the gradient enters, back to a cut or to the start
    shares: Array  # at each, the norm of the gradient at the state, over that at the first


class WaysBack:
    """With `seed_must_be_finite`, ones stand in for a gradient that is NaN on arrival, to show how it would grow."""

    def __init__(self, grid: Grid, seed_must_be_finite: bool = False) -> None:
        self.structure, self.seeds = grid.structure, grid.losses.seeds
        self._seed_must_be_finite = seed_must_be_finite
        self._followed: dict[tuple[Block, ...], Totals] = {}

    @cached_property
    def whole(self) -> Totals:
        """The gradients of the whole loss."""
        return replay(self.structure.tape, self.seeds)

    @np.errstate(all="ignore")
    def of(self, strip: Strip) -> WayBack | None:
        """The longest way that a gradient takes. None if the band gets none."""
        chunks, handed_on = self._chunks(strip), self._parts_handed_on(strip)
        cells = max(chunks, key=len)
        totals = self._followed_from(self._same_step_in_all_layers(cells[0]))
        if _norm_at(totals, cells[0], handed_on) == 0:  # no loss reads the end, so find the last step that one reads
            cells = max((self._from_its_first_gradient(chunk, handed_on) for chunk in chunks), key=len)
            if not cells:
                return None
            totals = self._followed_from((cells[0],))
        norms = np.array([_norm_at(totals, cell, handed_on) for cell in cells])
        return WayBack(cells, norms / norms[0])

    def _chunks(self, strip: Strip) -> list[list[Block]]:
        """The stretches between cuts. They, and the cells in them, are in the order of the backward pass."""
        strip_of = self.structure.strip_of
        joined = {
            edge.target for edge in self.structure.edges if edge.passage == "open" and strip_of[edge.source] is strip
        }
        chunks: list[list[Block]] = [[]]
        for cell in sorted(strip.cells, key=lambda cell: -cell.span.start):
            chunks[-1].append(cell)
            if cell not in joined:
                chunks.append([])
        return chunks

    def _parts_handed_on(self, strip: Strip) -> set[str | None]:
        """The names of what a later step reads: an LSTM's h and c, and Mamba's h but not its output."""
        own = set(strip.cells)
        lanes = {edge.source.lane(edge.value) for edge in self.structure.edges if {edge.source, edge.target} <= own}
        return lanes - {None} or set(strip.cells[0].computed)

    def _same_step_in_all_layers(self, cell: Block) -> tuple[Block, ...]:
        """Those of one direction. A gradient reaches a lower layer's past through the layers above it too."""
        strip_of = self.structure.strip_of
        in_column = [other for other in self.structure.cells if other.column == cell.column]
        return tuple(other for other in in_column if strip_of[other].reverse == strip_of[cell].reverse)

    def _followed_from(self, cells: tuple[Block, ...]) -> Totals:
        """The backward pass of what the rest of the run sends to these cells' states, and of nothing else."""
        if cells not in self._followed:
            tape, states = self.structure.tape, [value for cell in cells for value in cell.computed.values()]
            earlier = set(tape.behind(states, passes_gradient))
            totals = replay(tape, self.seeds, lambda call: passes_gradient(call) and call not in earlier)
            arriving = {value: totals[value] for value in states if value in totals}
            if self._seed_must_be_finite:
                arriving = {value: np.where(np.isfinite(grad), grad, 1) for value, grad in arriving.items()}
            self._followed[cells] = replay(tape, arriving, along=self._is_computed)
        return self._followed[cells]

    def _is_computed(self, call: Call, i: int, grad: Array) -> bool:
        """The gradients of weights and data are not needed here, and are much of the work."""
        return self.structure.lineage.comes_from_cells(call.inputs[i])

    def _from_its_first_gradient(self, chunk: list[Block], parts: set[str | None]) -> list[Block]:
        return next((chunk[i:] for i, cell in enumerate(chunk) if _norm_at(self.whole, cell, parts) != 0), [])


def _norm_at(totals: Totals, cell: Block, parts: set[str | None]) -> float:
    return joint_norm(totals[value] for name, value in cell.computed.items() if name in parts)
