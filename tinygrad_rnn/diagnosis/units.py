"""Units that are of no use: dead ReLUs, which no gradient can switch on, and units that cannot differ."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from .activations import Activation
from .report import Finding

SHARE_IN_A_CELL, SHARE_ELSEWHERE = 0.5, 0.75  # a trained output layer may well use under half of its units
FEWEST_SAMPLES = 16  # rows × steps. With fewer, a unit may be off by chance, so only a wholly dead layer is reported
OFF = 1e-4  # a slope below this; a ReLU's is 0, but smooth ones only come near
ALIKE = 0.001  # of their size; rounding sets equal units a little apart


def dead_units(layers: list[list[Activation]]) -> Iterator[Finding]:
    for activation in filter(Activation.rectifies, chain(*layers)):
        inputs, is_dead = activation.table("inputs"), (activation.table("slopes") < OFF).all(0)
        units, dead = is_dead.size, int(is_dead.sum())
        share = SHARE_ELSEWHERE if activation.layer is None else SHARE_IN_A_CELL
        if dead >= units * (share if len(inputs) >= FEWEST_SAMPLES else 1):
            typical = float(np.median(inputs[:, is_dead]))
            yield activation.finding(
                "dead",
                f"{dead} of the {units} units of {activation.name} {activation.place} are off for every row and step, "
                f"so their weights get no gradient. The median of what goes into them is {typical:.3g}.",
                "Start again with biases of 0 or a little more, and inputs that are centred on 0. If the units died in "
                "training, lower the learning rate. A leaky ReLU or a tanh cannot die.",
                {"dead": dead, "units": units, "share": dead / units, "median input": typical},
            )


def equal_units(layers: list[list[Activation]]) -> Iterator[Finding]:
    for layer in layers:
        grads = [activation.table("grads") for activation in layer]
        tables = [*grads, *(activation.table("inputs") for activation in layer)]
        are_alike = (x.shape[1] > 1 and np.ptp(x, axis=1).max() <= ALIKE * abs(x).max() < np.inf for x in tables)
        if any(grad.any() for grad in grads) and all(are_alike):
            yield layer[0].finding(
                "equal units",
                f"All the units {layer[0].place} have the same value and gradient, for every row. So they get the "
                "same updates, and the layer works as one unit.",
                "Start the weights at random, as the layers do by themselves. Only biases may start as a constant.",
                {"units": grads[0].shape[1]},
            )
