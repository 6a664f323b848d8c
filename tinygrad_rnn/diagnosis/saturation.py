"""Saturated gates and units: sigmoids and tanhs that work where they are flat."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..tracing.grid import Structure
from .activations import FLAT, Activation, Use, by_layer
from .drive import input_numbers, strongest_driver
from .report import Finding, listed, rounded, steps_in_words, steps_of

# A trained gate is often shut or open on purpose: two thirds of a layer that works well may be flat. So it takes
# more than that, or one gate that is far gone, or inputs that were plainly never scaled.
LAYER_SHARE = 0.8
STUCK, STUCK_SHARE = 0.001, 0.9
LARGE_INPUT, LAYER_SHARE_WITH_LARGE_INPUTS = 3, 0.25  # standardised data has a root mean square of 1

ADVICE = {
    "input scale": "Standardise the inputs: subtract the training set's mean and divide by its standard deviation, "
    "feature by feature. If they come from an embedding or another layer, make its weights smaller; "
    "if those grew in training, lower the learning rate.",
    "input weights": "Start with smaller input weights, within ±1/√units. If they grew in training, lower the "
    "learning rate.",
    "state": "Start with smaller recurrent weights, as nn.init.orthogonal_ gives, and lower the learning rate if they "
    "grew in training. If the state is a running sum, as an LSTM's c is, let it forget more.",
    "bias": "Start with smaller biases, and smaller embeddings if the step looks any up. To hold a gate open for n "
    "steps, a bias of log(n) is enough. If they grew in training, lower the learning rate.",
}


def saturated_units(structure: Structure, activations: Iterable[Activation]) -> Iterator[Finding]:
    for layer in by_layer(activation for activation in activations if not activation.rectifies()):
        share = _share_below(FLAT, _uses(layer))
        flat = [activation for activation in layer if _share_below(FLAT, activation.uses) >= share / 2]
        stuck = [activation for activation in layer if _share_below(STUCK, activation.uses) >= STUCK_SHARE]
        if share >= LAYER_SHARE_WITH_LARGE_INPUTS:
            finding = _finding(structure, flat)
            if share >= LAYER_SHARE or finding.cause == "input scale":
                yield finding
                continue
        if stuck:
            yield _finding(structure, stuck)


def _uses(activations: Iterable[Activation]) -> list[Use]:
    return [use for activation in activations for use in activation.uses]


def _share_below(slope: float, uses: Sequence[Use]) -> float:
    """An op that is as flat near 0, as one that only scales down is, does not count as saturated."""
    flat = sum(int(((use.slopes < slope) & (abs(use.inputs) > 1)).sum()) for use in uses)
    return flat / max(sum(use.slopes.size for use in uses), 1)


def _finding(structure: Structure, saturated: list[Activation]) -> Finding:
    first, share = saturated[0], _share_below(FLAT, _uses(saturated))
    shares = {activation.name: _share_below(FLAT, activation.uses) for activation in saturated}
    cells = [use.cell for use in _uses(saturated) if use.cell and _share_below(FLAT, [use]) >= share / 2]
    steps = steps_of(cells) if cells else None
    cause, why, numbers = _cause(structure, first)  # the first to run drives the others, as the gates do tanh(c)

    each = listed(f"{own:.0%} of {name}" for name, own in shares.items())
    when = f", at {steps_in_words(steps)}" if steps else ""
    place = first.place[0].upper() + first.place[1:]
    return Finding(
        "saturated",
        f"{place}{when}, the slope is below {FLAT} in {each}, so little gradient passes. {why}",
        ADVICE[cause],
        {"share": share, **shares, **numbers},
        first.layer.depth if first.layer else None,
        steps,
        tuple(shares),
        cause,
    )


def _cause(structure: Structure, activation: Activation) -> tuple[str, str, dict[str, float]]:
    """Its name, a sentence, and the numbers in that sentence."""
    driver = strongest_driver(structure, activation.uses)
    if driver == "state":
        return driver, "Mostly the old state drives them there.", {}
    if driver == "bias":
        return driver, "Mostly the biases drive them there.", {}
    data = input_numbers(structure, activation.uses)
    mean, spread, largest = float(data.mean()), float(data.std()), float(abs(data).max())
    numbers = {"input mean": mean, "input std": spread, "input max": largest}
    sizes = f"mean {rounded(mean)}, standard deviation {rounded(spread)}, largest {rounded(largest)}"
    if np.hypot(mean, spread) > LARGE_INPUT:
        return "input scale", f"The scale of the inputs drives them there: {sizes}.", numbers
    return "input weights", f"The inputs are of an ordinary size ({sizes}), so their weights are too large.", numbers
