"""Units that cannot differ: with equal values and equal gradients, they get equal updates."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..tensors import Array
from .activations import Activation, by_layer
from .report import Finding

ALIKE = 0.001  # of their size; rounding sets equal units a little apart


def equal_units(activations: Iterable[Activation]) -> Iterator[Finding]:
    for layer in by_layer(activations):
        grads = [activation.table("grads") for activation in layer]
        tables = [*grads, *(activation.table("inputs") for activation in layer)]
        if any(grad.any() for grad in grads) and all(map(_has_equal_columns, tables)):
            yield layer[0].finding(
                "equal units",
                f"All the units {layer[0].place} have the same value and gradient, for every row. So they get the "
                "same updates, and the layer works as one unit.",
                "Start the weights at random, as the layers do by themselves. Only biases may start as a constant.",
                {"units": grads[0].shape[1]},
            )


def _has_equal_columns(table: Array) -> bool:
    return table.shape[1] > 1 and bool(np.ptp(table, axis=1).max() <= ALIKE * abs(table).max() < np.inf)
