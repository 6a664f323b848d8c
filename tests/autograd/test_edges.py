"""Known values at the edges of each domain, and for awkward indices and shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tinygrad_rnn.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")
inf = np.inf


def value_and_gradient(source, data, dtype=tr.float32):
    x = tr.tensor(data, dtype, requires_grad=True)
    y = eval(source, {"x": x, "tr": tr, "F": F})
    y.sum().backward()
    return y.detach().numpy(), x.grad.numpy()


@pytest.mark.parametrize("dtype", [tr.float32, tr.float64])
@pytest.mark.parametrize(
    ("source", "data", "value", "gradient"),
    [
        ("x.sigmoid()", [-200, 200, -1e4, inf, -inf], [0, 1, 0, 1, 0], 0),
        ("x.tanh()", [-200, inf], [-1, 1], 0),
        ("F.softplus(x)", [-1e4, 1e4, -inf], [0, 1e4, 0], [0, 1, 0]),
        ("x.logsumexp(0)", [1e4, -1e4, -inf], 1e4, [1, 0, 0]),
        ("x.logsumexp(0)", [-inf, -inf], -inf, 0),
        ("F.softmax(x, 0)[0]", [1e4, 1e4, -inf], 0.5, [0.25, -0.25, 0]),
        ("F.softmax(x, 0)", [3e38, -3e38], [1, 0], 0),
        ("F.log_softmax(x, 0)[1]", [1e4, -1e4, -inf], -2e4, [-1, 1, 0]),
        ("F.cross_entropy(x, 1)", [1e4, -1e4, -inf], 2e4, [1, -1, 0]),
        ("F.cross_entropy(x, [0.0, 1.0, 0.0])", [1e4, -1e4, -inf], 2e4, [1, -1, 0]),
        ("F.binary_cross_entropy_with_logits(x, [0.0, 1.0])", [1e4, -1e4], 1e4, [0.5, -0.5]),
        ("F.binary_cross_entropy_with_logits(x, [1.0, 0.0])", [inf, -inf], 0, 0),
        ("x ** 0", [0, -2], 1, 0),
        ("x ** 1", [0, -2], [0, -2], 1),
        ("x ** tr.tensor([0.0, 2.0])", [0, -2], [1, 4], [0, -4]),
        ("0 ** x", [1, 2], 0, 0),
        ("x.amax()", [3, 1, 3], 3, [0.5, 0, 0.5]),
        ("x.amax(-1)", [[1, 1], [0, -inf]], [1, 0], [[0.5, 0.5], [1, 0]]),
        ("x.maximum(x)", [1], 1, 1),
        ("x.relu() + x.abs()", [0], 0, 0),
    ],
)
def test_the_edges_of_the_domain(source, data, value, gradient, dtype):
    for found, expected in zip(value_and_gradient(source, data, dtype), (value, gradient)):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-30)


@pytest.mark.parametrize(
    ("source", "gradient"),
    [
        ("x[[1, 1, -2, 0]]", [1, 3, 0]),
        ("x[tr.tensor([[2, 2], [-1, 0]])]", [1, 0, 3]),
        ("x[None][[0, 0], [1, 1]]", [0, 2, 0]),
        ("x[1] + x[1:].sum() + x[[1, 1]].sum() + x.sum()", [1, 5, 2]),
        ("F.embedding([1, 1, 0], x[:, None])", [1, 2, 0]),
        ("x[::-2]", [1, 0, 1]),
    ],
)
def test_each_use_of_an_element_counts(source, gradient):
    assert value_and_gradient(source, [1, 2, 3])[1].tolist() == gradient


@pytest.mark.parametrize(
    ("source", "shape", "result", "gradient"),
    [
        ("x.sum(-2)", (2, 3, 4), (2, 4), 1),
        ("x.mean((-1, 0), keepdim=True)", (2, 3, 4), (1, 3, 1), 1 / 8),
        ("x @ x", (3,), (), 2),
        ("x @ tr.ones(2, 3, 4)", (3,), (2, 4), 8),
        ("tr.ones(2, 4, 3) @ x", (3,), (2, 4), 8),
        ("x @ tr.ones(5, 3, 4)", (2, 1, 6, 3), (2, 5, 6, 4), 20),
        ("tr.where(tr.eye(3) > 0, x, 0)", (3, 1), (3, 3), 1),
        ("tr.where(tr.eye(3) > 0, 0, x)", (), (3, 3), 6),
        ("x.sum(0).mean(-1)", (), (), 1),
        ("x + tr.ones(0, 3)", (3,), (0, 3), 0),
        ("tr.ones(2, 0) @ x[:0]", (3, 4), (2, 4), 0),
        ("x[[]]", (3, 4), (0, 4), 0),
        ("x[x > 1]", (3, 4), (0,), 0),
    ],
)
def test_shape_rules(source, shape, result, gradient):
    y, dx = value_and_gradient(source, np.ones(shape))
    assert (y.shape, dx.shape) == (result, shape)
    assert (dx == gradient).all()
