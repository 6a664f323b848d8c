"""Weights that get no gradient, and windows that drop much of it."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.diagnosis.planted import in_chunks, kinds, only, rnn_with_gain, series, summed, traced
from tinygrad_rnn import nn


def without_gradient(module):
    return {p.name for p in module.parameters() if p.grad is None or not p.grad.numpy().any()}


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_the_reverse_direction_under_the_last_output(layer):
    rnn, x = layer(2, 4, bidirectional=True).double(), series(6)
    (finding,) = traced(lambda: rnn(x)[0][-1].sum()).diagnose()
    assert (finding.kind, finding.cause, finding.layer) == ("no gradient", "first step only", 0)
    assert set(finding.names) == without_gradient(rnn) == {"weight_hh_l0_reverse"}
    assert "tr.cat([h_n[-2], h_n[-1]], -1)" in finding.advice

    def as_advised():
        h_n = rnn(x)[1][0] if layer is nn.LSTM else rnn(x)[1]
        return tr.cat([h_n[-2], h_n[-1]], -1).sum()

    assert kinds(traced(as_advised)) == []


def test_the_reverse_direction_at_each_padded_rows_last_output():
    gru, lengths = nn.GRU(2, 4, bidirectional=True).double(), np.array([6, 2, 4, 3])
    (finding,) = traced(lambda: gru(series(6), lengths=lengths)[0][lengths - 1, np.arange(4)].sum()).diagnose()
    assert (finding.cause, set(finding.names)) == ("first step only", without_gradient(gru))


def test_a_state_that_is_never_passed_on():
    cell, x = nn.GRUCell(2, 4).double(), series(6)
    (finding,) = traced(lambda: sum(cell(x_t).sum() for x_t in x)).diagnose()
    assert (finding.cause, set(finding.names)) == ("state not passed", without_gradient(cell))
    assert kinds(traced(lambda: tr.unroll(cell, x, None)[0].sum())) == []


def test_weights_of_zero_are_not_taken_for_a_first_step():
    rnn = nn.RNN(2, 4, bias=False).double()
    for weight in rnn.parameters():
        nn.init.zeros_(weight)
    finding = only(summed(rnn, series(6)), "no gradient")
    assert (finding.cause, finding.names) == ("zero factor", ("weight_hh_l0",))


def test_the_op_that_stops_the_gradient_is_named():
    rnn, head, x = rnn_with_gain(1), nn.Linear(8, 1).double(), series(5)
    head.bias.data -= 9
    in_cells, outside = traced(lambda: head(rnn(x)[0][-1]).relu().sum()).diagnose()
    assert "is relu. See test_lost_gradient.py" in in_cells.message
    assert "weight of shape (1, 8) and bias of shape (1,), outside" in outside.message
    assert kinds(traced(lambda: head(rnn(x)[0][-1]).sum())) == []


def test_an_encoder_whose_state_is_dropped_is_told_from_a_decoder_with_the_same_names():
    encoder, decoder = rnn_with_gain(1), rnn_with_gain(1)

    def loss(hands_over):
        _, h = encoder(series(5))
        return decoder(series(4), h if hands_over else None)[0].sum()

    (finding,) = traced(lambda: loss(False)).diagnose()
    assert finding.cause == "unused" and "no. 1 of its 2 modules" in finding.message
    assert kinds(traced(lambda: loss(True))) == []


def test_weight_decay_does_not_hide_it():
    gru = nn.GRU(2, 4, bidirectional=True).double()
    run = traced(lambda: gru(series(6))[0][-1].sum() + sum((p**2).sum() for p in gru.parameters()))
    assert only(run, "no gradient").names == ("weight_hh_l0_reverse",)


def test_a_layer_that_the_loss_does_not_read():
    gru, x = nn.GRU(2, 4, num_layers=2).double(), series(6)
    (finding,) = traced(lambda: gru(x)[1][0].sum()).diagnose()
    assert (finding.cause, finding.layer, set(finding.names)) == ("unused", 1, without_gradient(gru))
    assert kinds(traced(lambda: gru(x)[1][-1].sum())) == []


def test_a_detached_encoder_until_it_is_frozen():
    model = nn.Module()
    model.embed, model.encoder, model.decoder = nn.Linear(2, 2).double(), rnn_with_gain(1), rnn_with_gain(1)

    def loss():
        _, h = model.encoder(model.embed(series(5)))
        return model.decoder(series(4), h.detach())[0].sum()

    findings = traced(loss).diagnose()
    assert {(finding.kind, finding.cause) for finding in findings} == {("no gradient", "cut")}
    assert {name for finding in findings for name in finding.names} == without_gradient(model)
    model.embed.requires_grad_(False), model.encoder.requires_grad_(False)
    assert kinds(traced(loss)) == []


def test_a_choice_cuts_the_path_too():
    rnn, embedding = rnn_with_gain(1), nn.Embedding(8, 2).double()
    (finding,) = traced(lambda: embedding(rnn(series(5))[0].argmax(-1)).sum()).diagnose()
    assert (finding.cause, set(finding.names)) == ("cut", without_gradient(rnn))


def test_a_zero_weight_above():
    rnn, head = rnn_with_gain(1), nn.Linear(8, 1).double()
    nn.init.zeros_(head.weight)
    (finding,) = traced(lambda: head(rnn(series(5))[0]).sum()).diagnose()
    assert (finding.cause, set(finding.names)) == ("zero factor", without_gradient(rnn))


def test_an_evaluation_on_the_side_is_left_alone():
    rnn, other = rnn_with_gain(1), rnn_with_gain(1)

    def loss():
        with tr.no_grad():
            other(series(5))
        return rnn(series(5))[0].sum()

    assert kinds(traced(loss)) == []


def test_a_window_that_turns_the_gradient_and_the_window_that_is_advised():
    rnn, x = rnn_with_gain(0.9), series(18, 64)
    targets = x[:-2].repeat(1, 1, 4)  # the input of two steps before

    def gradients_with(window):
        rnn.zero_grad()
        with tr.trace_steps() as run:
            h, outputs = None, []
            for chunk in x[2:].split(window):
                out, h = rnn(chunk, tr.detach(h))
                outputs.append(out)
            (tr.cat(outputs) * targets).sum().backward()
        return run, {p.name: p.grad.numpy().ravel() for p in rnn.parameters()}

    def errors(grads):
        return {name: np.linalg.norm(grads[name] - full[name]) / np.linalg.norm(full[name]) for name in full}

    full, (run, cut) = gradients_with(16)[1], gradients_with(1)
    (finding,) = run.diagnose()
    worst = max(full, key=errors(cut).get)
    assert (finding.kind, finding.numbers["window"], finding.names) == ("truncated", 1, (worst,))
    assert finding.numbers["error"] == pytest.approx(errors(cut)[worst])
    a, b = (np.concatenate(list(grads.values())) for grads in (cut, full))
    assert f" {np.degrees(np.arccos(a @ b / np.sqrt((a @ a) * (b @ b)))):.0f}° " in finding.message
    run, longer = gradients_with(finding.numbers["window needed"])
    assert kinds(run) == [] and errors(longer)[worst] < 0.3


def test_a_window_that_only_shrinks_the_gradient_is_well():
    gru = nn.GRU(2, 6).double()
    gru.bias_hh_l0.data[6:12] += 1.5
    run = in_chunks(gru, series(24), window=3)
    assert run.truncation_errors(gru.bias_ih_l0, [3])[0] > 0.5 and kinds(run) == []


def test_cuts_that_keep_the_only_loss_from_early_steps_until_those_are_a_warm_up():
    rnn, x = rnn_with_gain(0.3), series(15)

    def loss(warming_up):
        with warming_up():
            _, h = rnn(x[:10])
        return rnn(x[10:], h.detach())[0][-1].sum()

    (finding,) = traced(lambda: loss(nullcontext)).diagnose()
    assert (finding.kind, finding.cause, finding.steps) == ("truncated", "steps cut off", range(10))
    assert finding.numbers["error"] < 0.01 and finding.numbers["window needed"] == 15
    assert kinds(traced(lambda: loss(tr.no_grad))) == []


def test_a_chunks_last_state_that_no_loss_reads_is_well():
    rnn = rnn_with_gain(0.3)

    def loss():
        early, h = rnn(series(8))
        return early[:-1].sum() + rnn(series(8), h.detach())[0][:-1].sum()

    assert kinds(traced(loss)) == []


def padded_by_lengths(cell, x, lengths):
    return tr.unroll(cell, x, lengths=lengths)


def padded_by_hand(cell, x, lengths, mix=False):
    is_real, h, states = tr.tensor(np.arange(len(x))[:, None, None] < lengths[:, None]), 0 * x[0, :, [0] * 4], []
    for t in range(len(x)):
        new = cell(x[t], h)
        h = is_real[t] * new + ~is_real[t] * h if mix else tr.where(is_real[t], new, h)
        states.append(h)
    return tr.stack(states) * is_real, h


@pytest.mark.parametrize("unroll", [padded_by_lengths, padded_by_hand, partial(padded_by_hand, mix=True)])
def test_padding_gives_the_same_findings_however_it_is_masked(unroll):
    cell, x, lengths = nn.RNNCell(2, 4).double(), series(6), np.array([6, 2, 5, 3])
    for own in lengths, lengths.clip(max=5):  # in the second, no row sends a gradient
        (finding,) = traced(lambda own=own: unroll(cell, x, own)[0][-1].sum()).diagnose()
        assert (finding.kind, finding.numbers["rows"], finding.steps) == ("padding", sum(own < 6), range(5, 6))
    assert kinds(traced(lambda: unroll(cell, x, lengths)[1].sum())) == []
    assert kinds(traced(lambda: (unroll(cell, x, lengths)[0].sum(0) ** 2).sum())) == []
    assert kinds(traced(lambda: unroll(cell, x, lengths)[1][0].sum())) == []  # only one row has a label
    assert traced(lambda: unroll(cell, series(40, 2), np.array([40, 3]))[1].sum()).gradient_reach()[-1] < 1e-6


def test_a_window_longer_than_the_memory_is_well():
    assert kinds(in_chunks(rnn_with_gain(0.5), series(24), window=8)) == []


def test_a_first_state_that_wants_a_gradient_and_is_detached_is_no_weight():
    h0 = tr.zeros(1, 1, 3).requires_grad_()
    with tr.trace_steps() as run:
        nn.RNN(2, 3)(tr.randn(3, 1, 2), h0.detach())[0].sum().backward()
    assert run.diagnose() == []


def test_a_relu_that_wipes_the_state_is_not_taken_for_a_loss_at_the_first_step():
    u, w = nn.Parameter(tr.ones(2)), nn.Parameter(0.5 * tr.eye(2))

    def loss():
        h = tr.zeros(2)
        for x in tr.tensor([-5.0, -5.0, 1.0]):
            h = tr.relu(u * x + w @ h)
        return h.sum()

    assert only(traced(loss), "no gradient").cause == "zero factor"
