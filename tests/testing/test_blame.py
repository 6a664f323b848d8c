"""A failure names the op, its step, the element, both values and the likely mistake."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.testing.faults import FAULTS, scan
from tinygrad_rnn.testing import GradientError, gradcheck


def failure(*args, **kwargs):
    with pytest.raises(GradientError) as caught:
        gradcheck(*args, **kwargs)
    return caught.value


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_each_planted_fault_is_caught_and_blamed(fault, seed):
    error = failure(*fault.planted(seed))
    assert error.op == str(fault)
    assert len(str(error).splitlines()) <= 10
    if fault.hint:
        assert fault.hint in str(error).partition("Hint:")[2]


def test_the_scan_that_the_bptt_faults_are_planted_in_is_right():
    assert gradcheck(tr.op(scan), [tr.randn(4, 2), tr.randn(2, 2)])


def test_the_report_of_a_fault_at_one_step():
    @tr.op
    def square(x, slope):
        return x**2, lambda g: (slope * x * g,)

    def loop(h):
        for t in range(3):
            with tr.step(t, layer=1):
                h = square(h, 1 if t == 1 else 2)
        return h

    error = failure(loop, [tr.tensor([0.0, 2]).named("h0")])
    assert isinstance(error, AssertionError)
    assert [line.partition(", ±")[0] for line in str(error).splitlines()] == [
        "The VJP of square at step 1 of layer 1 is wrong.",
        "  input shapes: (2,)",
        "  at input 0, element [1] (value 4), the gradient of the sum of the outputs is",
        "     4 by backward()",
        "     8 by finite differences",
        "Hint: a constant factor. The VJP gives 0.5 times the true gradient.",
        "It shows in the whole function too.",
        "  at h0, element [1] (value 2), the gradient of the sum of the outputs is",
        "     512 by backward()",
        "     1024 by finite differences",
    ]


def test_a_pattern_that_fits_by_chance_is_not_hinted():
    @tr.op
    def tanh(x):
        return np.tanh(x), lambda g: (g * (1 - x**2),)

    for value in 1.0, 0.5:  # the VJP is 0 at the first, and at any one point it is some multiple of the truth
        assert "Hint" not in str(failure(tanh, [tr.tensor(value)]))


@pytest.mark.parametrize(("size", "scale"), [(3, 1), (3, 1e-4), (30, 0.01)])
def test_a_missing_transpose_inside_a_larger_op(size, scale):
    @tr.op
    def layer(x, W):
        y = np.tanh(x @ W)
        return y, lambda g: ((g * (1 - y**2)) @ W, x.T @ (g * (1 - y**2)))

    assert "needs input 1 transposed" in str(failure(layer, [tr.randn(2, size), scale * tr.randn(size, size)]))


def test_an_impossible_slope_at_a_kink():
    @tr.op
    def relu(x):
        return np.maximum(x, 0), lambda g: (g * np.where(x == 0, 2, x > 0),)

    assert "this is a kink" in str(failure(relu, [tr.zeros(1)]))


def test_a_vjp_that_breaks_the_contract():
    @tr.op
    def double(x):
        return 2 * x, lambda g: 2 * g

    error = failure(lambda x: double(x).tanh(), [tr.ones(2)])
    assert error.op == "double" and "must return a tuple" in str(error)


def test_nan_from_a_branch_that_where_drops():
    error = failure(lambda x: tr.where(x > 0, x.sqrt(), 0), [tr.tensor([-1.0, 1])])
    assert error.op == "sqrt" and "0 · ∞" in str(error)


def test_a_graph_cut_by_no_grad():
    def function(x):
        with tr.no_grad():
            scale = x.exp()
        return x * scale

    error = failure(function, [tr.ones(2)])
    assert error.op == "exp" and "no_grad()" in str(error)


def test_a_graph_cut_outside_any_op():
    error = failure(lambda x: x * x.item(), [tr.ones(1)])
    assert error.op is None and ".item()" in str(error)
