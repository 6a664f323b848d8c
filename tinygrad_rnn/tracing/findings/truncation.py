"""A truncation window that drops much of the gradient. Backward runs again, as if the cuts were not there."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ...norms import norm
from ...tensors import Value
from .. import experiments
from ..blocks import Block, Strip
from ..replay import Totals, passes_gradient, replay
from ..structure import Grid
from .report import Finding, counted, layer_in_words, name_of, steps_of

LARGE_ERROR = 0.3  # ‖truncated − full‖ / ‖full‖


def costly_truncation(grid: Grid, truncated: Totals) -> Iterator[Finding]:
    structure = grid.structure
    if not (after_cuts := _cells_after_cuts(grid)):
        return
    mended = experiments.cuts_between_steps(grid)
    full = replay(structure.tape, grid.losses.seeds, lambda call: passes_gradient(call) or call in mended)
    for strip, cells in after_cuts.items():
        trained = [weight for weight in strip.weights if weight.requires_grad and 0 < norm(full[weight]) < math.inf]
        errors = {weight: norm(truncated[weight] - full[weight]) / norm(full[weight]) for weight in trained}
        worst = max(errors, key=errors.__getitem__, default=None)
        if worst is None or not errors[worst] >= LARGE_ERROR:
            continue
        starts = sorted({cell.column + strip.reverse for cell in cells} | {strip.columns.start, strip.columns.stop})
        window = max(stop - start for start, stop in pairwise(starts))
        enough = _window_that_is_enough(grid, worst, window)
        yield Finding(
            "truncated",
            f"In {layer_in_words(structure, strip)}, the state is cut after at most {counted(window, 'step')}. That "
            f"makes the gradient of {name_of(worst)} differ from full BPTT's by {errors[worst]:.0%} of its size.",
            f"A longer window. With {enough} steps, this run's error would be under {LARGE_ERROR:.0%}.",
            {"error": errors[worst], "window": window, "window needed": enough},
            strip.layer,
            steps_of(strip.cells),
            (name_of(worst),),
        )


def _cells_after_cuts(grid: Grid) -> dict[Strip, set[Block]]:
    strip_of, cells = grid.structure.strip_of, defaultdict(set)
    for edge in grid.structure.edges:
        assert isinstance(edge.target, Block)
        if edge.passage == "cut" and edge.as_state and strip_of[edge.source] is strip_of[edge.target]:
            cells[strip_of[edge.target]].add(edge.target)
    return cells


def _window_that_is_enough(grid: Grid, weight: Value, window: int) -> int:
    """Doubling, up to the whole run."""
    while (window := 2 * window) < grid.structure.steps:
        if experiments.truncation_errors(grid, weight, [window])[0] < LARGE_ERROR:
            return window
    return grid.structure.steps
