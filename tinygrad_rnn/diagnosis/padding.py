"""A loss that reads a padded row's zeros, and none of its real steps."""

import numpy as np

from ..tracing.facts import facts_of
from ..tracing.replay import Totals, replay
from ..tracing.rows import as_table, held_rows
from .batch import Batch
from .report import Finding, steps_of

ADVICE = "Read each row's own last state: h_n holds it, but out[-1] and out[:, -1] do not."


def loss_reads_padding(batch: Batch) -> Finding | None:
    """The first layer's only: its other direction has the same rows."""
    structure, stopped = batch.structure, None
    for layer in structure.layers:
        masks = [held_rows(structure, cell) for cell in layer.cells]
        if len({len(mask) for mask in masks}) > 1 or not (held := np.array(masks)).any():
            continue
        stopped = stopped or _stopped_by_masks(batch)
        states = [(cell, next(iter(cell.computed.values()))) for cell in layer.cells]
        gets = np.array([as_table(structure, cell, batch.grads[h]).any(1) for cell, h in states])
        would_get = np.array([stopped[h].any() for _, h in states])
        # By step and not by row, since in a packed batch a padded row has no place of its own.
        is_read = would_get & ~(held & gets.any(0)).any(1)
        read = is_read[:, None] & held & ~held.all(0)  # (steps, rows)
        if rows := int(read.any(0).sum()):
            message = (
                f"In {rows} of the {held.shape[1]} rows, the loss reads {batch.name(layer)} only where the row is "
                "padding and the output is masked. Those rows send no gradient to it."
            )
            steps = steps_of(cell for cell, own in zip(layer.cells, read) if own.any())
            return Finding("padding", message, ADVICE, {"rows": rows, "share": rows / len(held.T)}, layer.depth, steps)
    return None


def _stopped_by_masks(batch: Batch) -> Totals:
    """The gradient that the masks outside the cells stop, taken back to the values that were masked."""
    stopped, outside = Totals(), batch.structure.lineage.outside
    for call in outside:
        for i, x in enumerate(call.inputs):
            if (live := facts_of(call).live) and x.requires_grad and x.shape == call.results[0].shape:
                stopped.add(x, np.where(live(call, i), 0, abs(batch.grads[call.results[0]])))
    moves = {call for call in outside if call.vjp and facts_of(call).collects}
    return replay(batch.tape, stopped.of, moves.__contains__)
