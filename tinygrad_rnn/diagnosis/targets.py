"""The outputs beside their targets: targets that are out of range or far too large, and how well the run fits."""

from collections.abc import Iterator

import numpy as np

from ..tensors import Array, Value
from ..tracing.facts import facts_of
from .batch import Batch
from .report import Finding, rounded

LARGE_TARGET = 30  # a root mean square; standardised targets have 1
OUTPUT_SHARE = 0.5  # outputs that have grown to this much of the targets' size are on their way
FITTED = 0.1  # a squared error below this much of the best constant output's


def targets_out_of_scale(batch: Batch) -> Iterator[Finding]:
    if not (errors := list(_errors(batch))):
        return
    outputs = np.concatenate([output[np.isfinite(target)] for output, target, _ in errors])
    targets = np.concatenate([target[np.isfinite(target)] for _, target, _ in errors])
    mean, spread, largest = float(targets.mean()), float(targets.std()), float(abs(outputs).max())
    numbers = {"target mean": mean, "target std": spread, "output max": largest}
    sizes = f"The targets have mean {rounded(mean)} and standard deviation {rounded(spread)}"
    op, low, high = _range_of(batch, [error[2] for error in errors])
    if (least := float(np.mean((targets - targets.clip(low, high)) ** 2))) > FITTED * spread**2:
        yield Finding(
            "out of range",
            f"{sizes}, but the output comes from a {op}, whose range is {low:g} to {high:g}. So the mean squared error "
            f"cannot fall below {rounded(least)}.",
            "End the model with a linear layer, or scale the targets into that range.",
            {**numbers, "least error": least},
            names=(op,),
        )
    elif (size := np.hypot(mean, spread)) > LARGE_TARGET and np.sqrt(np.mean(outputs**2)) < OUTPUT_SHARE * size:
        yield Finding(
            "large targets",
            f"{sizes}, but the outputs stay within ±{rounded(largest)}. Updates go into closing that gap, and push the "
            "units to their limits.",
            "Standardise the targets, and scale the predictions back afterwards. Put no sigmoid or tanh on the output.",
            numbers,
        )


def error_left(batch: Batch) -> float:
    """The squared error over that of each feature's mean; for classes, that of their probabilities. NaN if unknown."""
    pairs = [(output, target) for output, target, _ in _errors(batch)]
    for call in batch.tape.calls:
        if facts_of(call).classes_at and call.results[0] in batch.grads:
            logits, classes = call.arrays
            counts = (batch.grads[call.results[0]] != 0) & (classes != call.options["ignore_index"])
            powers = np.exp(logits - logits.max(1, keepdims=True))[counts]
            pairs.append((powers / powers.sum(1, keepdims=True), classes[counts, None] == np.arange(logits.shape[1])))
    if len({target.shape[1] for _, target in pairs}) != 1:
        return np.nan
    outputs, targets = (np.concatenate(arrays) for arrays in zip(*pairs))
    means = np.nansum(targets, 0) / np.isfinite(targets).sum(0)
    return float(((outputs - targets) ** 2)[np.isfinite(targets)].sum() / np.nansum((targets - means) ** 2))


def _range_of(batch: Batch, outputs: list[Value]) -> tuple[str, float, float]:
    """The activation that makes all these outputs, if one does, and its results at −∞ and ∞."""
    tape = batch.tape
    moves = tape.behind(outputs, lambda call: facts_of(call).rearranges)
    sources = [tape.producer.get(x) for x in [*outputs, *(x for call in moves for x in call.inputs)]]
    call, *others = set(sources) - set(moves)
    if not (call and call.function and facts_of(call).slope and all(c and c.function is call.function for c in others)):
        return "", -np.inf, np.inf
    low, high = call.function(np.array([-np.inf, np.inf]))[0]
    return call.op, low, high


def _errors(batch: Batch) -> Iterator[tuple[Array, Array, Value]]:
    """The two sides of each difference between an output and data that the loss wants nearer to 0, and that output.

    The sides are (rows, features). A target is NaN where it does not count.
    """
    tape, lineage, grads = batch.tape, batch.structure.lineage, batch.grads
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
        counts = np.isfinite(grads[error]) & (grads[error] != 0)  # padding is masked out
        if counts.any() and (np.sign(grads[error]) == np.sign(tape.data[error]))[counts].all():
            sides = np.broadcast_arrays(tape.data[output], np.where(counts, tape.data[target], np.nan))
            outputs, targets = (batch.by_feature(output, x).astype(float) for x in sides)
            yield outputs, targets, output
