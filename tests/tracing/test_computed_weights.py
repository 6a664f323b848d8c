"""A loop that makes a weight is work before the steps."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import grads, randn, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 5, 2, 3


def bjorck(w):
    w = 0.3 * w
    for _ in range(4):
        w = w @ (1.5 * tr.eye(SIZE, dtype=tr.float64) - 0.5 * w.T @ w)
    return w


def exponential(w):
    total = term = tr.eye(SIZE, dtype=tr.float64)
    for k in range(1, 5):
        term = term @ (w - w.T) / k
        total = total + term
    return total


def spectral_norm(w):
    v = tr.ones(SIZE, dtype=tr.float64)
    for _ in range(4):
        v = w.T @ (w @ v)
        v = v / (v**2).sum() ** 0.5
    return w / ((w @ v) ** 2).sum() ** 0.5


def loss_of(xs, matrices, other, is_recurrent):
    h, loss = tr.ones(BATCH, SIZE, dtype=tr.float64), 0
    for x, matrix in zip(xs, matrices):
        h = tr.tanh(h @ matrix.T + x @ other if is_recurrent else x @ matrix + h @ other)
        loss = loss + (h**2).sum()
    return loss


@pytest.mark.parametrize("is_recurrent", [True, False])
@pytest.mark.parametrize("make", [bjorck, exponential, spectral_norm])
def test_each_step_has_its_share_of_the_weight_behind_the_matrix(make, is_recurrent):
    w, other, xs = weight(SIZE, SIZE), weight(SIZE, SIZE), randn(T, BATCH, SIZE)
    with tr.trace_steps() as run:
        loss_of(xs, [make(w)] * T, other, is_recurrent).backward()
    copies = [nn.Parameter(w.detach().clone()) for _ in range(T)]
    loss_of(xs, map(make, copies), other, is_recurrent).backward()
    assert [layer.columns for layer in run.snapshot().layers] == [range(T)]
    np.testing.assert_allclose(run.weight_grads(w), grads(copies), atol=1e-12)


@pytest.mark.parametrize("is_context", [True, False])
@pytest.mark.parametrize("is_trained", [True, False])
def test_a_loop_with_no_input_that_drives_another_is_still_a_layer(is_context, is_trained):
    a, b, u = weight(SIZE, SIZE), weight(SIZE, SIZE), weight(SIZE, SIZE) if is_trained else randn(SIZE, SIZE)
    drives, h = [randn(BATCH, SIZE)], randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for _ in range(T):
            drives.append(tr.tanh(drives[-1] @ a))
        for t in range(T):
            h = tr.tanh(h @ b + drives[-1 if is_context else t + 1] @ u)
        h.sum().backward()
    assert len(run.snapshot().layers) == 2


def test_an_encoder_of_single_numbers_makes_no_weight_for_the_attention_that_reads_it():
    u, w, d, keys = weight(SIZE), weight(SIZE, SIZE), weight(SIZE, SIZE), [randn(SIZE)]
    with tr.trace_steps() as run:
        for x in randn(T):
            keys.append(h := tr.tanh(w @ keys[-1] + u * x))
        for _ in range(3):
            h = tr.tanh(d @ h + tr.softmax(tr.stack([key @ h for key in keys]), 0) @ tr.stack(keys))
        h.sum().backward()
    assert [layer.columns for layer in run.snapshot().layers] == [range(T), range(T, T + 3)]


def test_a_penalty_that_takes_a_weight_through_several_plain_matrices_has_no_steps():
    w, other, xs = weight(SIZE, SIZE), weight(SIZE, SIZE), randn(T, BATCH, SIZE)
    with tr.trace_steps() as run:
        moments = w
        for basis in [randn(SIZE, SIZE) for _ in range(3)]:
            moments = (basis @ moments).T
        (loss_of(xs, [w] * T, other, True) + (moments**2).sum()).backward()
    assert run.snapshot().rest == pytest.approx((moments**2).sum().item())
