"""The grid's links are those that the run made, whatever its form."""

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import along, classify, column, links, randn, upward
from tinygrad_rnn import nn

T = range(4)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("options", [{}, {"lengths": [4, 2]}])
def test_stacked_layers_with_one_loss_on_the_stacked_outputs(kind, options):
    run, *_ = classify(kind(3, 4, num_layers=2, dropout=0.5).double(), **options)
    assert links(run) == along(0, T) | along(1, T) | upward(0, 1, T) | upward(1, "out", T)


def test_an_lstm_has_two_lanes_and_sends_only_h_up():
    run, *_ = classify(nn.LSTM(3, 4).double())
    assert sorted((link.kind == "state", link.state_name) for link in run.snapshot().links) == (
        [(False, "h")] * 4 + [(True, "c")] * 3 + [(True, "h")] * 3
    )


def test_both_directions():
    run, *_ = classify(nn.GRU(3, 4, num_layers=2, bidirectional=True).double())
    expected = along(0, T) | along(1, T[::-1]) | along(2, T) | along(3, T[::-1])
    for source, target in [(0, 2), (0, 3), (1, 2), (1, 3), (2, "out"), (3, "out")]:
        expected |= upward(source, target, T)
    assert links(run) == expected


def test_separate_modules_stack_by_their_edges_even_through_a_users_op():
    @tr.op
    def double(x):
        return 2 * x, lambda g: (2 * g,)

    lower, upper = nn.RNN(3, 4, batch_first=True), nn.GRUCell(4, 2)
    with tr.trace_steps() as run:
        out, _ = tr.unroll(upper, double(lower(tr.randn(2, 4, 3))[0]).transpose(0, 1))
    assert links(run) == along(0, T) | along(1, T) | upward(0, 1, T) | upward(1, "out", T)
    np.testing.assert_array_equal(run.states(1), out.detach())


def test_a_decoder_comes_after_its_encoder():
    encoder, decoder = nn.LSTM(3, 4, num_layers=2), nn.LSTM(2, 4, num_layers=2)
    with tr.trace_steps() as run:
        out, _ = decoder(tr.randn(2, 2), encoder(tr.randn(3, 3))[1])
        (out**2).sum().backward()
    assert links(run) == along(0, range(5)) | along(1, range(5)) | upward(0, 1, range(5)) | upward(1, "out", [3, 4])
    assert len(run.states(1)) == 5
    np.testing.assert_array_equal(run.states(1, of=decoder)[:, 0], out.detach())
    assert len(run.weight_grads(encoder.weight_hh_l0)) == 3


def test_a_decoder_that_takes_a_summary_as_its_input_comes_after_too():
    encoder, decoder = nn.GRUCell(3, 4), nn.GRUCell(4, 2)
    with tr.trace_steps() as run:
        summary = tr.unroll(encoder, tr.randn(2, 3))[1]
        tr.unroll(decoder, [summary] * 2)[0].sum().backward()
    assert links(run) == along(0, T) | {((0, 1), (0, 3))} | upward(0, "out", [2, 3])


@pytest.mark.parametrize("marked", [False, True])
def test_greedy_outputs_fed_back_one_call_at_a_time(marked):
    embed, lstm, head = nn.Embedding(5, 3), nn.LSTM(3, 4, num_layers=2), nn.Linear(4, 5)
    token, state = tr.tensor([0]), None
    with tr.trace_steps() as run, tr.no_grad():
        for t in T:
            with tr.step(t) if marked else tr.no_grad():
                out, state = lstm(embed(token), state)
                token = head(out).argmax(-1)
    fed_back = {((1, t), (0, t + 1)) for t in range(3)}
    assert links(run) == along(0, T) | along(1, T) | upward(0, 1, T) | upward(1, "out", T) | fed_back
    assert sum(link.passage == "choice" for link in run.snapshot().links) == 3


@pytest.mark.parametrize(
    ("pool", "read"),
    [(lambda out, h: out[-1], [3]), (lambda out, h: h[-1], [3]), (lambda out, h: out[1], [1]),
     (lambda out, h: out.mean(0), T), (lambda out, h: out.amax(0), T)],
)  # fmt: skip
@pytest.mark.parametrize("backward", [True, False])
def test_many_to_one(pool, read, backward):
    rnn, head = nn.RNN(3, 1, num_layers=2), nn.Linear(1, 5)
    with tr.trace_steps() as run:
        loss = F.cross_entropy(head(pool(*rnn(tr.randn(4, 3)))), 1)
        if backward:
            loss.backward()
    pooled = {((1, t), ("out", max(read))) for t in read}
    assert links(run) == along(0, T) | along(1, T) | upward(0, 1, T) | pooled


def test_chunks_go_on_in_time_and_only_their_borders_are_cut():
    run, *_ = classify(nn.LSTM(3, 4, num_layers=2).double(), steps=5, window=2)
    steps = range(5)
    assert links(run) == along(0, steps) | along(1, steps) | upward(0, 1, steps) | upward(1, "out", steps)
    cuts = [column(link.target) for link in run.snapshot().links if link.passage == "cut"]
    assert sorted(cuts) == [2] * 4 + [4] * 4


def test_half_a_detach_shows_as_half():
    cell = nn.LSTMCell(3, 4)
    with tr.trace_steps() as run:
        h, c = tr.unroll(cell, tr.randn(2, 3))[1]
        tr.unroll(cell, tr.randn(2, 3), (h.detach(), c))
    assert [link.state_name for link in run.snapshot().links if link.passage == "cut"] == ["h"]


def test_a_cell_that_ignores_its_state_has_no_link_through_time():
    w = randn(3, 3, requires_grad=True)
    with tr.trace_steps() as run:
        tr.unroll(lambda x, h: (x @ w).tanh(), randn(4, 3))
    assert links(run) == upward(0, "out", T)


def test_nan_in_the_run_adds_no_link():
    rnn, head = nn.RNN(3, 4), nn.Linear(4, 5)
    x = np.ones((4, 3), np.float32)
    x[2] = np.nan
    with tr.trace_steps() as run:
        F.cross_entropy(head(rnn(x)[0]), [0, 1, 2, 3]).backward()
    assert links(run) == along(0, T) | upward(0, "out", T)
    assert np.isnan(run.losses()).tolist() == [False, False, True, True]


@pytest.mark.parametrize("kind", [nn.MambaCell, nn.RWKVCell])
def test_state_space_cells_carry_all_but_their_output(kind):
    with tr.trace_steps() as run:
        out, state = tr.unroll(kind(3), tr.randn(4, 2, 3))
    assert links(run) == along(0, T) | upward(0, "out", T)
    assert {link.state_name for link in run.snapshot().links if link.kind == "state"} == set(state._fields) - {"y"}
    np.testing.assert_array_equal(run.states(), out.detach())
