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
    (finding,) = traced(lambda: LOSSES[name](2 * rnn(x)[0], y)).diagnose()
    assert finding.kind == "large targets"
    assert finding.numbers == pytest.approx(
        {
            "target mean": y.numpy().mean(),
            "target std": y.numpy().std(),
            "output max": abs(2 * rnn_states(rnn, x)).max(),
        }
    )
    assert kinds(traced(lambda: LOSSES[name](2 * rnn(x)[0], (y - 480) / 40))) == []


IS_REAL = tr.tensor(np.arange(6)[:, None, None] < 4)
WELL = {
    "outputs that are scaled up": lambda out, y: F.mse_loss(40 * out + 480, 40 * y + 480),
    "a change to the last reading": lambda out, y: F.mse_loss(out + (y + 480), y + 470),
    "padding that is masked": lambda out, y: ((out - tr.where(IS_REAL, y.tanh(), -999)) ** 2 * IS_REAL).sum(),
    "a mask before a softmax": lambda out, y: (F.softmax(out + tr.where(IS_REAL, 0 * y, -1e9), 0) * y).sum(),
}


@pytest.mark.parametrize("name", WELL)
def test_other_large_numbers_are_well(name):
    rnn = rnn_with_gain(1)
    assert kinds(traced(lambda: WELL[name](rnn(series(6))[0], randn(6, 4, 8)))) == []


@pytest.mark.parametrize(("squash", "low", "high"), [(tr.tanh, -1, 1), (tr.sigmoid, 0, 1), (tr.relu, 0, np.inf)])
@pytest.mark.parametrize("name", LOSSES)
def test_targets_that_the_output_cannot_reach(name, squash, low, high):
    rnn, x, y = rnn_with_gain(1), series(6), 3 * randn(6, 4, 8)
    (finding,) = traced(lambda: LOSSES[name](squash(rnn(x)[0]), y)).diagnose()
    assert (finding.kind, finding.names) == ("out of range", (squash.__name__,))
    assert finding.numbers["least error"] == pytest.approx(((y - y.clamp(low, high)) ** 2).mean().item())
    assert kinds(traced(lambda: LOSSES[name](squash(rnn(x)[0]), y.clamp(low, high)))) == []


def test_a_short_memory_is_no_fault_once_the_outputs_fit():
    rnn, x, noise = rnn_with_gain(0.3), series(30, 32), randn(32, 8)
    states = tr.tensor(rnn_states(rnn, x)[-1])
    near, far = (traced(lambda s=s: F.mse_loss(2 * rnn(x)[0][-1], 2 * states + s * noise)).diagnose() for s in (0.1, 1))
    assert near == [] and [finding.kind for finding in far] == ["vanishing"]
    share = (0.01 * noise**2).mean() / (2 * states + 0.1 * noise).var(0, unbiased=False).mean()
    assert f"{share.item():.1%}" in str(near)

    right = states.argmax(-1)
    for classes, expected in (right, []), (right.flip(0), ["vanishing"]):
        assert kinds(traced(lambda c=classes: F.cross_entropy(300 * rnn(x)[0][-1], c))) == expected


@pytest.mark.parametrize("units", [0, slice(1), slice(2)])
@pytest.mark.parametrize("by_step", [False, True])
def test_the_fit_is_measured_against_each_features_mean_over_all_steps_and_rows(units, by_step):
    rnn, x = rnn_with_gain(0.3), series(6)
    noise = 0.1 * randn(6, 4, 8)[..., units]
    y = 2 * tr.tensor(rnn_states(rnn, x))[..., units] + noise
    loss = LOSSES["step by step" if by_step else "mean squared"]
    share = (noise**2).mean() / y.flatten(0, 1).var(0, unbiased=False).mean()
    assert f"{share.item():.1%}" in str(traced(lambda: loss(2 * rnn(x)[0][..., units], y)).diagnose())


@pytest.mark.parametrize("shape", [(4,), (4, 1)])
def test_one_number_for_each_row_at_its_own_last_step_is_one_feature(shape):
    rnn, head, x, noise = rnn_with_gain(0.3), tr.nn.Linear(8, 1).double(), series(6), 0.01 * randn(*shape)

    def predict():
        return head(rnn(x)[0][[5, 4, 3, 2], [0, 1, 2, 3]]).reshape(shape)

    y = predict().detach() + noise
    share = (noise**2).mean() / y.var(unbiased=False)
    assert f"{share.item():.1%}" in str(traced(lambda: F.mse_loss(predict(), y)).diagnose())


def test_features_are_found_where_time_is_the_last_axis():
    rnn, head, x, noise = rnn_with_gain(0.3), tr.nn.Linear(8, 2).double(), series(6), 0.1 * randn(6, 4, 2)
    y = head(rnn(x)[0]).detach() + noise
    share = (noise**2).mean() / y.flatten(0, 1).var(0, unbiased=False).mean()
    run = traced(lambda: F.mse_loss(head(rnn(x)[0]).permute(1, 2, 0), y.permute(1, 2, 0)))
    assert f"{share.item():.1%}" in str(run.diagnose())
