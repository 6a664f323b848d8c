"""Why a run may not learn. Each check is one file, with its thresholds at the top, and yields `Finding`s."""

import numpy as np

from ..tracing.grid import Grid
from .activations import find_activations
from .dead import dead_units
from .growth import exploding_or_vanishing
from .no_gradient import weights_without_gradient
from .not_finite import first_not_finite
from .reach import Reaches
from .report import Finding, Findings
from .saturation import saturated_units
from .targets import large_targets
from .truncation import costly_truncation

# Causes come before their symptoms: saturated units make a gradient vanish, and not the other way round.
LIKELIEST_FIRST = [
    "not finite", "exploding", "saturated", "large targets", "dead", "no gradient", "truncated", "vanishing",
]  # fmt: skip


@np.errstate(all="ignore")  # overflow and NaN are what we came to see
def diagnose(grid: Grid) -> Findings:
    reaches = Reaches(grid, seed_must_be_finite=True)
    hidden = find_activations(grid.structure)
    found = [*first_not_finite(grid, reaches.whole), *saturated_units(grid.structure, hidden), *dead_units(hidden)]
    if grid.losses.had_backward:
        found += large_targets(grid.structure, reaches.whole)
        found += exploding_or_vanishing(grid, reaches)
        found += weights_without_gradient(grid, reaches.whole)
        found += costly_truncation(grid, reaches.whole)
    return Findings(sorted(found, key=_rank), saw_gradients=grid.losses.had_backward)


def _rank(finding: Finding) -> float:
    if finding.cause == "overflow":  # if anything explodes, this is its result
        return LIKELIEST_FIRST.index("exploding") + 0.5
    if finding.cause == "zero factor":  # and this is the result of whatever else was found
        return len(LIKELIEST_FIRST)
    return LIKELIEST_FIRST.index(finding.kind)
