"""What a first lecture on recurrent networks claims, worked through the library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.nn.recurrent_cases import build, every_kind, every_path
from tinygrad_rnn import nn
from tinygrad_rnn.nn import functional as F


def draw(*shapes):
    return [tr.randn(shape, dtype=tr.float64, requires_grad=True) for shape in shapes]


def assert_equal(tensor, expected):
    expected = expected.detach().numpy() if isinstance(expected, tr.Tensor) else expected
    assert_allclose(tensor.detach().numpy(), expected, rtol=0, atol=1e-12, equal_nan=False, strict=True)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


@every_path
def test_a_hand_set_relu_rnn_finds_two_ones_in_a_row(path):
    rnn = nn.RNN(1, 3, nonlinearity="relu", bias=False)
    rnn.load_state_dict({"weight_ih_l0": [[1], [0], [0]], "weight_hh_l0": [[0, 0, 0], [1, 0, 0], [0, 0, 1]]})
    with path():
        states, _ = rnn(tr.tensor([0.0, 1, 0, 1, 1, 1])[:, None], tr.tensor([[0.0, 0, 1]]))
    assert states.tolist() == [[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 1]]
    assert (states @ tr.tensor([1.0, 1, -1])).relu().tolist() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "loss",
    [
        lambda scores, y: F.cross_entropy(scores, y.argmax(1), reduction="sum"),
        lambda scores, y: F.cross_entropy(scores, y, reduction="sum"),
        lambda scores, y: -(y * (scores.exp() / scores.exp().sum(1, keepdim=True)).log()).sum(),
    ],
)
def test_the_softmax_loss_gradient_is_p_minus_y(loss):
    (scores,), y = draw((3, 4)), np.eye(4)[[2, 0, 2]]
    loss(scores, y).backward()
    assert_equal(scores.grad, softmax(scores.detach().numpy()) - y)


def bptt_in_numpy(x, h0, w_xh, w_hh, w_hy, targets):
    h = [h0]
    for x_t in x:
        h.append(np.tanh(w_xh @ x_t + w_hh @ h[-1]))
    dx, dh, dw_xh, dw_hh, dw_hy = map(np.zeros_like, (x, h0, w_xh, w_hh, w_hy))
    for t in reversed(range(len(x))):
        dy = softmax(w_hy @ h[t + 1]) - np.eye(len(w_hy))[targets[t]]
        da = (1 - h[t + 1] ** 2) * (w_hy.T @ dy + dh)
        dw_hy += np.outer(dy, h[t + 1])
        dw_xh += np.outer(da, x[t])
        dw_hh += np.outer(da, h[t])
        dx[t], dh = w_xh.T @ da, w_hh.T @ da
    return dx, dh, dw_xh, dw_hh, dw_hy


@pytest.mark.parametrize("fused", [False, True])
def test_bptt_written_out_in_numpy(fused):
    rnn, targets = nn.RNN(3, 4, bias=False).double(), [1, 0, 4, 4, 2, 3]
    (x, h0, w_hy), (w_xh, w_hh) = draw((6, 3), (4,), (5, 4)), rnn.parameters()
    states = rnn(x, h0[None])[0] if fused else tr.unroll(lambda x, h: tr.tanh(w_xh @ x + w_hh @ h), x, h0)[0]
    F.cross_entropy(states @ w_hy.T, targets, reduction="sum").backward()
    leaves = x, h0, w_xh, w_hh, w_hy
    for leaf, expected in zip(leaves, bptt_in_numpy(*[p.detach().numpy() for p in leaves], targets), strict=True):
        assert_equal(leaf.grad, expected)


def test_one_matrix_on_the_joined_vector_is_the_two_matrix_form():
    x, h0, w_hh, w_xh = draw((5, 3), (4,), (4, 4), (4, 3))
    w = tr.cat([w_hh, w_xh], 1).detach().requires_grad_()
    two = tr.unroll(lambda x, h: tr.tanh(w_hh @ h + w_xh @ x), x, h0)[0]
    one = tr.unroll(lambda x, h: tr.tanh(w @ tr.cat([h, x])), x, h0)[0]
    (one.sum() + two.sum()).backward()
    assert_equal(one, two)
    assert_equal(w.grad, tr.cat([w_hh.grad, w_xh.grad], 1))


def test_one_hot_times_the_table_is_the_lookup():
    embedding, ids, upstream = nn.Embedding(5, 3).double(), tr.tensor([[1, 4], [1, 0]]), tr.randn(2, 2, 3)
    table = embedding.weight.detach().requires_grad_()
    looked_up, multiplied = embedding(ids), F.one_hot(ids, 5).double() @ table
    looked_up.backward(upstream)
    multiplied.backward(upstream)
    assert_equal(looked_up, multiplied)
    assert_equal(embedding.weight.grad, table.grad)


@every_kind
@pytest.mark.parametrize("window", [6, 100, 3])
def test_only_a_window_as_long_as_the_sequence_is_full_bptt(kind, window):
    layer, (x,) = build(kind, 2, 8, 2).double(), draw((6, 2, 2))

    def chunk_loss(x, state):
        out, state = layer(x, state)
        return (out**2).sum(), state

    def take_gradients():
        found = tr.cat([p.grad.flatten() for p in layer.parameters()])
        layer.zero_grad()
        return found

    whole = chunk_loss(x, None)[0]
    whole.backward()
    full = take_gradients()
    assert_equal(sum(loss for loss, _ in tr.truncated_bptt(chunk_loss, x, window=window)), whole)
    gap = (take_gradients() - full).abs().amax().item()
    assert gap < 1e-12 if window >= len(x) else gap > 1e-3


@every_kind
@every_path
@pytest.mark.parametrize("cut", [True, False])
def test_no_gradient_crosses_a_cut(kind, path, cut):
    layer, (x,) = build(kind, 2, 8, 2).double(), draw((6, 2, 2))
    with path():
        state = layer(x[:3])[1]
        layer(x[3:], tr.detach(state) if cut else state)[0].sum().backward()
    assert (x.grad != 0).flatten(1).any(1).tolist() == [not cut] * 3 + [True] * 3
