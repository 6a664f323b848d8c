"""What gradcheck checks, what it lets pass, and what it leaves alone."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn
from tinygrad_rnn.nn import functional as F
from tinygrad_rnn.testing import GradientError, UndecidedWarning, gradcheck


@tr.op
def off(x, by=1.01):
    """The identity, with a wrong VJP."""
    return x, lambda g: (by * g,)


@tr.op
def sine(x):
    return np.sin(x), lambda g: (g * np.cos(x),)


@tr.op
def median(x):
    middle = np.arange(len(x)) == x.argsort()[len(x) // 2]
    return x[middle], lambda g: (g * middle,)


def blamed(*args, **kwargs):
    with pytest.raises(GradientError) as caught:
        gradcheck(*args, **kwargs)
    return caught.value.op


# Right code passes


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: x**2, [100.0]),
        (lambda x: x**3, [0.0]),
        (lambda x: x * x.abs(), [0.0]),
        (tr.relu, [0.0, 1e-12, -1e-12, 1]),
        (tr.abs, [0.0]),
        (tr.amax, [2.0, 2, 2]),
        (median, [2.0] * 3),
        (median, [2.0] * 21),
        (tr.sigmoid, [-200.0, 200]),
        (tr.tanh, [12.0, -30]),
        (tr.log, [1e-30, 1e30]),
        (sine, [1e6]),
        (lambda x: (1e4 * x).tanh(), [1e-4]),
        (lambda x: (x + 1e6) - 1e6, [1e-3]),
        (lambda x: F.log_softmax(x, 0), [-np.inf, 0, 1]),
    ],
)
def test_right_code_passes_in_float32_at_kinks_ties_and_extremes(function, values):
    assert gradcheck(function, [tr.tensor(values, requires_grad=True)])


def test_a_transposed_input():
    assert gradcheck(lambda x: x**2, [(100 * tr.randn(2, 3, requires_grad=True)).T])


@pytest.mark.parametrize("fused", [False, True])
def test_the_two_ones_relu_rnn(fused):
    """h = (this bit, the last bit, 1), and y = relu(h₁ + h₂ − h₃): nearly every ReLU sits on its kink."""
    rnn, head = nn.RNN(1, 3, nonlinearity="relu", bias=False), nn.Parameter([1.0, 1, -1])
    rnn.load_state_dict({"weight_ih_l0": [[1], [0], [0]], "weight_hh_l0": [[0, 0, 0], [1, 0, 0], [0, 0, 1]]})
    bits, h0 = tr.tensor([0.0, 1, 0, 1, 1, 1, 0, 1, 1])[:, None], tr.tensor([0.0, 0, 1])

    def detect(bits, h0):
        def cell(x, h):
            return (rnn.weight_ih_l0 @ x + rnn.weight_hh_l0 @ h).relu()

        return ((rnn(bits, h0[None]) if fused else tr.unroll(cell, bits, h0))[0] @ head).relu()

    assert detect(bits, h0).tolist() == [0, 0, 0, 0, 1, 1, 0, 0, 1]
    assert gradcheck(detect, [bits, h0], params=[*rnn.parameters(), head])


def test_a_state_is_checked_while_the_input_stays_float32():
    rnn, xs = nn.RNN(2, 3), tr.randn(4, 1, 2)
    assert gradcheck(lambda h0: rnn(xs, h0), [tr.randn(1, 1, 3)])


def test_float32_constants_casts_and_running_totals_are_widened():
    layer = nn.Linear(2, 2)

    def total_of(xs):
        total = tr.zeros(())
        for x in xs:
            total += layer(x.float()).tanh().sum()
        return off(total, by=1 + error)

    error = 0
    assert gradcheck(total_of, [tr.randn(3, 2)])
    error = 1e-5  # float32 differences could not see this
    assert blamed(total_of, [tr.randn(3, 2)]) == "off"


# Wrong code fails


@pytest.mark.parametrize("size", [1e-30, 1e-10, 1, 1e10])
@pytest.mark.parametrize("offset", [0, 1])
def test_one_percent_off_fails_whatever_the_size_of_the_gradient(size, offset):
    assert blamed(lambda x: offset + size * off(x), [tr.randn(3)]) == "off"


def test_an_op_whose_own_gradient_is_tiny():
    @tr.op
    def tiny(x):
        return 1e-30 * x**2, lambda g: (2.02e-30 * x * g,)

    assert blamed(tiny, [tr.randn(3)]) == "tiny"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("steps", [30, 100])
def test_a_wrong_tanh_behind_a_vanished_gradient(seed, steps):
    @tr.op
    def wrong_tanh(x):
        return np.tanh(x), lambda g: (g * (1 - np.tanh(x)),)

    tr.manual_seed(seed)
    xs, w = tr.randn(steps, 4), tr.rand(4, 4) - 0.5
    assert blamed(lambda h: tr.unroll(lambda x, h: wrong_tanh(x + h @ w), xs, h)[1], [tr.randn(4)]) == "wrong_tanh"


def test_one_wrong_element_in_a_large_input_is_found():
    by = np.ones((100, 100))
    by[37, 58] = 1.5
    with pytest.raises(GradientError, match=r"element \[37, 58\]"):
        gradcheck(lambda x: off(x, by=by), [tr.randn(100, 100)])


def test_a_fault_beside_a_kink_is_not_excused_by_it():
    assert blamed(lambda x: off(x).relu(), [tr.zeros(300)]) == "off"
    with pytest.raises(GradientError, match="left the graph"):
        gradcheck(lambda x: x.relu() * x[1].item(), [tr.tensor([0.0, 2])])


# What cannot be decided does not pass


@pytest.mark.parametrize(
    ("function", "values", "words"),
    [
        (lambda x: 1 + 1e-20 * x, [1.0], "cannot decide the gradient of input 0"),
        (tr.sqrt, [0.0], "cannot decide"),
        (lambda x: x[x > 0], [0.0, 1], "cannot decide"),
        (tr.log, [-1.0, 1], "1 outputs are NaN"),
        (lambda x: x.relu() - (-x).relu(), [0.0], "Kinks meet"),
    ],
)
def test_undecided(function, values, words):
    with pytest.raises(UndecidedWarning, match=words) as caught:
        gradcheck(function, [tr.tensor(values)])
    assert isinstance(caught.value, GradientError) and caught.value.op is None


@pytest.mark.filterwarnings("ignore")
def test_a_wrong_gradient_that_rounding_hides_does_not_pass():
    with pytest.raises(UndecidedWarning):
        gradcheck(lambda x: 1 + 1e-20 * x * x.item(), [tr.ones(1)])


# What is checked


@pytest.mark.parametrize("given", [tr.ones(2), [tr.ones(2)], [np.ones(2)], np.ones(2, np.float32)])
def test_with_nothing_marked_every_float_is_checked(given):
    assert blamed(off, given) == "off"


def test_with_something_marked_only_that_is_checked():
    def function(a, b):
        return a * off(b)

    assert gradcheck(function, [tr.ones(2, requires_grad=True), tr.ones(2)])
    assert blamed(function, [tr.ones(2), tr.ones(2, requires_grad=True)]) == "off"


def test_nests_options_and_integers_pass_through():
    def function(pair, ids, scale, span):
        return {"picked": pair[0][ids] * scale, "rest": (off(pair[1], by=by)[span], ids)}

    inputs = [(tr.randn(3), np.ones(3)), np.array([0, 0]), 2.0, slice(1)]
    by = 1
    assert gradcheck(function, inputs)
    by = 2
    with pytest.raises(GradientError, match=r"input 0\[1\]"):
        gradcheck(function, inputs)


def test_one_tensor_given_twice_or_reached_by_closure():
    x = tr.randn(2, requires_grad=True)
    assert gradcheck(lambda a, b: a * b * x, [x, x])
    assert blamed(lambda _: off(x), [x]) == "off"


class Scaled(nn.Module):
    def __init__(self):
        self.scale = nn.Parameter([2.0])

    def forward(self, x):
        return x * off(self.scale)


def test_the_ways_to_name_parameters():
    model, x = Scaled(), tr.ones(2)
    assert blamed(model, [x]) == blamed(model.forward, [x]) == "off"
    for params in model, model.parameters(), model.scale, {"s": model.scale}:
        assert blamed(lambda: model(x), params=params) == "off"
    assert gradcheck(lambda x: model(x), [x])
    assert gradcheck(model.requires_grad_(False), [x])
    with pytest.raises(TypeError, match="floating tensors"):
        gradcheck(model, [x], params=[np.ones(2)])


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda x: x * 2.0, [tr.arange(3)]),
        (lambda x: x, [2.0]),
        (lambda x: x, [tr.zeros(0)]),
        (lambda: tr.ones(1), []),
        (lambda x: x.argmax(), [tr.ones(2)]),
        (lambda x: x.sum().item(), [tr.ones(2)]),
        (tr.log, [-tr.ones(2)]),
    ],
)
def test_checking_nothing_is_an_error(function, inputs):
    with pytest.raises(ValueError, match="nothing to check"):
        gradcheck(function, inputs)


@pytest.mark.parametrize("function", [lambda x: x.detach() * 2, lambda x: tr.ones(2, requires_grad=True) * 2])
def test_outputs_that_no_gradient_connects_are_an_error(function):
    with pytest.raises(GradientError, match="No output has a graph that leads back to input 0"):
        gradcheck(function, [tr.ones(2)])


def test_truncated_bptt_is_checked_with_the_cuts_held_fixed():
    lstm = nn.LSTM(2, 2)

    def truncated(xs):
        loss, state = 0, None
        for chunk in xs.chunk(3):
            out, state = lstm(chunk, tr.detach(state))
            loss = loss + (out**2).sum()
        return loss

    xs = tr.randn(6, 1, 2)
    assert gradcheck(truncated, [xs], params=lstm)
    assert blamed(truncated, [xs], params=lstm, hold_detached=False) == "detach"
    assert blamed(lambda xs: truncated(off(xs)), [xs], params=lstm) == "off"


@pytest.mark.parametrize("seed", range(5))
def test_dropout_left_on_is_named_even_for_one_element(seed):
    tr.manual_seed(seed)
    with pytest.raises(GradientError, match=r"(?s)not deterministic.*dropout"):
        gradcheck(nn.Dropout(), [tr.ones(1)])


def test_a_large_model_costs_a_few_dozen_forward_passes():
    lstm, passes = nn.LSTM(32, 96, 2), []
    assert sum(p.numel() for p in lstm.parameters()) > 100_000
    assert gradcheck(lambda x: passes.append(1) or lstm(x), [tr.randn(8, 2, 32)], params=lstm)
    assert len(passes) <= 48


# What is left alone


@pytest.mark.parametrize("by", [1, 2])
def test_everything_is_left_as_it_was_found(by):
    layer, x, other = nn.Linear(2, 2), tr.randn(3, 2), tr.randn(2, requires_grad=True)
    layer(x).sum().backward()
    pending = (other * other).tanh()
    tr.manual_seed(1)
    before = x.tolist(), layer.weight.tolist(), layer.weight.grad.tolist(), tr.rand(3).tolist()
    tr.manual_seed(1)

    def function(x):
        tr.manual_seed(7)
        return off(F.dropout(layer(x)) + pending, by=by)

    with tr.no_grad():
        assert gradcheck(function, [x], params=layer) if by == 1 else blamed(function, [x], params=layer)
    assert (x.tolist(), layer.weight.tolist(), layer.weight.grad.tolist(), tr.rand(3).tolist()) == before
    assert x.dtype == layer.weight.dtype == tr.float32
    assert not x.requires_grad and x.grad is None and other.grad is None
    pending.sum().backward()  # its graph has not been freed
