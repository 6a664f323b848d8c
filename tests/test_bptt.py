"""`unroll`, `detach` and `truncated_bptt`."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.autograd.memory_use import counting_bytes
from tinygrad_rnn import nn

Pair = namedtuple("Pair", "h c")


@dataclass(frozen=True)
class Record:
    h: tr.Tensor
    c: tr.Tensor
    note: str = "kept"


every_nest = pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda h, c: (h, c), tuple),
        (lambda h, c: [h, c], tuple),
        (Pair, lambda state: (state.h, state.c)),
        (Record, lambda state: (state.h, state.c)),
        (lambda h, c: {"h": h, "rest": [None, (3, c)]}, lambda state: (state["h"], state["rest"][1][1])),
    ],
)


def running_sum(x, total):
    return x if total is None else total + x


@pytest.mark.parametrize("form", [tr.tensor, np.array, lambda rows: [tr.tensor(row) for row in rows]])
@pytest.mark.parametrize(
    ("options", "outputs", "last"),
    [
        ({}, [[1, 10], [3, 30], [7, 70]], [7, 70]),
        ({"state": tr.ones(2)}, [[2, 11], [4, 31], [8, 71]], [8, 71]),
        ({"reverse": True}, [[7, 70], [6, 60], [4, 40]], [7, 70]),
        ({"lengths": [3, 2]}, [[1, 10], [3, 30], [7, 0]], [7, 30]),
        ({"lengths": [1, 2], "reverse": True}, [[1, 30], [0, 20], [0, 0]], [1, 30]),
    ],
)
def test_unroll_by_hand(form, options, outputs, last):
    out, state = tr.unroll(running_sum, form([[1.0, 10.0], [2.0, 20.0], [4.0, 40.0]]), **options)
    assert (out.tolist(), state.tolist()) == (outputs, last)


@every_nest
def test_any_nest_is_a_state_and_padding_does_not_leak(pack, unpack):
    cell, layer, x = nn.LSTMCell(2, 3).double(), nn.LSTM(2, 3).double(), np.random.default_rng(0).normal(size=(4, 2, 2))
    layer.load_state_dict({f"{name}_l0": p for name, p in cell.state_dict().items()})
    x[2:, 0] = np.nan
    out, state = tr.unroll(lambda x, state: pack(*cell(x, state and unpack(state))), x, lengths=[2, 4])
    expected, (_, c) = layer(x, lengths=[2, 4])
    (out.sum() + unpack(state)[1].sum() + expected.sum() + c.sum()).backward()
    for found, wanted in [(out, expected), (unpack(state)[1], c[0]), (cell.weight_ih.grad, layer.weight_ih_l0.grad)]:
        assert_allclose(found.detach().numpy(), wanted.detach().numpy(), rtol=1e-12, equal_nan=False)


def test_unroll_stamps_its_steps():
    assert "step 2 of layer 1" in repr(tr.unroll(running_sum, tr.ones(3, requires_grad=True), layer=1)[1])


@pytest.mark.parametrize(
    ("cell", "steps", "options", "error", "advice"),
    [
        (running_sum, 0, {}, ValueError, "0 steps"),
        (running_sum, 4, {"state": tr.zeros(1, 2)}, ValueError, r"\(1, 2\).*\(3, 2\)"),
        (lambda x, h: (x, h), 4, {"state": tr.zeros(3, 2)}, ValueError, "new state alone"),
        (lambda x, h: None, 4, {}, TypeError, "must return"),
        (running_sum, 4, {"lengths": [4, 4]}, ValueError, "lengths"),
        (running_sum, 4, {"lengths": [4, -1, 4]}, ValueError, "lengths"),
        (running_sum, 4, {"lengths": [4, 5, 4]}, ValueError, "lengths"),
    ],
)
def test_unroll_gives_advice(cell, steps, options, error, advice):
    with pytest.raises(error, match=advice):
        tr.unroll(cell, tr.zeros(steps, 3, 2), **options)


@every_nest
def test_detach_cuts_every_tensor_and_keeps_the_form(pack, unpack):
    w = tr.tensor(2.0, requires_grad=True)
    state = pack(w * 2, w * 3)
    cut = tr.detach(state)
    assert type(cut) is type(state) and cut == pack(tr.tensor(4.0), tr.tensor(6.0))
    assert [x.requires_grad for x in (*unpack(cut), *unpack(state))] == [False, False, True, True]


def test_detach_does_not_pass_over_what_it_cannot_open():
    assert tr.detach(None) is None
    with pytest.raises(TypeError, match="tuple, list, dict or dataclass"):
        tr.detach((tr.ones(1), object()))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_chunks_carry_the_value_and_cut_the_gradient(dim):
    w, x = tr.tensor(1.0, requires_grad=True), np.arange(1.0, 6.0).reshape((1, 5) if dim else (5, 1))

    def chunk_loss(a, b, total):
        assert a.tolist() == (-b).tolist()
        total = total + w * a.sum()
        return total, total

    seen = []
    for loss, state in tr.truncated_bptt(chunk_loss, x, -x, window=2, state=tr.tensor(100.0), dim=dim):
        assert not loss.requires_grad and not state.requires_grad
        seen.append((state.item(), w.grad.item()))
        w.grad = None
    assert seen == [(103, 3), (110, 7), (115, 5)]


@pytest.mark.parametrize(
    ("sequences", "window", "advice"),
    [
        ([tr.ones(4), tr.ones(5)], 2, "one length"),
        ([tr.ones(0)], 2, "above 0"),
        ([], 2, "one length"),
        ([tr.ones(4)], 0, "window"),
        ([tr.ones(4, requires_grad=True) * 2], 2, "inside chunk_loss"),
    ],
)
def test_bad_arguments_fail_at_the_call(sequences, window, advice):
    with pytest.raises(ValueError, match=advice):
        tr.truncated_bptt(running_sum, *sequences, window=window)


@pytest.mark.parametrize("by_cell", [False, True])
def test_memory_is_flat_in_the_number_of_chunks(by_cell):
    model = (nn.LSTMCell if by_cell else nn.LSTM)(4, 64)
    optimizer = tr.optim.Adam(model.parameters())

    def chunk_loss(x, state):
        out, state = tr.unroll(model, x, state) if by_cell else model(x, state)
        return (out**2).mean(), state

    def peak(chunks):
        x = tr.randn(4 * chunks, 16, 4)
        with counting_bytes() as used:
            for _ in tr.truncated_bptt(chunk_loss, x, window=4):
                optimizer.step()
                optimizer.zero_grad()
            return used()[1]

    few = peak(4)
    assert peak(60) < 1.1 * few


@pytest.mark.parametrize(("window", "every"), [(1, 1), (3, 1), (4, 2), (4, 3), (5, 2), (4, 4), (20, 3)])
def test_overlapping_windows_keep_the_terms_that_their_definition_names(window, every):
    """h_t = w h_{t−1} + x_t and L_t = h_t, so L_t sends w^(t−k) to x_k, and w^(t+1) to the initial state."""
    steps, w = 10, 0.9
    x, start = tr.randn(1, steps).double().requires_grad_(), tr.ones(1).double().requires_grad_()

    def chunk_loss(x, h):
        hs, h = tr.unroll(lambda x, h: w * h + x, x.T, h)
        return hs.sum(), h

    results = list(tr.truncated_bptt(chunk_loss, x, window=window, every=every, state=2 * start, dim=1))
    t, k = np.ogrid[:steps, :steps]
    first = (t // every + 1) * every - window  # of the window that holds L_t
    np.testing.assert_allclose(x.grad.numpy()[0], np.where((first <= k) & (k <= t), w ** (t - k), 0).sum(0))
    assert start.grad.item() == pytest.approx(2 * (w ** (t + 1))[first <= 0].sum())
    total, last = chunk_loss(x, 2 * start)
    assert len(results) == -(-steps // every)
    assert sum(loss.item() for loss, _ in results) == pytest.approx(total.item())
    assert results[-1][1].item() == pytest.approx(last.item()) and not results[-1][1].requires_grad


def test_an_optimizer_can_step_between_overlapping_windows():
    rnn, x = tr.nn.RNN(1, 1), tr.ones(60, 1, 1)
    optimizer, losses = tr.optim.SGD(rnn.parameters(), lr=0.05), []

    def chunk_loss(x, h):
        out, h = rnn(x, h)
        return ((out - 0.5) ** 2).sum(), h

    for loss, _ in tr.truncated_bptt(chunk_loss, x, window=6, every=2):
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 100


@pytest.mark.parametrize("every", [0, 5])
def test_every_lies_within_the_window(every):
    with pytest.raises(ValueError, match="from 1 to the window, 4"):
        tr.truncated_bptt(None, tr.ones(8), window=4, every=every)
