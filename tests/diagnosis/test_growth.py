"""Vanishing, exploding, and the curve behind both."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.diagnosis.planted import (
    at_the_end,
    in_chunks,
    kinds,
    only,
    rnn_with_gain,
    series,
    shares_left,
    summed,
    traced,
)
from tinygrad_rnn import nn


def test_vanishing_names_the_steps_that_no_loss_reaches():
    rnn, x = rnn_with_gain(0.5), series(30)
    run, expected = at_the_end(rnn, x), shares_left(rnn, x)
    (finding,) = run.diagnose()
    reach = int((expected >= 1e-3).sum()) - 1
    assert (finding.kind, finding.layer, finding.steps) == ("vanishing", 0, range((expected < 1e-6).sum()))
    assert finding.numbers == pytest.approx(
        {"reach": reach, "left": expected[-1], "distance": 29, "factor per step": expected[-1] ** (1 / 29)},
        rel=1e-9,
        abs=0,
    )
    assert f"reaches {reach} steps back" in finding.message
    assert_allclose(run.gradient_reach(), expected)


@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM])
def test_the_advised_biases_end_the_vanishing(layer):
    rnn, x = layer(2, 8).double(), series(60)
    assert "add 4 to bias_hh[H : 2 * H]" in only(at_the_end(rnn, x), "vanishing").advice
    rnn.bias_hh_l0.data[8:16] += 4
    if layer is nn.LSTM:
        rnn.bias_hh_l0.data[:8] -= 4
    assert kinds(at_the_end(rnn, x)) == []


def test_lengths_end_the_vanishing_in_padding():
    gru, x = nn.GRU(2, 8).double(), tr.cat([series(5), 0 * series(55)])
    assert "lengths=" in only(traced(lambda: gru(x)[1].sum()), "vanishing").advice
    assert kinds(traced(lambda: gru(x, lengths=[5] * 4)[1].sum())) == []


def test_orthogonal_weights_end_a_plain_rnns_vanishing():
    rnn, x = rnn_with_gain(0.1), series(25)
    assert "orthogonal_" in only(at_the_end(rnn, x), "vanishing").advice
    nn.init.orthogonal_(rnn.weight_hh_l0)
    assert kinds(at_the_end(rnn, x)) == []


def test_exploding_is_measured_and_orthogonal_weights_end_it():
    rnn, x = rnn_with_gain(4, size=32), series(40)
    finding, expected = summed(rnn, x).diagnose()[0], shares_left(rnn, x)
    assert finding.kind == "exploding" and "orthogonal_" in finding.advice
    assert (finding.numbers["growth"], finding.numbers["distance"]) == pytest.approx((max(expected), expected.argmax()))
    nn.init.orthogonal_(rnn.weight_hh_l0)
    assert kinds(summed(rnn, x)) == []


LENGTHS = np.array([30, 2, 9, 17])
LOSSES = {
    "one at every step": lambda rnn, x: rnn(x)[0].sum(),
    "the last output": lambda rnn, x: rnn(x)[0][-1].sum(),
    "a root of a mean": lambda rnn, x: (rnn(x)[0] ** 2).mean().sqrt(),
    "mean pooling": lambda rnn, x: (rnn(x)[0].mean(0) ** 2).sum(),
    "padded rows' last states": lambda rnn, x: rnn(x, lengths=LENGTHS)[1].sum(),
    "padded rows' last outputs": lambda rnn, x: rnn(x)[0][LENGTHS - 1, np.arange(4)].sum(),
    "no loss at the end": lambda rnn, x: rnn(x)[0][24].sum(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_gradient_fades_under_any_loss_but_is_a_finding_only_if_no_other_reaches_the_first_steps(name):
    rnn, x = rnn_with_gain(0.5), series(30)
    run = traced(lambda: LOSSES[name](rnn, x))
    assert 0.3 < run.gradient_reach()[20] ** (1 / 20) < 0.5
    assert kinds(run) == (["vanishing"] if name in ("the last output", "no loss at the end") else [])


def test_a_short_row_with_a_large_loss_is_no_explosion():
    rnn, x, weights = rnn_with_gain(1), series(10), tr.tensor([[1e-9], [1.0], [1.0], [1.0]], dtype=tr.float64)
    assert kinds(traced(lambda: (rnn(x, lengths=[10, 2, 3, 4])[1] * weights).sum())) == []


def test_attention_reaches_every_step():
    rnn, x = rnn_with_gain(0.5), series(30)

    def attended():
        out, h = rnn(x)
        return (F.softmax((out * h).sum(-1, keepdim=True), 0) * out).sum(0).pow(2).sum()

    assert kinds(traced(attended)) == []


def test_a_cut_or_a_reset_is_not_vanishing():
    rnn, x = rnn_with_gain(1), series(23)
    run = in_chunks(rnn, x, window=10)
    assert "vanishing" not in kinds(run)
    assert_allclose(run.gradient_reach(), shares_left(rnn, x[:20])[:10])  # of the last whole window

    def with_a_reset():
        _, h = rnn(x[:10])
        return rnn(x[10:15], h * 0)[0].sum()

    assert kinds(traced(with_a_reset)) == []


def test_each_direction_has_its_own_finding():
    gru = nn.GRU(2, 4, num_layers=2, bidirectional=True).double()
    findings = traced(lambda: gru(series(50, 1))[1][-2:].sum()).diagnose()
    assert [finding.message.split(", the")[0] for finding in findings if finding.layer] == [
        "In layer 1 (forward)",
        "In layer 1 (reverse)",
    ]
    run = summed(gru, series(6, 1))
    assert_allclose(
        run.gradient_reach(of=gru.weight_hh_l1_reverse) * run.state_grad_norms(of=gru.weight_hh_l1_reverse)[0],
        run.state_grad_norms(of=gru.weight_hh_l1_reverse, loss=0),
    )
    with pytest.raises(ValueError, match="of="):
        run.gradient_reach()


def test_a_lower_reverse_layer_is_reached_through_the_forward_one_above():
    gru = nn.GRU(2, 4, num_layers=2, bidirectional=True).double()
    reach = traced(lambda: gru(series(6))[0][-1].sum()).gradient_reach(of=gru.weight_hh_l0_reverse)
    assert len(reach) == 6 and (reach > 0).all()


def test_the_reach_of_a_stacked_lstm_is_pytorchs(torch):
    lstm, x = nn.LSTM(2, 3, num_layers=2).double(), series(7)
    cells = [torch.nn.LSTMCell(size, 3).double() for size in (2, 3)]
    for n, cell in enumerate(cells):
        cell.load_state_dict({k[:-3]: torch.tensor(w.numpy()) for k, w in lstm.state_dict().items() if k[-1] == str(n)})
    states, kept = [(torch.zeros(4, 3).double(),) * 2] * 2, [[], []]
    for below in torch.tensor(x.numpy()):
        for n, cell in enumerate(cells):
            states[n] = cell(below, states[n])
            kept[n].append(states[n])
            below = states[n][0]
    run = summed(lstm, x)
    for n in 0, 1:
        grads = [torch.autograd.grad(((below - 1) ** 2).sum(), state, retain_graph=True) for state in kept[n][::-1]]
        norms = np.array([torch.stack(pair).norm().item() for pair in grads])
        assert_allclose(run.gradient_reach(n), norms / norms[0])


def test_an_encoder_is_named_apart_from_its_decoder():
    model = nn.Module()
    model.encoder, model.decoder = rnn_with_gain(0.5), rnn_with_gain(1)
    run = traced(lambda: model.decoder(series(4), model.encoder(series(30))[1])[0].sum())
    (finding,) = run.diagnose()
    assert "encoder." in finding.message and "enters at step 29" in finding.message


def test_what_is_kept_holds_nothing_of_the_run():
    run = at_the_end(rnn_with_gain(0.5), series(30))
    kept, a_state = (
        (run.gradient_reach(), run.diagnose()),
        weakref.ref(run.snapshot().cells["cell_0_3"].states["h"].base),
    )
    del run
    gc.collect()
    assert a_state() is None and kept[0].base is None
