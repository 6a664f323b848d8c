"""Cuts that turn the gradient, or keep it from whole chunks. Backward runs again, as if the cuts were not there.

Cuts always make the gradient smaller, and that alone is no fault: the learning rate makes up for it.
"""

from collections.abc import Iterator

import numpy as np

from ..norms import norm
from ..tensors import Value
from ..tracing import experiments
from ..tracing.cells import Cell
from ..tracing.replay import Totals, passes_gradient, replay
from .batch import Batch
from .reach import Reaches
from .report import Finding, counted, name_of, steps_of

LARGE_ANGLE = 45  # degrees: more of the truncated gradient then points across the full one than along it
SMALL_ERROR = 0.3  # ‖truncated − full‖ / ‖full‖


def costly_truncation(batch: Batch, reaches: Reaches) -> Iterator[Finding]:
    structure, truncated = batch.structure, batch.grads
    cuts = [link for link in structure.links if link.passage == "cut" and link.as_state]
    if not cuts:
        return
    ignored = experiments.cuts_between_steps(batch.grid)
    full = replay(batch.tape, batch.grid.losses.seeds, lambda call: passes_gradient(call) or call in ignored)
    for layer in structure.layers:
        own = set(layer.cells)
        after_cuts = own & {link.target for link in cuts if link.source in own}
        weights = [weight for weight in layer.weights if weight.requires_grad and 0 < norm(full[weight]) < np.inf]
        if not (after_cuts and weights):
            continue
        window = max(len(steps_of(chunk)) for chunk in reaches.chunks(layer) if chunk)
        errors = {weight: norm(truncated[weight] - full[weight]) / norm(full[weight]) for weight in weights}
        worst = max(errors, key=errors.__getitem__)
        # However small the gradient at a cut, it may be the only one that tells of an early input.
        lost = [cell for cell in layer.cells if _gets(full, cell) and not _gets(truncated, cell)]
        if not {*after_cuts, layer.cells[-1 if layer.reverse else 0]}.isdisjoint(lost):  # a chunk, from its first step
            enough, steps, cause = _longest_sequence(batch), steps_of(lost), "steps cut off"
            effect = f"So no loss sends anything to {counted(len(lost), 'step')}, and their inputs teach nothing."
            advice = "A window that spans the sequence. If those steps only warm the state up, run them under no_grad."
        elif (angle := _angle(truncated, full, weights)) >= LARGE_ANGLE:
            enough, steps, cause = _window_that_is_enough(batch, worst, window), layer.columns, None
            effect = f"Its gradient points {angle:.0f}° away from full BPTT's. That of {name_of(worst)} differs most."
            advice = f"A longer window. With {enough} steps, that gradient's error would be under {SMALL_ERROR:.0%}."
        else:
            continue
        message = f"In {batch.name(layer)}, the state is cut after at most {counted(window, 'step')}. {effect}"
        numbers = {"error": errors[worst], "window": window, "window needed": enough}
        yield Finding("truncated", message, advice, numbers, layer.depth, steps, (name_of(worst),), cause)


def _gets(grads: Totals, cell: Cell) -> bool:
    return any(grads[state].any() for state in cell.computed.values())


def _angle(one: Totals, other: Totals, weights: list[Value]) -> float:
    a, b = (np.concatenate([grads[weight].ravel() for weight in weights], dtype=float) for grads in (one, other))
    return float(np.degrees(np.arccos(a @ b / norm(a) / norm(b))))


def _window_that_is_enough(batch: Batch, weight: Value, window: int) -> int:
    """Doubling, up to a whole sequence."""
    while (window := 2 * window) < _longest_sequence(batch):
        if experiments.truncation_errors(batch.grid, weight, [window])[0] < SMALL_ERROR:
            return window
    return _longest_sequence(batch)


def _longest_sequence(batch: Batch) -> int:
    return max(map(len, batch.structure.sequences))
