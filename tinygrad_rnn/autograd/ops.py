"""The ops that a recurrent network is made of: each derivative beside its forward.

An op takes arrays and returns `(result, vjp)`. The VJP (vector-Jacobian product) turns g, the
gradient of the loss with respect to the result, into one gradient per input, or None where none
flows. What the VJP mentions is what the graph keeps in memory. Keyword arguments are options, not
inputs. An op with several results returns a tuple, and its g is a tuple.

Ops ignore broadcasting, which the engine undoes, and never write into an array. `more_ops.py` has
the rest, in the same form.
"""

import numpy as np

from .arrays import Array, Dims, Result, with_axes_back
from .products import for_any_shapes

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


@for_any_shapes
def matmul(a: Array, b: Array) -> Result:
    """y = a b gives da = g bᵀ and db = aᵀ g."""
    return a @ b, lambda g: (g @ b.mT, a.mT @ g)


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


def relu(x: Array) -> Result:
    y = np.maximum(x, 0)
    return y, lambda g: (np.where(y <= 0, 0, g),)


# Adding up, joining and splitting


def sum(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    """Every element of a sum gets the sum's gradient."""
    shape = x.shape
    return x.sum(dims, keepdims=keepdim), lambda g: (np.broadcast_to(with_axes_back(g, dims, keepdim), shape),)


def stack(*xs: Array, dim: int) -> Result:
    """The steps become one sequence, so its gradient comes apart into theirs."""
    return np.stack(xs, dim), lambda g: tuple(np.moveaxis(g, dim, 0))


def unbind(x: Array, *, dim: int) -> Result:
    """A sequence comes apart into steps, so their gradients are stacked."""
    return tuple(np.moveaxis(x, dim, 0)), lambda gs: (np.stack(gs, dim),)


# Stopping the gradient


def detach(x: Array) -> Result:
    """The value goes on; with no VJP, the graph does not. This is all that truncates BPTT."""
    return x, None
