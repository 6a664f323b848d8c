"""Every functional gives PyTorch's values and gradients."""

import numpy as np
import pytest

from tests.autograd.parity import assert_as_in_pytorch

every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
every_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


@every_dtype
@pytest.mark.parametrize("batch", [(), (3,), (2, 3), (0,)])
@pytest.mark.parametrize(
    "source",
    [
        "F.linear(x, w, b)", "F.linear(x, w)", "F.softmax(x, 0)", "F.softmax(x, dim=-1)", "F.log_softmax(x, -1)",
        "F.softplus(x), F.softplus(x - x.detach())", "F.relu(x), F.tanh(x), F.sigmoid(x)", "F.embedding(ids, w)",
        "F.one_hot(ids, 7)", "F.dropout(x, 0.0), F.dropout(x, 1.0), F.dropout(x, training=False)",
    ],
)  # fmt: skip
def test_layers_as_functions(torch, source, batch, dtype):
    rng = np.random.default_rng(0)
    x, w, b = (rng.normal(size=shape).astype(dtype) for shape in [(*batch, 4), (5, 4), (5,)])
    assert_as_in_pytorch(torch, source, x=x, w=w, b=b, ids=rng.integers(0, 3, batch))


def test_one_hot_counts_the_classes(torch):
    assert_as_in_pytorch(torch, "F.one_hot(ids)", ids=np.array([[0, 3], [1, 1]]))


@every_dtype
@every_reduction
@pytest.mark.parametrize("shape", [(4,), (6, 4), (3, 4, 4), (2, 4, 3, 2)])
def test_cross_entropy(torch, shape, reduction, dtype):
    rng, classes = np.random.default_rng(0), min(1, len(shape) - 1)
    x, ids = 3 * rng.normal(size=shape).astype(dtype), rng.integers(0, 4, shape[:classes] + shape[classes + 1 :])
    targets = ["ids", "F.softmax(scores, min(1, x.ndim - 1))"]
    if ids.ndim:
        targets += ["ids, ignore_index=2", "lib.where(ids == 2, -100, ids)", "ids - 1, ignore_index=-1"]
    for target in targets:
        source = f"F.cross_entropy(x, {target}, reduction={reduction!r})"
        assert_as_in_pytorch(torch, source, x=x, ids=ids, scores=rng.normal(size=shape).astype(dtype))


@every_dtype
@every_reduction
@pytest.mark.parametrize("loss", ["mse_loss", "binary_cross_entropy_with_logits"])
def test_losses_element_by_element(torch, loss, reduction, dtype):
    x, y = np.array([[0, 0, 30], [-30, 1.5, -0.2]], dtype), np.array([[0, 1, 0], [1, 0.3, 0.9]], dtype)
    assert_as_in_pytorch(torch, f"F.{loss}(x, y, reduction={reduction!r})", x=x, y=y)
