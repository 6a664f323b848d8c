"""The ops: each derivative beside its forward.

An op takes arrays and returns `(result, vjp)`. The VJP (vector-Jacobian product) turns g, the
gradient of the loss with respect to the result, into one gradient per input, or None where none
flows. What the VJP mentions is what the graph keeps in memory. Keyword arguments are options, not
inputs. An op with several results returns a tuple, and its g is a tuple.

Ops ignore broadcasting, which the engine undoes, and never write into an array. In a VJP, read
`Product(a, b)` as a @ b and `Scatter(key, g)` as zeros with g at key; `sums.py` says why they wait.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .graph import Vjp
from .sums import Array, Gradient, Product, Scatter, Shape

Result: TypeAlias = tuple[Any, Vjp | None]
Op: TypeAlias = Callable[..., Result]
Dims: TypeAlias = tuple[int, ...] | None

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


def power(x: Array, *, exponent: float) -> Result:
    """x⁰ is the constant 1, so its slope is 0 even at x = 0, where the rule would give 0 · ∞."""
    return x**exponent, lambda g: (g * (exponent * x ** (exponent - 1) if exponent else 0),)


def pow(a: Array, b: Array) -> Result:
    y = a**b

    @np.errstate(invalid="ignore", divide="ignore")  # log(a) is undefined for a < 0, but often not wanted
    def vjp(g: Array) -> tuple[Array, Array]:
        return g * b * a ** np.where(b == 0, 0, b - 1), g * y * np.log(np.where(a == 0, 1, a))

    return y, vjp


def matmul(a: Array, b: Array) -> Result:
    """For matrices, da = g bᵀ and db = aᵀ g. A vector is a row on the left and a column on the right."""
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"Cannot multiply shapes {a.shape} @ {b.shape}: the inner sizes must be equal.")
    shared_dtype(a, b)
    if a.ndim == b.ndim == 2:
        return a @ b, lambda g: (Product(g, b.T), Product(a.T, g))
    if b.ndim > 2:
        left = a[None] if a.ndim == 1 else a

        def batched_vjp(g: Array) -> tuple[Array, Array]:
            g = g[..., None, :] if a.ndim == 1 else g
            return g @ b.mT, left.mT @ g

        return a @ b, batched_vjp

    rows, columns = as_rows(a), b if b.ndim == 2 else b[:, None]

    def vjp(g: Array) -> tuple[Gradient, Gradient]:
        g = g.reshape(len(rows), columns.shape[1])
        return Product(g, columns.T), Product(rows.T, g)

    return (rows @ columns).reshape(a.shape[:-1] + b.shape[1:]), vjp


# Element by element


def exp(x: Array) -> Result:
    y = np.exp(x)
    return y, lambda g: (g * y,)


def log(x: Array) -> Result:
    return np.log(x), lambda g: (g / x,)


def sqrt(x: Array) -> Result:
    y = np.sqrt(x)
    return y, lambda g: (g / (2 * y),)


def abs(x: Array) -> Result:
    return np.abs(x), lambda g: (g * np.sign(x),)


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


def maximum(a: Array, b: Array) -> Result:
    """The larger input gets the gradient; a tie splits it."""

    def vjp(g: Array) -> tuple[Array, Array]:
        g = np.where(a == b, g / 2, g)
        return np.where(a < b, 0, g), np.where(b < a, 0, g)

    return np.maximum(a, b), vjp


def clamp(x: Array, *, low: float | None, high: float | None) -> Result:
    inside = (low is None or x >= low) & (high is None or x <= high)
    return np.clip(x, low, high), lambda g: (np.where(inside, g, 0),)


def where(condition: Array, a: Array, b: Array) -> Result:
    return np.where(condition, a, b), lambda g: (None, np.where(condition, g, 0), np.where(condition, 0, g))


def cast(x: Array, *, dtype: Any) -> Result:
    return x.astype(dtype), lambda g: (g,)


# Reductions


def sum(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    shape = x.shape
    return x.sum(dims, keepdims=keepdim), lambda g: (np.broadcast_to(_keep(g, dims, keepdim), shape),)


@np.errstate(invalid="ignore")  # the mean of nothing is NaN
def mean(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    total, shape = x.sum(dims, keepdims=keepdim), x.shape
    count = x.size // max(total.size, 1)
    return total / count, lambda g: (np.broadcast_to(_keep(g, dims, keepdim) / max(count, 1), shape),)


def amax(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    """The largest element gets the gradient; a tie shares it out."""
    y = x.max(dims, keepdims=keepdim)

    def vjp(g: Array) -> tuple[Array]:
        wins = ((x == _keep(y, dims, keepdim)) | np.isnan(x)).astype(x.dtype)
        return (_keep(g, dims, keepdim) * wins / wins.sum(dims, keepdims=True),)

    return y, vjp


@np.errstate(divide="ignore", over="ignore")  # an infinite x gives an infinite result, rightly
def logsumexp(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    """Subtracting the peak first keeps exp from overflowing. The slope is softmax(x)."""
    peak = x.max(dims, keepdims=True, initial=-np.inf)
    peak = np.where(np.isinf(peak), 0, peak)
    powers = np.exp(x - peak)
    total = powers.sum(dims, keepdims=True)
    y = np.log(total) + peak
    return (
        y if keepdim else y.squeeze(dims),
        lambda g: (_keep(g, dims, keepdim) * powers / np.where(total == 0, 1, total),),
    )


# Moving elements about: the VJP moves the gradient back


def reshape(x: Array, *, shape: Shape) -> Result:
    before = x.shape
    return x.reshape(shape), lambda g: (g.reshape(before),)


def permute(x: Array, *, dims: tuple[int, ...]) -> Result:
    return x.transpose(dims), lambda g: (g.transpose(np.argsort([dim % len(dims) for dim in dims])),)


def flip(x: Array, *, dims: tuple[int, ...]) -> Result:
    return np.flip(x, dims), lambda g: (np.flip(g, dims),)


def expand(x: Array, *, shape: Shape) -> Result:
    return np.broadcast_to(x, shape), lambda g: (g,)


def index(x: Array, *arrays: Array, key: tuple[Any, ...]) -> Result:
    """x[key], where each `np.ndarray` in `key` stands for the next of `arrays`."""
    remaining = iter(arrays)
    key = tuple(next(remaining) if part is np.ndarray else part for part in key)
    return x[key], lambda g: (Scatter(key, g), *[None] * len(arrays))


def cat(*xs: Array, dim: int) -> Result:
    y = np.concatenate(xs, dim)
    ends = np.cumsum([x.shape[dim] for x in xs])
    return y, lambda g: np.split(g, ends[:-1], dim)


def stack(*xs: Array, dim: int) -> Result:
    return np.stack(xs, dim), lambda g: _slices(g, dim)


def chunk(x: Array, *, chunks: int, dim: int) -> Result:
    length, before = x.shape[dim], (slice(None),) * (dim % x.ndim)
    size = math.ceil(length / chunks)
    starts = range(0, length, size) if length else [0] * chunks
    return tuple([x[*before, i : i + size] for i in starts]), lambda gs: (np.concatenate(gs, dim),)


def unbind(x: Array, *, dim: int) -> Result:
    return _slices(x, dim), lambda gs: (np.stack(gs, dim),)


# No gradient flows through these


def detach(x: Array) -> Result:
    """The value goes on; with no VJP, the graph does not. This is all that truncates BPTT."""
    return x, None


def discrete(*xs: Array, function: Callable[..., Any], **options: Any) -> Result:
    """A comparison, an argmax and the like: flat wherever it does not jump."""
    return function(*xs, **options), None


def _keep(reduced: Array, dims: Dims, keepdim: bool) -> Array:
    """Put back the axes that a reduction removed, so that its result broadcasts against its input."""
    return reduced if keepdim or dims is None else np.expand_dims(reduced, dims)


def _slices(x: Array, dim: int) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, dim, 0) if dim else x)


def as_rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def shared_dtype(first: Array, *others: Array) -> np.dtype[Any]:
    """Products do not promote, or one float64 array would quietly turn a whole model into float64."""
    for other in others:
        if other.dtype != first.dtype:
            raise TypeError(
                f"Cannot multiply {first.dtype} with {other.dtype}. "
                "Convert the input, or the model, with .float() or .double()."
            )
    return np.dtype(first.dtype)
