"""Why a run may not learn. Each check is one file, with its thresholds at the top."""

import numpy as np

from ..tracing.grid import Grid
from .activations import find_activations
from .batch import Batch
from .growth import exploding_or_vanishing, reaches_in_words
from .inputs import small_inputs
from .no_gradient import weights_without_gradient
from .not_finite import first_not_finite
from .padding import loss_reads_padding
from .reach import Reaches
from .report import Finding, Findings, listed
from .saturation import saturated_units
from .targets import FITTED, error_left, targets_out_of_scale
from .truncation import costly_truncation
from .units import dead_units, equal_units
from .updates import bad_updates, optimizers_in_words

# Causes come before their symptoms: saturated units make a gradient vanish, and not the other way round.
LIKELIEST_FIRST = [
    "learning rate", "not finite", "padding", "not updated", "out of range", "equal units", "exploding", "saturated",
    "large targets", "small inputs", "dead", "no gradient", "truncated", "vanishing",
]  # fmt: skip
HARMLESS_ONCE_FITTED = {"learning rate", "small inputs", "truncated", "vanishing"}

NO_BACKWARD = (
    "Checked only: not finite, saturated, small inputs and dead. For the rest, compute the loss in the trace and call "
    "backward()."
)
NEXT = (
    "Try next: compare the reach with how far back your task looks. Train on one small batch. If its loss stays high, "
    "try a learning rate ten times larger or smaller, and check batch_first. If it falls to 0, check that each target "
    "belongs to its input. Trace again after some updates."
)


@np.errstate(all="ignore")  # overflow and NaN are what we came to see
def diagnose(grid: Grid) -> Findings:
    batch = Batch(grid)
    hidden, reaches = find_activations(batch), Reaches(grid, seed_must_be_finite=True)
    found = [*first_not_finite(batch), *saturated_units(batch, hidden), *dead_units(hidden), *small_inputs(batch)]
    if not grid.losses.had_backward:
        return Findings(sorted(found, key=_rank), [NO_BACKWARD])

    found += [*bad_updates(batch), *targets_out_of_scale(batch), *equal_units(hidden)]
    found += [*exploding_or_vanishing(batch, reaches), *weights_without_gradient(batch)]
    found += costly_truncation(batch, reaches)
    if padding := loss_reads_padding(batch):  # its mask is the factor of 0
        found = [padding, *(finding for finding in found if finding.cause != "zero factor")]
    if (left := error_left(batch)) < FITTED:
        found = [finding for finding in found if finding.kind not in HARMLESS_ONCE_FITTED]
    if found:
        return Findings(sorted(found, key=_rank))
    measured = [*reaches_in_words(batch, reaches), optimizers_in_words(batch)]
    if np.isfinite(left):
        measured.append(f"The squared error is {left:.1%} of the best constant output's.")
    return Findings([], [f"Checked: {listed(LIKELIEST_FIRST)}.", " ".join(measured), NEXT])


def _rank(finding: Finding) -> float:
    """An overflow is the result of an explosion, if there is one, and a zero factor that of any other finding."""
    results = {"overflow": LIKELIEST_FIRST.index("exploding") + 0.5, "zero factor": len(LIKELIEST_FIRST)}
    return results.get(finding.cause or "", LIKELIEST_FIRST.index(finding.kind))
