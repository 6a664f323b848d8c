"""NumPy may compute with a tensor, but never cuts its graph or widens its dtype unnoticed."""

import operator
import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn.nn import functional as F


@pytest.fixture
def x():
    return tr.tensor([1.0, 2.0], requires_grad=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "matmul", "lt", "le", "gt", "ge", "eq", "ne"])
def test_an_array_on_the_left_acts_as_a_tensor(x, name):
    left, function = np.array([5, 2], np.float32), getattr(operator, name)
    found, expected = function(left, x), function(tr.tensor(left), x)
    assert isinstance(found, tr.Tensor)
    assert (found.tolist(), found.requires_grad) == (expected.tolist(), expected.requires_grad)


@pytest.mark.parametrize("left", [np.array([5.0, 7.0]), np.float64(5), np.int64(5), np.array(5.0), [5.0, 7.0]])
def test_the_gradient_passes_an_array_on_the_left(x, left):
    (left - x).sum().backward()
    assert x.grad.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (np.tanh, "tanh"), (np.exp, "exp"), (np.abs, "abs"), (np.sum, "sum"), (np.mean, "mean"), (np.max, "amax"),
        (lambda x: np.concatenate([x, x]), "cat"), (lambda x: np.stack((np.ones(2), x)), "stack"),
        (lambda x: np.dot(np.ones(2), x), "matmul"), (lambda x: np.clip(x, 0, 1), "clamp"),
        (lambda x: np.where([True, False], 0, x), "where"), (lambda x: np.maximum(0, x), "maximum"),
        (np.tan, "op"), (np.linalg.norm, "norm"), (np.asarray, "stack"), (lambda x: np.array([x, x]), "stack"),
        (lambda x: tr.tensor([x[0], x[1]]), "stack"),
    ],
)  # fmt: skip
def test_numpy_on_a_tracked_tensor_names_our_function(x, call, ours):
    with pytest.raises((TypeError, RuntimeError), match=rf"tr\.{ours}\b"):
        call(x)
    assert np.array_equal(call(x.detach()), call(x.detach().numpy()))


@pytest.mark.parametrize("function", [np.all, np.any, np.size, np.ndim, np.argmax, np.squeeze, np.zeros_like])
def test_the_advice_names_only_functions_that_exist(x, function):
    try:
        assert np.array_equal(function(x), function(x.detach().numpy()))
    except TypeError as error:
        assert re.search(r"tr\.(\w+)", str(error))[1] in tr.__all__


def test_an_array_cannot_absorb_a_tracked_tensor(x):
    total = np.zeros(2)
    with pytest.raises(TypeError, match="graph"):
        total += x


def test_a_tracked_bound_of_clamp_is_not_silently_cut(x):
    with pytest.raises(TypeError, match=r"tr\.maximum"):
        x.clamp(min=x.mean())


@pytest.mark.parametrize(
    "source",
    [
        "x.mean()", "x.amax()", "x.logsumexp(0)", "x * 0.5", "0.5 / x", "x * np.float64(0.5)", "np.float64(2) - x",
        "x ** np.float64(2)", "2.0 ** x", "x * (x > 1)", "x * np.array([True, False])", "x * np.array([1, 2])",
        "x / (x > 0).sum()", "x * tr.tensor(2.0, tr.float64)", "tr.where(x > 1, x, 0.0)", "x.maximum(1.5)",
        "x.clamp(np.float64(1.5))", "x.relu()", "x.sigmoid()", "tr.cat([x, tr.arange(2)])", "F.dropout(x)",
        "F.softplus(x)", "F.softmax(x, 0)", "F.cross_entropy(x, 1)", "F.mse_loss(x, [1.0, 0.0])",
        "F.binary_cross_entropy_with_logits(x, [1.0, 0.0])",
    ],
)  # fmt: skip
def test_float32_stays_float32(x, source):
    y = eval(source, {"x": x, "np": np, "tr": tr, "F": F})
    y.backward(np.ones(y.shape))
    assert y.dtype == x.grad.dtype == tr.float32


def test_a_python_float_keeps_its_digits_beside_float64():
    assert (tr.ones(1, dtype=tr.float64) * 0.1).item() == 0.1


def test_conversion_to_python_numbers(x):
    assert (float(x.sum()), int(x[1]), f"{x.mean():.2f}", bool(x[0] > 1), len(x)) == (3, 2, "1.50", False, 2)
    assert "ab"[x.argmax()] == "b"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
