"""The ops that layers and losses need, in the engine's form: arrays in, result and VJP out.

Each could be composed from the engine's own. As one op it is faster, or safer at the extremes.
"""

from typing import Any

import numpy as np

from ..autograd import ops
from ..tensors import Array, Result
from ..tensors.arrays import as_rows, shared_dtype
from ..tensors.deferred import Product, Scatter


def linear(x: Array, weight: Array, *bias: Array) -> Result:
    """y = x Wᵀ + b, over the last axis of x."""
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"A weight of shape {weight.shape} cannot take an input of shape {x.shape}. "
            "The weight is (outputs, inputs), and the input's last axis must match."
        )
    shared_dtype(x, weight)
    rows = as_rows(x)
    y = rows @ weight.T
    if bias:
        y += bias[0]

    def vjp(g: Array) -> tuple[Any, ...]:
        g = as_rows(g)
        dx, dw = Product(x.shape, g, weight), Product(weight.shape, g.T, rows)
        return (dx, dw, g) if bias else (dx, dw)

    if x.ndim != 2:
        y = y.reshape(*x.shape[:-1], len(weight))
    return y, vjp


def embedding(ids: Array, weight: Array) -> Result:
    """Looking up a row is multiplying by a one-hot vector, so only that row gets a gradient."""
    return weight[ids], lambda g: (None, Scatter(weight.shape, (ids,), g))


def softplus(x: Array) -> Result:
    """log(1 + eˣ), a smooth ReLU whose slope is σ(x)."""
    y = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return y, lambda g: (g * ops.sigmoid(x)[0],)


@np.errstate(divide="ignore")
def binary_cross_entropy(p: Array, y: Array) -> Result:
    """As in PyTorch, a log stops at −100 and a denominator at 1e-12, so that p = 0 or 1 gives no infinity."""
    log_p, log_q = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)

    def vjp(g: Array) -> tuple[Array, Array]:
        return g * (p - y) / np.maximum(p * (1 - p), 1e-12), g * (log_q - log_p)

    return -y * log_p - (1 - y) * log_q, vjp


@np.errstate(over="ignore")
def cross_entropy(logits: Array, targets: Array, *, ignore_index: int) -> Result:
    """−log p[target] for each row of (rows, classes), where p = softmax(logits). The slope is p − y."""
    counted = targets != ignore_index
    if not counted.all():
        logits, targets = np.where(counted[:, None], logits, 0), np.where(counted, targets, 0)
    right = (np.arange(len(targets)), targets)  # where each row's right class is
    shifted = logits - logits.max(1, keepdims=True)
    powers = np.exp(shifted)
    total = powers.sum(1)

    def vjp(g: Array) -> tuple[Array, None]:
        g = np.where(counted, g, 0)
        grad = powers * (g / total)[:, None]
        grad[right] -= g
        return grad, None

    return np.where(counted, np.log(total) - shifted[right], 0), vjp
