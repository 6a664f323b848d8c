"""The ops that a recurrent network is made of: each derivative beside its forward.

An op takes arrays and returns `(result, vjp)`. The VJP (vector-Jacobian product) turns g, the
gradient of the loss with respect to the result, into one gradient per input, or None where none
flows. What the VJP mentions is what the graph keeps in memory. Keyword arguments are options, not
inputs. An op with several results returns a tuple, and its g is a tuple.

Ops ignore broadcasting, which the backward loop undoes, and never write into an array.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Vjp: TypeAlias = Callable[[Any], Sequence[Any]]
Result: TypeAlias = tuple[Any, Vjp | None]
Op: TypeAlias = Callable[..., Result]

# Arithmetic


def add(a: Array, b: Array) -> Result:
    return a + b, lambda g: (g, g)


def sub(a: Array, b: Array) -> Result:
    return a - b, lambda g: (g, -g)


def mul(a: Array, b: Array) -> Result:
    return a * b, lambda g: (g * b, g * a)


def div(a: Array, b: Array) -> Result:
    y = a / b
    return y, lambda g: (g / b, -g * y / b)


def neg(x: Array) -> Result:
    return -x, lambda g: (-g,)


def matmul(a: Array, b: Array) -> Result:
    """y = a b gives da = g bᵀ and db = aᵀ g. A vector is a row on the left, and a column on the right."""
    left = a[None, :] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])

    def vjp(g: Array) -> tuple[Array, Array]:
        g = g.reshape(*batch, left.shape[-2], right.shape[-1])
        da, db = g @ right.mT, left.mT @ g
        return da, db[..., 0] if b.ndim == 1 else db

    return a @ b, vjp


# Element by element


def exp(x: Array) -> Result:
    y = np.exp(x)
    return y, lambda g: (g * y,)


def log(x: Array) -> Result:
    return np.log(x), lambda g: (g / x,)


def tanh(x: Array) -> Result:
    """The slope 1 − y² is at most 1. Multiplied in once per step, it makes gradients vanish."""
    y = np.tanh(x)
    return y, lambda g: (g * (1 - y * y),)


@np.errstate(over="ignore")  # e⁻ˣ = ∞ gives the right answer, 0
def sigmoid(x: Array) -> Result:
    y = np.reciprocal(1 + np.exp(-x))
    return y, lambda g: (g * y * (1 - y),)


# Adding up


def sum(x: Array, *, dims: int | tuple[int, ...] | None, keepdim: bool) -> Result:
    """Every element of a sum gets the sum's gradient."""
    shape = x.shape

    def vjp(g: Array) -> tuple[Array]:
        if dims is not None and not keepdim:
            g = np.expand_dims(g, dims)
        return (np.broadcast_to(g, shape),)

    return x.sum(dims, keepdims=keepdim), vjp


# Stopping the gradient


def detach(x: Array) -> Result:
    """The value goes on; with no VJP, the graph does not. This is all that truncates BPTT."""
    return x, None
