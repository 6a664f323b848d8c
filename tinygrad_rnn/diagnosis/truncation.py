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
        trained = [weight for weight in layer.weights if weight.requires_grad and 0 < norm(full[weight]) < math.inf]
        errors = {weight: norm(truncated[weight] - full[weight]) / norm(full[weight]) for weight in trained}
        worst = max(errors, key=errors.__getitem__, default=None)
        if worst is None or not errors[worst] >= LARGE_ERROR:
            continue
        starts = sorted({cell.column + layer.reverse for cell in cells} | {layer.columns.start, layer.columns.stop})
        window = max(stop - start for start, stop in pairwise(starts))
        enough = _window_that_is_enough(grid, worst, window)
        yield Finding(
            "truncated",
            f"In {layer_in_words(structure, layer)}, the state is cut after at most {counted(window, 'step')}. That "
            f"makes the gradient of {name_of(worst)} differ from full BPTT's by {errors[worst]:.0%} of its size.",
            f"A longer window. With {enough} steps, this run's error would be under {LARGE_ERROR:.0%}.",
            {"error": errors[worst], "window": window, "window needed": enough},
            layer.depth,
            steps_of(layer.cells),
            (name_of(worst),),
        )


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
