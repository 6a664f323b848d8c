"""Dead ReLUs: units that are off for every input, so that no gradient can switch them on."""

from collections.abc import Iterable, Iterator

import numpy as np

from .activations import Activation
from .report import Finding

SHARE_IN_A_CELL, SHARE_ELSEWHERE = 0.5, 0.75  # a trained output layer may well use under half of its units
FEWEST_SAMPLES = 16  # rows × steps. With fewer, a unit may be off by chance, so only a wholly dead layer is reported
OFF = 1e-4  # a slope below this; a ReLU's is 0, but smooth ones only come near


def dead_units(activations: Iterable[Activation]) -> Iterator[Finding]:
    for activation in filter(Activation.rectifies, activations):
        inputs, slopes = activation.table("inputs"), activation.table("slopes")
        is_dead = (slopes < OFF).all(0)
        samples, units, dead = len(slopes), is_dead.size, int(is_dead.sum())
        share = SHARE_IN_A_CELL if activation.layer else SHARE_ELSEWHERE
        if dead < units * (share if samples >= FEWEST_SAMPLES else 1):
            continue
        typical = float(np.median(inputs[:, is_dead]))
        yield activation.finding(
            "dead",
            f"{dead} of the {units} units of {activation.name} {activation.place} are off for every row and step, so "
            f"their weights get no gradient. The median of what goes into them is {typical:.3g}.",
            "Start again with biases of 0 or a little more, and inputs that are centred on 0. If the units died in "
            "training, lower the learning rate. A leaky ReLU or a tanh cannot die.",
            {"dead": dead, "units": units, "share": dead / units, "median input": typical},
        )
