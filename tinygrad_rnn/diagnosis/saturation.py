"""Saturated gates and units: sigmoids and tanhs that work where they are flat, and what drives them there."""

from collections.abc import Iterator

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.cells import inputs_of
from ..tracing.facts import facts_of
from ..tracing.replay import replay
from .activations import FLAT, Activation, Use
from .batch import Batch
from .report import Finding, listed, rounded, steps_in_words, steps_of

# A trained gate is often shut or open on purpose: two thirds of a layer that works well may be flat. So it takes
# more than that, or one gate that is far gone, or inputs that were plainly never scaled.
LAYER_SHARE = 0.8
STUCK, STUCK_SHARE = 0.001, 0.9
LARGE_INPUT, LAYER_SHARE_WITH_LARGE_INPUTS = 3, 0.25  # standardised data has a root mean square of 1
STEPS_SAMPLED = 8

ADVICE = {
    "input scale": "Standardise the inputs: subtract the training set's mean and divide by its standard deviation, "
    "feature by feature. If they come from an embedding or another layer, make its weights smaller.",
    "input weights": "Start with smaller input weights, within ±1/√units.",
    "state": "Start with smaller recurrent weights, as nn.init.orthogonal_ gives. If the state is a running sum, as an "
    "LSTM's c is, let it forget more.",
    "bias": "Start with smaller biases, and smaller embeddings if the step looks any up. To hold a gate open for n "
    "steps, a bias of log(n) is enough.",
}


def saturated_units(batch: Batch, layers: list[list[Activation]]) -> Iterator[Finding]:
    for layer in layers:
        bounded = [activation for activation in layer if not activation.rectifies()]
        share = _share_below(FLAT, [use for activation in bounded for use in activation.uses])
        flat = [activation for activation in bounded if _share_below(FLAT, activation.uses) >= share / 2]
        finding = _finding(batch, flat) if share >= LAYER_SHARE_WITH_LARGE_INPUTS else None
        if finding and (share >= LAYER_SHARE or finding.cause == "input scale"):
            yield finding
        elif stuck := [activation for activation in bounded if _share_below(STUCK, activation.uses) >= STUCK_SHARE]:
            yield _finding(batch, stuck)


def _share_below(slope: float, uses: list[Use]) -> float:
    """An op that is as flat near 0, as one that only scales down is, does not count as saturated."""
    flat = sum(int(((use.slopes < slope) & (abs(use.inputs) > 1)).sum()) for use in uses)
    return flat / max(sum(use.slopes.size for use in uses), 1)


def _finding(batch: Batch, saturated: list[Activation]) -> Finding:
    first, uses = saturated[0], [use for activation in saturated for use in activation.uses]
    share = _share_below(FLAT, uses)
    shares = {activation.name: _share_below(FLAT, activation.uses) for activation in saturated}
    cells = [use.cell for use in uses if use.cell and _share_below(FLAT, [use]) >= share / 2]
    steps = steps_of(cells) if cells else None
    cause, why, numbers = _cause(batch, first.uses)  # the first to run drives the others, as the gates do tanh(c)

    each = listed(f"{own:.0%} of {name}" for name, own in shares.items())
    place = first.place[0].upper() + first.place[1:] + (f", at {steps_in_words(steps)}" if steps else "")
    message = f"{place}, the slope is below {FLAT} in {each}, so little gradient passes. {why}"
    advice = f"{ADVICE[cause]} If weights grew in training, lower the learning rate."
    numbers |= {"share": share, **shares}
    return Finding("saturated", message, advice, numbers, first.layer, steps, tuple(shares), cause)


def _cause(batch: Batch, uses: list[Use]) -> tuple[str, str, dict[str, float]]:
    """The largest term of a = W_ih x + W_hh h + b: its name, a sentence, and the numbers in that sentence.

    Each term's part in Σ|a| is gradient × value: xᵀ W_ihᵀ sign(a) for x. The biases have the rest.
    """
    data, sums = batch.tape.data, [_sum_behind(batch, use) for use in uses]
    parts: list[Array] = []
    for use, (calls, inputs, states) in list(zip(uses, sums))[:: max(len(uses) // STEPS_SAMPLED, 1)]:
        grads = replay(batch.tape, {use.call.inputs[0]: np.sign(use.call.arrays[0])}, set(calls).__contains__)
        terms = [sum(float(np.vdot(grads[x], data[x])) for x in values) for values in (inputs, states)]
        parts.append(np.array([*terms, abs(use.call.arrays[0]).sum() - sum(terms)]))
    of_inputs, of_state, of_biases = sum((part for part in parts if np.isfinite(part).all()), np.zeros(3))
    if of_inputs <= max(of_state, of_biases):
        if of_state > of_biases:
            return "state", "Mostly the old state drives them there.", {}
        return "bias", "Mostly the biases drive them there.", {}

    read = np.concatenate([data[x].ravel() for x in {x: None for _, inputs, _ in sums for x in inputs}], dtype=float)
    read = read[np.isfinite(read)]
    mean, spread, largest = float(read.mean()), float(read.std()), float(abs(read).max())
    numbers = {"input mean": mean, "input std": spread, "input max": largest}
    sizes = f"mean {rounded(mean)}, standard deviation {rounded(spread)}, largest {rounded(largest)}"
    if np.hypot(mean, spread) > LARGE_INPUT:
        return "input scale", f"The scale of the inputs drives them there: {sizes}.", numbers
    return "input weights", f"The inputs are of an ordinary size ({sizes}), so their weights are too large.", numbers


def _sum_behind(batch: Batch, use: Use) -> tuple[list[Call], list[Value], list[Value]]:
    """The linear ops that make the argument, within its cell or back to its layer's product; their x; and their h."""
    structure, tape, cell = batch.structure, batch.tape, use.cell

    def is_in_the_sum(call: Call) -> bool:
        if cell is None and any(facts_of(reader).is_product for y in call.results for reader in tape.readers[y]):
            return False
        return structure.cell_of.get(call) is cell and call.vjp is not None and bool(facts_of(call).linear_in)

    calls = tape.behind(use.call.inputs[:1], is_in_the_sum)
    terms = [x for x in inputs_of([*calls, use.call]) if x.dtype.kind == "f"]
    if cell is None:
        return calls, [x for x in terms if x.shape and not (x.is_noise or tape.weight_behind(x))], []
    inputs = {*structure.data_inputs(cell), *filter(structure.lineage.comes_from_cells, cell.inputs)}
    before = set(cell.before.values())
    return calls, [x for x in terms if x in inputs - before], [x for x in terms if x in before]
