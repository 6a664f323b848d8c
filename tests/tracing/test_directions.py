"""Runs that go backward, stop early or have one step, against a tanh RNN worked by hand in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tinygrad_rnn import nn

STEPS, BATCH, SIZE = 4, 2, 3


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def states_by_hand(drive, w, order):
    """h_t = tanh(drive_t + W h_before), from zeros, visiting the steps in this order."""
    states, h = np.zeros_like(drive), np.zeros_like(drive[0])
    for t in order:
        h = states[t] = np.tanh(drive[t] + h @ w.T)
    return states


def jacobians_by_hand(states, w, order):
    """∂h_last/∂h_t for one row: a factor diag(1 − h²) W for each step that comes after t."""
    jacobians, product = np.zeros((len(states), SIZE, SIZE)), np.eye(SIZE)
    for t in reversed(order):
        jacobians[t] = product
        product = product @ np.diag(1 - states[t] ** 2) @ w
    return jacobians


def gradients_by_hand(states, w, order, from_loss):
    """∂L/∂h_t and dW_t, given what the loss itself sends to each h_t."""
    dh, dw, from_next = np.zeros_like(states), np.zeros((len(states), SIZE, SIZE)), 0
    for position, t in reversed(list(enumerate(order))):
        dh[t] = from_loss[t] + from_next
        da = dh[t] * (1 - states[t] ** 2)
        if position > 0:
            dw[t] = da.T @ states[order[position - 1]]
        from_next = da @ w
    return dh, dw


def direction(rnn, x, reverse):
    """One direction's W_hh, what drives it, and the order of its steps."""
    suffix = "_l0_reverse" if reverse else "_l0"
    drive = x @ getattr(rnn, "weight_ih" + suffix).detach().numpy().T
    order = range(len(x))
    return getattr(rnn, "weight_hh" + suffix), drive, order[::-1] if reverse else order


@pytest.fixture
def rnn():
    return nn.RNN(SIZE, SIZE, bias=False, bidirectional=True).double()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [STEPS, 1])
def test_jacobians_and_their_bound_count_from_the_step_computed_last(rnn, steps, reverse):
    x = normal(steps, BATCH, SIZE)
    with tr.trace_steps() as run:
        rnn(tr.tensor(x))
    weight, drive, order = direction(rnn, x, reverse)
    w = weight.detach().numpy()
    states = states_by_hand(drive, w, order)
    for row in range(BATCH):
        expected = jacobians_by_hand(states[:, row], w, order)
        assert_allclose(run.jacobians(of=weight, row=row), expected, atol=1e-12)
        assert_allclose(run.singular_values(of=weight, row=row), np.linalg.svd(expected)[1], atol=1e-12)
    largest = np.linalg.svd(w)[1][0]
    assert_allclose(run.singular_value_bound(weight), [largest ** abs(order[-1] - t) for t in range(steps)])


@pytest.mark.parametrize("reverse", [False, True])
def test_padding_holds_the_state_and_gets_no_gradient(rnn, reverse):
    x, lengths = normal(STEPS, BATCH, SIZE), [2, STEPS]
    with tr.trace_steps() as run:
        rnn(tr.tensor(x), lengths=lengths)[0].sum().backward()
    for row, length in enumerate(lengths):
        weight, drive, order = direction(rnn, x[:length, [row]], reverse)
        w = weight.detach().numpy()
        states = states_by_hand(drive, w, order)
        dh, _ = gradients_by_hand(states, w, order, np.ones_like(states))
        padding = [(0, STEPS - length), (0, 0), (0, 0)]
        held = np.pad(states, padding, "constant" if reverse else "edge")  # going backward, it has not yet begun
        assert_allclose(run.states(of=weight)[:, [row]], held, atol=1e-12)
        assert_allclose(run.state_grads(of=weight)[:, [row]], np.pad(dh, padding), atol=1e-12)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [0]], ids=["forward", "reverse", "one step"])
def test_a_hand_written_loop_is_read_in_the_order_it_ran(order):
    drive, from_loss = normal(2, len(order), BATCH, SIZE)
    w = normal(SIZE, SIZE, seed=1) / 2
    weight, h, loss = nn.Parameter(tr.tensor(w)), tr.zeros(BATCH, SIZE, dtype=tr.float64), 0
    with tr.trace_steps() as run:
        for t in order:
            with tr.step(t):
                h = (tr.tensor(drive[t]) + h @ weight.T).tanh()
                loss = loss + (h * tr.tensor(from_loss[t])).sum()
        loss.backward()
    states = states_by_hand(drive, w, order)
    dh, dw = gradients_by_hand(states, w, order, from_loss)
    assert_allclose(run.states(), states)
    assert_allclose(run.state_grads(), dh)
    assert_allclose(run.weight_grads(weight), dw)
    assert_allclose(run.losses(), (states * from_loss).sum((1, 2)))
    assert_allclose(run.jacobians(), jacobians_by_hand(states[:, 0], w, order))
    largest = np.linalg.svd(w)[1][0]
    assert_allclose(run.singular_value_bound(weight), [largest ** abs(order[-1] - t) for t in sorted(order)])


def test_the_part_named_h_is_the_output_though_another_is_computed_after_it():
    x, w = normal(STEPS, BATCH, SIZE), normal(SIZE, SIZE, seed=1)
    weight = nn.Parameter(tr.tensor(w))
    h, memory = (tr.zeros(BATCH, SIZE, dtype=tr.float64) for _ in range(2))
    with tr.trace_steps() as run:
        for t in range(STEPS):
            with tr.step(t):
                h = (tr.tensor(x[t]) + h @ weight + memory).tanh().named("h")
                memory = (0.5 * memory + h).named("memory")
    h = memory = np.zeros((BATCH, SIZE))
    for t in range(STEPS):
        h = np.tanh(x[t] + h @ w + memory)
        memory = 0.5 * memory + h
        assert_allclose(run.states()[t], h)
        assert_allclose(run.states(state="memory")[t], memory)


def test_in_a_single_step_the_value_named_h_is_the_state_and_not_the_tanh():
    x, w = normal(BATCH, SIZE), normal(SIZE, SIZE, seed=1)
    weight = nn.Parameter(tr.tensor(w))
    with tr.trace_steps() as run, tr.step(0):
        h = (0.5 * (tr.tensor(x) @ weight).tanh()).named("h")
        (h**2).sum().backward()
    expected = 0.5 * np.tanh(x @ w)
    assert_allclose(run.states(), [expected])
    assert_allclose(run.state_grads(), [2 * expected])
