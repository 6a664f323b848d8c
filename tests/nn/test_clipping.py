"""Clipping by norm and by value, from vanished gradients to exploded ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tinygrad_rnn import nn
from tinygrad_rnn.nn.utils import clip_grad_norm_, clip_grad_value_


def with_gradient(grad, dtype=tr.float32):
    p = tr.zeros(len(grad), dtype=dtype, requires_grad=True)
    p.grad = np.array(grad)
    return p


@pytest.mark.parametrize("join", [lambda a, b: a + b, lambda a, b: tr.cat([a, b]), lambda a, b: a.reshape(1, 1) + b])
def test_gradients_that_began_as_one_array_are_each_scaled_once(join):
    a, b = tr.ones(1, requires_grad=True), tr.ones(1, requires_grad=True)
    (3 * join(a, b)).sum().backward()
    clip_grad_norm_([a, b], 1)
    assert_allclose([a.grad.item(), b.grad.item()], 0.70711, rtol=1e-5)


@pytest.mark.parametrize(("unit", "dtype"), [(10, tr.float32), (1e19, tr.float32), (8e37, tr.float32), (1e200, float)])
def test_an_exploded_gradient_keeps_its_direction(unit, dtype):
    p = with_gradient([3 * unit, 4 * unit], dtype)
    assert_allclose(clip_grad_norm_(p, 1).item(), 5 * unit, rtol=1e-6)
    assert_allclose(p.grad.numpy(), [0.6, 0.8], rtol=1e-6)
    assert p.grad.dtype == dtype


@pytest.mark.parametrize(("unit", "dtype"), [(1e-30, tr.float32), (1e-200, tr.float64), (0, tr.float32)])
def test_a_vanished_gradient_has_its_norm_and_is_left_alone(unit, dtype):
    a, b = with_gradient([3 * unit], dtype), with_gradient([4 * unit], dtype)
    assert_allclose(clip_grad_norm_([a, b], 1).item(), 5 * unit, rtol=1e-6)
    assert_allclose(a.grad.item(), 3 * unit, rtol=1e-6)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_a_gradient_that_is_not_finite_is_named_and_spoils_no_other(bad):
    good, broken = with_gradient([30.0]).named("good"), with_gradient([1, bad]).named("broken")
    with pytest.raises(RuntimeError, match=r"\(in broken\)"):
        clip_grad_norm_([good, broken], 1)
    assert not np.isfinite(clip_grad_norm_([good, broken], 1, error_if_nonfinite=False).item())
    assert good.grad.item() == 30


def test_a_parameter_listed_twice_counts_once():
    p = with_gradient([3.0, 4.0])
    assert clip_grad_norm_([p, p], 1).item() == 5
    assert_allclose(p.grad.numpy(), [0.6, 0.8], rtol=1e-6)


def test_parameters_without_gradients_are_skipped():
    layer = nn.Linear(2, 2)
    assert clip_grad_norm_(layer.parameters(), 1).item() == 0
    assert layer.weight.grad is None


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_a_used_up_generator_or_a_negative_limit(clip):
    parameters = nn.Linear(2, 2).parameters()
    clip(parameters, 1)
    with pytest.raises(ValueError, match="used up"):
        clip(parameters, 1)
    with pytest.raises(ValueError, match="at least 0"):
        clip(with_gradient([1.0]), -1)


@pytest.mark.parametrize("name", ["clip_grad_norm_", "clip_grad_value_"])
@pytest.mark.parametrize("limit", [0, 0.5, 100, np.inf])
def test_as_in_pytorch(torch, name, limit):
    def clipped(library):
        rng = np.random.default_rng(0)
        parameters = [library.tensor(rng.normal(size=shape), requires_grad=True) for shape in [(3, 2), (4,), ()]]
        sum((p**3).sum() for p in parameters).backward()
        norm = getattr(library.nn.utils, name)(parameters, limit)
        return [*library.cat([p.grad.flatten() for p in parameters]).tolist(), -1 if norm is None else norm.item()]

    assert_allclose(clipped(tr), clipped(torch), rtol=1e-12)
