"""Targets that are far larger than anything the model puts out. Training then spends itself on their mean."""

from collections.abc import Iterator

import numpy as np

from ..tensors import Array
from ..tracing.facts import facts_of
from ..tracing.grid import Structure
from ..tracing.replay import Totals
from .report import Finding, rounded

LARGE_TARGET = 30  # a root mean square; standardised targets have 1
OUTPUT_SHARE = 0.5  # outputs that have grown to this much of the targets' size are on their way


def large_targets(structure: Structure, whole: Totals) -> Iterator[Finding]:
    if not (pairs := list(_outputs_and_targets(structure, whole))):
        return
    outputs, targets = (np.concatenate(arrays, dtype=np.float64) for arrays in zip(*pairs))
    output_size, target_size = (np.sqrt(np.mean(array**2)) for array in (outputs, targets))
    if not (LARGE_TARGET < target_size < np.inf and output_size < OUTPUT_SHARE * target_size):
        return
    mean, spread, largest = float(targets.mean()), float(targets.std()), float(abs(outputs).max())
    yield Finding(
        "large targets",
        f"The targets have mean {rounded(mean)} and standard deviation {rounded(spread)}, but the outputs stay "
        f"within ±{rounded(largest)}. Updates go into closing that gap, and push the units to their limits.",
        "Standardise the targets, and scale the predictions back afterwards. Put no sigmoid or tanh on the output.",
        {"target mean": mean, "target std": spread, "output max": largest},
    )


def _outputs_and_targets(structure: Structure, whole: Totals) -> Iterator[tuple[Array, Array]]:
    """The two sides of each error: a difference between an output and data, which the loss wants nearer to 0."""
    tape, lineage = structure.tape, structure.lineage
    for call in lineage.outside:
        facts = facts_of(call)
        if not (facts.elementwise and facts.collects and facts.linear_in and len(call.inputs) == 2):
            continue
        target, output = sorted(call.inputs, key=lineage.comes_from_cells)
        if target.requires_grad or lineage.comes_from_cells(target) or not lineage.comes_from_cells(output):
            continue
        (error,) = call.results
        if any(facts_of(reader).collects for reader in tape.readers[error]):  # as in last_reading + change - target
            continue
        counts = whole[error] != 0  # padding is masked out
        if counts.any() and (np.sign(whole[error]) == np.sign(tape.data[error]))[counts].all():
            outputs, targets = np.broadcast_arrays(tape.data[output], tape.data[target])
            yield outputs[counts], targets[counts]
