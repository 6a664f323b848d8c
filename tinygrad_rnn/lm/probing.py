"""Which unit tracks which feature?

Among hundreds of units, one will match any feature by luck. So the units are ranked on the first half
of a text, and their scores are measured on the second.
"""

from typing import NamedTuple

import numpy as np

from ..autograd.arrays import Array
from ..nests import tensors_in
from .evaluation import inference
from .model import CharModel

MIN_EXAMPLES = 20  # characters in each half that differ from a feature's usual value
TOP = 3  # units listed for each feature


class Match(NamedTuple):
    """A unit, and Pearson's r between its value and a feature."""

    unit: int  # a column of `activations`
    ranked: float  # on the half that chose it
    tested: float  # on the other half


def signal_names(model: CharModel) -> list[str]:
    """What each block of `hidden_size` columns in `activations` holds."""
    parts = ["h", "tanh(c)"][: len(model.rnn._state_names)]
    return [f"layer {layer}, {part}" for part in parts for layer in range(model.rnn.num_layers)]


def activations(model: CharModel, text: str) -> Array:
    """(characters, units): the state after each character, from −1 to 1 in steps of 1/127, as int8."""
    values = np.empty((len(text), len(signal_names(model)) * model.rnn.hidden_size), np.int8)
    state = None
    with inference(model):
        for t, token in enumerate(model.vocabulary.encode(text)):
            _, state = model.step([int(token)], state)
            h, *c = (part.numpy().ravel() for part in tensors_in(state))
            values[t] = np.rint(127 * np.concatenate([h, *map(np.tanh, c)]))
    return values


def best_units(values: Array, feature: Array) -> list[Match]:
    """The units that follow `feature` most closely, up or down. Empty if it hardly varies in either half."""
    halves = slice(len(feature) // 2), slice(len(feature) // 2, None)
    if any((feature[half] != np.median(feature[half])).sum() < MIN_EXAMPLES for half in halves):
        return []
    ranked, tested = (_correlations(values[half], feature[half]) for half in halves)
    order = np.argsort(-np.abs(ranked), kind="stable")[:TOP]
    return [Match(int(unit), float(ranked[unit]), float(tested[unit])) for unit in order]


def _correlations(values: Array, feature: Array) -> Array:
    """r is the cosine between two centred series. A unit that never moves gets 0."""
    y, found = feature - feature.mean(), []
    for start in range(0, values.shape[1], 128):  # a few units at a time, to save memory
        x = values[:, start : start + 128].astype(np.float64)
        x -= x.mean(0)
        found.append(y @ x / np.maximum(np.linalg.norm(y) * np.linalg.norm(x, axis=0), 1e-30))
    return np.concatenate(found)
