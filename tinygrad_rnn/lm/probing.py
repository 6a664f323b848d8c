"""Which unit tracks which feature?

Among hundreds of units, one will match any feature by luck. So the units are ranked on the first half
of a text, and their scores are measured on the second.
"""

from typing import NamedTuple

import numpy as np

from .. import nn
from ..nests import tensors_in
from ..tensors import Array
from .evaluation import inference
from .model import CharModel

MIN_EXAMPLES = 20  # characters in each half that differ from a feature's usual value
TOP = 3  # units listed for each feature
MIN_R = 0.3  # in both halves, for a unit to count as tracking a feature
STRENGTHS = {"weak": MIN_R, "moderate": 0.6, "strong": 0.8}  # the least r of each, on the second half
MIN_SPREAD = 0.02  # the standard deviation below which a unit looks like one flat colour, and is not ranked


class Match(NamedTuple):
    """A unit, and Pearson's r between its value and a feature."""

    unit: int  # a column of `activations`
    ranked: float  # on the half that chose it
    tested: float  # on the other half

    @property
    def tracks(self) -> bool:
        """Whether r is clear in both halves, and has the same sign in both."""
        return min(self.ranked, self.tested) >= MIN_R or max(self.ranked, self.tested) <= -MIN_R


def state_names(model: CharModel) -> list[str]:
    """What each block of `hidden_size` columns in `activations` holds."""
    parts = ["h", "tanh(c)"] if isinstance(model.rnn, nn.LSTM) else ["h"]
    return [f"layer {layer}, {part}" for part in parts for layer in range(model.rnn.num_layers)]


def unit_count(model: CharModel) -> int:
    """The number of columns in `activations`."""
    return int(len(state_names(model)) * model.rnn.hidden_size)


def activations(model: CharModel, text: str) -> Array:
    """(characters, units): the state after each character. Every value is between −1 and 1."""
    values = np.empty((len(text), unit_count(model)), np.float32)
    state = None
    with inference(model):
        for t, token in enumerate(model.vocabulary.encode(text)):
            _, state = model.step([int(token)], state)
            h, *c = (part.numpy() for part in tensors_in(state))
            values[t] = np.concatenate([h, *map(np.tanh, c)]).ravel()
    return values


def best_units(values: Array, features: dict[str, Array]) -> dict[str, list[Match]]:
    """For each feature that varies enough in both halves, the units that follow it most closely, up or down.

    A unit counts only for the feature that it follows best. One that is on in all prose would else pass for a
    detector of quotes.
    """
    scores = {
        name: [_correlations(*half) for half in zip(_halves(values), _halves(feature))]
        for name, feature in features.items()
        if all(np.count_nonzero(half != np.median(half)) >= MIN_EXAMPLES for half in _halves(feature))
    }
    strongest = np.max([np.zeros(values.shape[1]), *(abs(ranked) for ranked, _ in scores.values())], axis=0)
    found = {}
    for name, (ranked, tested) in scores.items():
        order = [unit for unit in np.argsort(-abs(ranked), kind="stable") if abs(ranked[unit]) == strongest[unit]]
        found[name] = [Match(int(unit), float(ranked[unit]), float(tested[unit])) for unit in order[:TOP]]
    return found


def most_varied(values: Array) -> list[int]:
    """The units with the largest standard deviation, largest first."""
    return [int(unit) for unit in np.argsort(-values.std(0), kind="stable")[:TOP]]


def _halves(series: Array) -> tuple[Array, Array]:
    return series[: len(series) // 2], series[len(series) // 2 :]


def _correlations(values: Array, feature: Array) -> Array:
    """Each unit's r: its covariance with the feature, over their standard deviations. A flat unit gets 0."""
    standardised = (feature - feature.mean()) / feature.std()
    found = []
    for start in range(0, values.shape[1], 128):  # a few units at a time, to save memory
        units = values[:, start : start + 128].astype(np.float64)
        covariance, spread = standardised @ units / len(units), units.std(0)
        found.append(np.where(spread < MIN_SPREAD, 0, covariance / np.maximum(spread, MIN_SPREAD)))
    return np.concatenate(found)
