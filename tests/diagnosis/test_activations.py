"""Saturated and dead units, in built-in cells and in users' own."""

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.diagnosis.planted import kinds, lstm_slopes, only, rnn_states, rnn_with_gain, series, summed, traced
from tests.tracing.runs import randn
from tinygrad_rnn import nn


def test_unscaled_inputs_come_first_and_standardising_them_ends_it():
    lstm, x = nn.LSTM(2, 8).double(), 400 + 90 * series(12)
    finding = summed(lstm, x).diagnose()[0]
    assert (finding.kind, finding.cause, finding.layer, finding.steps) == ("saturated", "input scale", 0, range(12))
    assert {"input gate i", "forget gate f", "candidate g", "output gate o"} <= set(finding.names)
    slopes, data = lstm_slopes(lstm, x), x.numpy()
    assert finding.numbers == pytest.approx(
        {name: (slopes[name] < 0.01).mean() for name in finding.names}
        | {"share": np.mean([slopes[name] < 0.01 for name in finding.names])}
        | {"input mean": data.mean(), "input std": data.std(), "input max": abs(data).max()}
    )
    assert "Standardise" in finding.advice
    assert kinds(summed(lstm, (x - data.mean()) / data.std())) == []


def test_one_stuck_gate_is_named_and_a_smaller_bias_frees_it():
    lstm, x = nn.LSTM(2, 8).double(), series(10)
    lstm.bias_ih_l0.data[24:] = -12
    finding = only(summed(lstm, x), "saturated")
    assert (finding.names, finding.cause, finding.numbers["output gate o"]) == (("output gate o",), "bias", 1)
    lstm.bias_ih_l0.data[24:] = 0
    lstm.bias_ih_l0.data[8:16] = 5  # a forget gate that is held open on purpose
    assert kinds(summed(lstm, x)) == []


@pytest.mark.parametrize(("name", "cause"), [("weight_ih_l0", "input weights"), ("weight_hh_l0", "state")])
def test_large_weights_are_told_from_large_inputs(name, cause):
    rnn, x = rnn_with_gain(1), series(12)
    getattr(rnn, name).data *= 100
    finding = only(summed(rnn, x), "saturated")
    assert finding.cause == cause
    assert finding.numbers["h"] == pytest.approx((1 - rnn_states(rnn, x) ** 2 < 0.01).mean())
    getattr(rnn, name).data /= 100
    assert kinds(summed(rnn, x)) == []


def test_the_steps_are_those_that_saturate():
    x = series(12)
    x[5:] *= 1000
    assert only(summed(rnn_with_gain(1), x), "saturated").steps == range(5, 12)


def test_padding_is_left_out():
    rnn, x = rnn_with_gain(1), 1e6 * series(20)
    assert only(summed(rnn, x, lengths=[20, 1, 1, 1]), "saturated").numbers["share"] == 1


@tr.op
def my_tanh(x):
    return np.tanh(x), lambda g: (g / np.cosh(x) ** 2,)


@tr.op
def my_relu(x):
    return np.where(x > 0, x, 0), lambda g: (np.where(x > 0, g, 0),)


@tr.op
def centred(x):
    return x - x.mean(-1, keepdims=True), lambda g: (g - g.mean(-1, keepdims=True),)


def by_hand(activation, x, bias, columns=False):
    """Eight units. With `columns` it is written as in textbooks, with the batch along axis 1."""
    u, w = nn.Parameter(0.3 * randn(8, 2)), nn.Parameter(rnn_with_gain(0.9).weight_hh_l0)

    def loss():
        h, total = tr.zeros((8, x.shape[1]) if columns else (x.shape[1], 8), dtype=tr.float64), 0
        for t, x_t in enumerate(x):
            with tr.step(t):
                h = activation(u @ x_t.T + w @ h + bias[:, None] if columns else x_t @ u.T + h @ w.T + bias)
            total = total + ((h - 1) ** 2).sum()
        return total

    return traced(loss)


@pytest.mark.parametrize("activation", [tr.tanh, tr.sigmoid, my_tanh, lambda a: a.clamp(-1, 1)])
@pytest.mark.parametrize("columns", [False, True])
def test_a_users_cell_saturates(activation, columns):
    assert only(by_hand(activation, 300 * series(6), np.zeros(8), columns), "saturated").cause == "input scale"
    assert kinds(by_hand(activation, series(6), np.zeros(8), columns)) == []


@pytest.mark.parametrize("activation", [tr.relu, my_relu, lambda a: a.clamp(min=0), lambda a: tr.maximum(a, 0)])
@pytest.mark.parametrize("columns", [False, True])
def test_a_users_cell_dies(activation, columns):
    (finding,) = by_hand(activation, series(6), np.repeat([-9.0, 1.0], [5, 3]), columns).diagnose()
    assert (finding.kind, finding.numbers["dead"], finding.numbers["units"]) == ("dead", 5, 8)


def test_an_op_that_mixes_its_elements_is_no_activation():
    assert kinds(by_hand(centred, 300 * series(6), np.zeros(8))) == []


