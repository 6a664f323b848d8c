"""Targets that were never scaled, and large numbers that are no such thing."""

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.diagnosis.planted import kinds, rnn_states, rnn_with_gain, series, traced
from tests.tracing.runs import randn

LOSSES = {
    "mean squared": F.mse_loss,
    "absolute, the other way round": lambda out, y: (y - out).abs().mean(),
    "step by step": lambda out, y: sum(((out[t] - y[t]) ** 2).sum() for t in range(len(y))),
}


@pytest.mark.parametrize("name", LOSSES)
def test_large_targets_are_measured_and_standardising_them_ends_it(name):
    rnn, x, y = rnn_with_gain(1), series(6), 480 + 40 * randn(6, 4, 8)
    (finding,) = traced(lambda: LOSSES[name](rnn(x)[0], y)).diagnose()
    assert finding.kind == "large targets"
    assert finding.numbers == pytest.approx(
        {"target mean": y.numpy().mean(), "target std": y.numpy().std(), "output max": abs(rnn_states(rnn, x)).max()}
    )
    assert kinds(traced(lambda: LOSSES[name](rnn(x)[0], (y - 480) / 40))) == []


IS_REAL = tr.tensor(np.arange(6)[:, None, None] < 4)
WELL = {
    "outputs that are scaled up": lambda out, y: F.mse_loss(40 * out + 480, 40 * y + 480),
    "a change to the last reading": lambda out, y: F.mse_loss(out + (y + 480), y + 470),
    "padding that is masked": lambda out, y: ((out - tr.where(IS_REAL, y, -999)) ** 2 * IS_REAL).sum(),
    "a mask before a softmax": lambda out, y: (F.softmax(out + tr.where(IS_REAL, 0 * y, -1e9), 0) * y).sum(),
}


@pytest.mark.parametrize("name", WELL)
def test_other_large_numbers_are_well(name):
    rnn = rnn_with_gain(1)
    assert kinds(traced(lambda: WELL[name](rnn(series(6))[0], randn(6, 4, 8)))) == []
