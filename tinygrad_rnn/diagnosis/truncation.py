"""A truncation window that drops much of the gradient. Backward runs again, as if the cuts were not there."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ..norms import norm
from ..tensors import Value
from ..tracing import experiments
from ..tracing.cells import Cell, Layer
from ..tracing.grid import Grid
from ..tracing.replay import Totals, passes_gradient, replay
from .report import Finding, counted, layer_in_words, name_of, steps_of

LARGE_ERROR = 0.3  # ‖truncated − full‖ / ‖full‖


def costly_truncation(grid: Grid, truncated: Totals) -> Iterator[Finding]:
    structure = grid.structure
    if not (after_cuts := _cells_after_cuts(grid)):
        return
    ignored_cuts = experiments.cuts_between_steps(grid)
    full = replay(structure.tape, grid.losses.seeds, lambda call: passes_gradient(call) or call in ignored_cuts)
    for layer, cells in after_cuts.items():
        starts = sorted({cell.column + layer.reverse for cell in cells} | {layer.columns.start, layer.columns.stop})
        window = max(stop - start for start, stop in pairwise(starts))
        cut = f"In {layer_in_words(structure, layer)}, the state is cut after at most {counted(window, 'step')}."
        trained = [weight for weight in layer.weights if weight.requires_grad and 0 < norm(full[weight]) < math.inf]
        errors = {weight: norm(truncated[weight] - full[weight]) / norm(full[weight]) for weight in trained}
        if (worst := max(errors, key=errors.__getitem__, default=None)) is None:
            continue
        # However small the gradient at a cut, it may be the only one that tells of an early input.
        lost = [cell for cell in layer.cells if _gets(full, cell) and not _gets(truncated, cell)]
        if not {*cells, layer.cells[-1 if layer.reverse else 0]}.isdisjoint(lost):  # a chunk, from its first step on
            enough, steps, cause = len(layer.cells), steps_of(lost), "steps cut off"
            effect = f"So no loss sends anything to {counted(len(lost), 'step')}, and their inputs teach nothing."
            advice = "A window that spans the sequence. If those steps only warm the state up, run them under no_grad."
        elif errors[worst] >= LARGE_ERROR:
            enough, steps, cause = _window_that_is_enough(grid, worst, window), steps_of(layer.cells), None
            effect = f"The gradient of {name_of(worst)} differs from full BPTT's by {errors[worst]:.0%} of its size."
            advice = f"A longer window. With {enough} steps, this run's error would be under {LARGE_ERROR:.0%}."
        else:
            continue
        numbers = {"error": errors[worst], "window": window, "window needed": enough}
        yield Finding("truncated", f"{cut} {effect}", advice, numbers, layer.depth, steps, (name_of(worst),), cause)


def _gets(totals: Totals, cell: Cell) -> bool:
    return any(totals[state].any() for state in cell.computed.values())


def _cells_after_cuts(grid: Grid) -> dict[Layer, set[Cell]]:
    layer_of, cells = grid.structure.layer_of, defaultdict(set)
    for link in grid.structure.links:
        assert isinstance(link.target, Cell)
        if link.passage == "cut" and link.as_state and layer_of[link.source] is layer_of[link.target]:
            cells[layer_of[link.target]].add(link.target)
    return cells


def _window_that_is_enough(grid: Grid, weight: Value, window: int) -> int:
    """Doubling, up to the whole run."""
    while (window := 2 * window) < grid.structure.steps:
        if experiments.truncation_errors(grid, weight, [window])[0] < LARGE_ERROR:
            return window
    return grid.structure.steps