def test_dead_relus_are_counted_and_zero_biases_revive_them():
    rnn, x = rnn_with_gain(1, size=10, nonlinearity="relu"), series(10)
    rnn.bias_ih_l0.data[:7] = -5
    finding = summed(rnn, x).diagnose()[0]
    dead = (rnn_states(rnn, x) == 0).all((0, 1)).sum()
    assert (finding.kind, finding.numbers["dead"], finding.layer, finding.steps) == ("dead", dead, 0, range(10))
    nn.init.zeros_(rnn.bias_ih_l0)
    assert kinds(summed(rnn, x)) == []


def test_a_few_samples_prove_little():
    assert kinds(by_hand(tr.relu, series(3, 1), np.repeat([-9.0, 2.0], [5, 3]))) == []
    assert kinds(by_hand(tr.relu, series(3, 1), np.full(8, -9.0))) == ["dead", "no gradient"]


def test_layers_before_and_after_the_cells_count():
    rnn, first, last = rnn_with_gain(1), nn.Linear(2, 2).double(), nn.Linear(8, 8).double()
    last.bias.data -= 9
    run = traced(lambda: last(last(rnn(first(500 * series(6)).tanh())[0]).relu()).sum())
    saturated, dead, *_ = run.diagnose()
    assert (saturated.kind, saturated.cause, saturated.layer) == ("saturated", "input scale", None)
    assert (dead.kind, dead.layer) == ("dead", None)
    assert "Before the recurrent cells" in saturated.message and "after the recurrent cells" in dead.message


def test_a_confident_output_and_a_satisfied_hinge_are_well():
    rnn = rnn_with_gain(1)

    def loss():
        out, _ = rnn(series(8))
        return F.mse_loss((out + 9).sigmoid(), tr.ones_like(out)) + (out - 2).relu().sum()

    assert kinds(traced(loss)) == []


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_equal_units_unless_the_layer_above_tells_them_apart(layer):
    rnn, head, x = layer(2, 8).double(), nn.Linear(8, 1).double(), series(4)
    for weight in rnn.parameters():
        nn.init.constant_(weight, 0.1)
    assert kinds(traced(lambda: head(rnn(x)[0]).sum())) == []
    nn.init.constant_(head.weight, 0.1)
    (finding,) = traced(lambda: head(rnn(x)[0]).sum()).diagnose()
    assert (finding.kind, finding.layer, finding.numbers) == ("equal units", 0, {"units": 8})


def test_small_inputs_unless_their_weights_make_up_for_it():
    rnn, x = rnn_with_gain(1), 1e-5 * series(6)
    (finding,) = summed(rnn, x).diagnose()
    assert (finding.kind, finding.numbers["range"]) == ("small inputs", np.ptp(x.numpy(), (0, 1)).max())
    assert kinds(summed(rnn, x + 1, lengths=[6, 2, 3, 6])) == ["small inputs"]
    assert kinds(summed(rnn, 0 * x + 1)) == []
    rnn.weight_ih_l0.data *= 1e5
    assert kinds(summed(rnn, x)) == []


def test_a_large_series_of_single_numbers_is_named_as_the_cause():
    u, w, xs = nn.Parameter(randn(8)), nn.Parameter(0.1 * randn(8, 8)), 400 + 90 * randn(6)

    def loss():
        h = tr.zeros(8, dtype=tr.float64)
        for x in xs:
            h = tr.tanh(u * x + w @ h)
        return h.sum()

    finding = only(traced(loss), "saturated")
    assert (finding.cause, finding.numbers["input mean"]) == ("input scale", pytest.approx(xs.mean().item()))


@pytest.mark.parametrize("in_columns", [False, True])
def test_dead_units_of_a_head_are_counted_whichever_way_it_holds_the_batch(in_columns):
    w, a, b = (nn.Parameter(0.5 * randn(*shape)) for shape in [(2, 2), (8, 2), (1, 8)])
    bias = tr.tensor([[-20.0] * 7 + [2.0]]).double()

    def loss():
        h = randn(2, 40)
        for x in randn(4, 2, 40):
            h = tr.tanh(w @ h + x)
        return (b @ tr.relu(a @ h + bias.T) if in_columns else tr.relu(h.T @ a.T + bias) @ b.T).sum()

    finding = only(traced(loss), "dead")
    assert (finding.numbers["dead"], finding.numbers["units"]) == (7, 8)


def test_a_batch_as_large_as_the_heads_width_is_not_taken_for_its_units():
    rnn, wide, narrow = rnn_with_gain(1), nn.Linear(8, 16).double(), nn.Linear(8, 1).double()
    wide.bias.data[:8] = tr.tensor([-20.0] * 7 + [3.0])
    run = traced(lambda: narrow(tr.relu(wide(rnn(series(6, 16))[0])[..., :8])).sum())
    assert (only(run, "dead").numbers["dead"], only(run, "dead").numbers["units"]) == (7, 8)
