"""The ops that layers and losses need, in the engine's form: arrays in, result and VJP out.

Each could be composed from the engine's own. As one op it is faster, or safer at the extremes.
"""

from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.arrays import Array, Result, as_rows, shared_dtype
from ..autograd.deferred import Product, Scatter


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


@np.errstate(divide="ignore", over="ignore")  # a logit too far below the peak rightly gives −∞
def log_softmax(x: Array, *, dim: int) -> Result:
    """Subtracting the peak changes nothing, and keeps exp from overflowing."""
    shifted = x - x.max(dim, keepdims=True, initial=-np.inf)
    y = shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))
    return y, lambda g: (g - np.exp(y) * g.sum(dim, keepdims=True),)


def softplus(x: Array) -> Result:
    """log(1 + eˣ), a smooth ReLU whose slope is σ(x)."""
    y = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return y, lambda g: (g * ops.sigmoid(x)[0],)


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
