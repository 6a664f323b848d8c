"""Runs that are chaotic, ops that are wrong only among others, and hints that could fit by chance."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tests.testing.faults import scan
from tinygrad_rnn import nn, testing
from tinygrad_rnn.testing import GradientError, UndecidedWarning, gradcheck


def failure(check, *args, **kwargs):
    with pytest.raises(GradientError) as caught:
        check(*args, **kwargs)
    return caught.value


# Chaos


@pytest.mark.parametrize(
    ("layer", "gain", "steps"), [(nn.RNN, 3, 100), (nn.RNN, 3, 200), (nn.LSTM, 20, 80), (nn.GRU, 12, 100)]
)
def test_an_exploding_layer_is_undecided(layer, gain, steps):
    rnn, x = layer(1, 32, dtype=tr.float64), tr.zeros(steps, 1, 1).double()
    rnn.weight_hh_l0.data = tr.randn(*rnn.weight_hh_l0.shape).double() * gain / 32**0.5
    with pytest.raises(UndecidedWarning, match="exploding RNN"):
        gradcheck(lambda: rnn(x)[1], params=rnn.weight_hh_l0)


def test_a_small_loss_does_not_hide_that_the_states_are_chaotic():
    tr.manual_seed(44)
    xs, rnn = 0.3 * tr.randn(111, 2, 2), nn.RNN(2, 32)
    rnn.weight_hh_l0.data = tr.randn(32, 32) * 2.4 / 32**0.5
    with pytest.raises(UndecidedWarning, match="exploding RNN"):
        gradcheck(lambda xs: 1e-3 * rnn(xs)[0].mean(), [xs], params=rnn)


def chaotic_loop(activation):
    """(function, inputs): 60 steps of an RNN, whose gradient is above 10¹⁰."""
    random = np.random.default_rng(3)
    weight = tr.tensor(random.normal(size=(2, 2)) * 4)

    def run(weight):
        h = tr.ones(2).double()
        for _ in range(60):
            h = activation(h @ weight)
        return h

    return run, [weight]


def sine(name, vjp):
    def function(x):
        return np.sin(x), lambda g: (vjp(g, x),)

    function.__name__ = name
    return tr.op(function)


def test_a_chaotic_loop_passes_op_by_op():
    run, [weight] = chaotic_loop(sine("right", lambda g, x: g * np.cos(x)))
    run(weight.requires_grad_()).sum().backward()
    assert abs(weight.grad.numpy()).max() > 1e10
    assert gradcheck(run, [weight])


@pytest.mark.parametrize("vjp", [lambda g, x: 1.01 * g * np.cos(x), lambda g, x: g.clip(-5, 5) * np.cos(x)])
def test_chaos_hides_no_wrong_op(vjp):
    assert failure(gradcheck, *chaotic_loop(sine("wrong", vjp))).op == "wrong"


def test_chaos_hides_no_cut_in_the_graph():
    run, inputs = chaotic_loop(tr.op(lambda x: (np.sin(x), lambda g: (g * np.cos(x),))))
    assert "left the graph" in str(failure(gradcheck, lambda w: run(w) + w[0, 0].item(), inputs))


def test_a_wrong_op_that_is_chaotic_in_itself():
    inputs = [tr.randn(120, 32) / 10, tr.randn(32, 32) * 3 / 32**0.5]
    with pytest.raises(UndecidedWarning, match="exploding RNN"):
        gradcheck(tr.op(scan), inputs)
    assert failure(gradcheck, lambda xs, w: tr.op(scan)(xs, w, shift=1), inputs).op == "scan"


# State that calls share


def cached_tanh():
    cache = {}

    @tr.op
    def tanh(x):
        cache["y"] = np.tanh(x)
        return cache["y"], lambda g: (g * (1 - cache["y"] ** 2),)

    return tanh


def buffered_tanh():
    buffer = np.zeros(2)

    @tr.op
    def tanh(x):
        y = np.tanh(x, out=buffer)
        return y, lambda g: (g * (1 - y**2),)

    return tanh


@pytest.mark.parametrize("make", [cached_tanh, buffered_tanh])
def test_state_that_the_next_call_overwrites(make):
    tanh, x = make(), tr.tensor([0.5, -1.0])
    assert gradcheck(tanh, [x])
    for function in lambda x: tanh(2 * tanh(x)), lambda x: tanh(x) + tanh(tr.ones(2)):
        error = failure(gradcheck, function, [x])
        assert error.op == "tanh" and "the next call overwrites" in str(error)


def test_shared_state_in_a_cell_is_found_at_two_steps():
    tanh = cached_tanh()
    error = failure(testing.check_cell, lambda x, h: tanh(x + h), 2, tr.zeros(2))
    assert "tanh at step 0" in str(error) and "2 step(s) and a batch of 1" in str(error)


# VJPs that are not linear in g


@tr.op
def clipping(x):
    return 2 * x, lambda g: (2 * g.clip(-5, 5),)


@tr.op
def flushing(x):
    return 2 * x, lambda g: (2 * np.where(abs(g) < 1e-8, 0, g),)


@pytest.mark.parametrize(("op", "scale"), [(clipping, 100), (flushing, 1e-10)])
def test_a_vjp_that_is_not_linear(op, scale):
    error = failure(gradcheck, lambda x: scale * op(x), [tr.ones(2)])
    assert error.op == op.__name__ and "not linear" in str(error)


@pytest.mark.parametrize("op", [clipping, flushing])
def test_check_op_reaches_the_limit_by_itself(op):
    error = failure(testing.check_op, op)
    assert error.op == op.__name__ and "not linear" in str(error)


def test_a_weight_that_is_read_only_through_an_earlier_tensor_does_not_pass_unchecked():
    W, unused = tr.randn(2, 2, requires_grad=True), tr.randn(2, requires_grad=True)
    for earlier in W.T, 2 * W:
        with pytest.raises(ValueError, match="W cannot be checked"):
            gradcheck(lambda x, earlier=earlier: x @ earlier, [tr.randn(2)], params={"W": W})
    assert gradcheck(lambda x: x @ W.T + earlier, [tr.randn(2)], params=[W, unused])


@pytest.mark.parametrize("op", [clipping, flushing, cached_tanh()])
def test_a_fault_that_this_run_does_not_reach_is_not_blamed(op):
    error = failure(gradcheck, lambda x: op(x) + x[0].item(), [tr.ones(2)])
    assert error.op is None and "left the graph" in str(error)


# Hints


@tr.op
def step_with_h_t_for_h_before(x, h, w):
    new = np.tanh(x + h * w)
    return new, lambda g: (g * (1 - new**2), g * (1 - new**2) * w, g * (1 - new**2) * new)


def test_a_case_shrunk_to_zeros_gets_no_hint_by_chance():
    forgetful = partial(tr.op(scan), through_time=False)
    assert "Hint" not in str(failure(gradcheck, forgetful, [tr.zeros(2, 1), tr.ones(1, 1)]))
    # Here dw is truly 0, and so is dh: they look as if they had changed places.
    assert "Hint" not in str(failure(gradcheck, step_with_h_t_for_h_before, [tr.ones(1), tr.zeros(1), tr.zeros(1)]))


def test_a_true_hint_survives_at_zeros():
    @tr.op
    def add(a, b):
        return a + b, lambda g: (g, -g)

    assert "Hint: wrong sign" in str(failure(gradcheck, add, [tr.zeros(1), tr.zeros(1)]))


# Hypothesis


@settings(max_examples=2, suppress_health_check=[])
@given(st.integers(1, 2))
def test_check_cell_runs_inside_a_users_given(size):
    assert testing.check_cell(nn.RNNCell(size, 1), size, max_steps=2, max_examples=1)


def test_check_op_draws_the_same_cases_again():
    def cases():
        seen = []
        testing.check_op(lambda x: seen.append(x.tolist()) or 2 * x, max_examples=5)
        return seen

    assert cases() == cases()
