"""More ops, in the form that the engine's `ops.py` explains."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd.ops import Array, Result
from .arrays import Dims, Shape, copied, numbered, with_axes_back
from .deferred import Scatter

# Element by element


def relu(x: Array) -> Result:
    y = np.maximum(x, 0)
    return y, lambda g: (np.where(y <= 0, 0, g),)


def power(x: Array, *, exponent: float) -> Result:
    """x⁰ is the constant 1, so its slope is 0 even at x = 0, where the rule would give 0 · ∞."""
    if exponent == 0:
        return x**0, lambda g: (g * 0,)
    return x**exponent, lambda g: (g * (exponent * x ** (exponent - 1)),)


def pow(a: Array, b: Array) -> Result:
    y = a**b

    @np.errstate(invalid="ignore", divide="ignore")  # log(a) is undefined for a < 0, but often not wanted
    def vjp(g: Array) -> tuple[Array, Array]:
        da = g * b * a ** np.where(b == 0, 0, b - 1)
        db = g * y * np.log(np.where(a == 0, 1, a))
        return da, db

    return y, vjp


def sqrt(x: Array) -> Result:
    y = np.sqrt(x)
    return y, lambda g: (g / (2 * y),)


def sin(x: Array) -> Result:
    return np.sin(x), lambda g: (g * np.cos(x),)


def cos(x: Array) -> Result:
    return np.cos(x), lambda g: (-g * np.sin(x),)


def abs(x: Array) -> Result:
    return np.abs(x), lambda g: (g * np.sign(x),)


def maximum(a: Array, b: Array) -> Result:
    """The larger input gets the gradient; a tie splits it."""

    def vjp(g: Array) -> tuple[Array, Array]:
        g = np.where(a == b, g / 2, g)
        return np.where(a < b, 0, g), np.where(b < a, 0, g)

    return np.maximum(a, b), vjp


def clamp(x: Array, *, low: float | None, high: float | None) -> Result:
    inside = np.full(x.shape, True)
    if low is not None:
        inside &= x >= low
    if high is not None:
        inside &= x <= high
    return np.clip(x, low, high), lambda g: (np.where(inside, g, 0),)


def where(condition: Array, a: Array, b: Array) -> Result:
    return np.where(condition, a, b), lambda g: (None, np.where(condition, g, 0), np.where(condition, 0, g))


def cast(x: Array, *, dtype: Any) -> Result:
    before = x.dtype
    return copied(x, dtype), lambda g: (g if before == dtype else g.astype(before),)


# Reductions


@np.errstate(invalid="ignore")  # the mean of nothing is NaN
def mean(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    total, shape = x.sum(dims, keepdims=keepdim), x.shape
    count = x.size // max(total.size, 1)
    return total / count, lambda g: (np.broadcast_to(with_axes_back(g, dims, keepdim) / max(count, 1), shape),)


def amax(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    """The largest element gets the gradient; a tie shares it out."""
    y = x.max(dims, keepdims=keepdim)

    def vjp(g: Array) -> tuple[Array]:
        wins = ((x == with_axes_back(y, dims, keepdim)) | np.isnan(x)).astype(x.dtype)
        return (with_axes_back(g, dims, keepdim) * wins / wins.sum(dims, keepdims=True),)

    return y, vjp


@np.errstate(divide="ignore", over="ignore")  # an infinite x gives an infinite result, rightly
def logsumexp(x: Array, *, dims: Dims, keepdim: bool) -> Result:
    """Subtracting the peak first keeps exp from overflowing. The slope is softmax(x)."""
    peak = x.max(dims, keepdims=True, initial=-np.inf)
    peak = np.where(np.isinf(peak), 0, peak)
    powers = np.exp(x - peak)
    total = powers.sum(dims, keepdims=True)
    y = np.log(total) + peak

    def vjp(g: Array) -> tuple[Array]:
        return (with_axes_back(g, dims, keepdim) * powers / np.where(total == 0, 1, total),)

    return (y if keepdim else y.squeeze(dims)), vjp


@np.errstate(divide="ignore", over="ignore")  # a logit too far below the peak rightly gives −∞
def log_softmax(x: Array, *, dim: int) -> Result:
    """Subtracting the peak changes nothing, and keeps exp from overflowing."""
    shifted = x - x.max(dim, keepdims=True, initial=-np.inf)
    y = shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))
    return y, lambda g: (g - np.exp(y) * g.sum(dim, keepdims=True),)


def cumsum(x: Array, *, dim: int) -> Result:
    """An element is in every total from its own on, so its gradient is a running total from the other end."""
    return np.cumsum(x, dim), lambda g: (np.flip(np.cumsum(np.flip(g, dim), dim), dim),)


# Moving elements about: the VJP moves the gradient back


def reshape(x: Array, *, shape: Shape) -> Result:
    before = x.shape
    return x.reshape(shape), lambda g: (g.reshape(before),)


def permute(x: Array, *, dims: tuple[int, ...]) -> Result:
    def vjp(g: Array) -> tuple[Array]:
        back = np.argsort([dim % len(dims) for dim in dims])  # for each axis of x, where it went
        return (g.transpose(back),)

    return x.transpose(dims), vjp


def flip(x: Array, *, dims: tuple[int, ...]) -> Result:
    return copied(np.flip(x, dims), x.dtype), lambda g: (np.flip(g, dims),)


def expand(x: Array, *, shape: Shape) -> Result:
    return np.broadcast_to(x, shape), lambda g: (g,)


def index(x: Array, *arrays: Array, key: tuple[Any, ...]) -> Result:
    """x[key], where each `np.ndarray` in `key` stands for the next of `arrays`."""
    shape, none_for_the_indices = x.shape, [None] * len(arrays)
    if arrays:
        remaining = (int(array) if array.ndim == 0 and array.dtype != bool else array for array in arrays)
        key = tuple(next(remaining) if part is np.ndarray else part for part in key)
    y = x[key]
    if isinstance(y, np.generic):  # NumPy copies a single element, unless asked in this way
        y = x[*key, ...]
    return y, lambda g: (Scatter(shape, key, g), *none_for_the_indices)


def take(x: Array, *, positions: Array) -> Result:
    """The elements at these flat positions: any way of moving elements about, as one op."""
    shape, size = x.shape, x.size

    def vjp(g: Array) -> tuple[Array]:
        return (np.bincount(positions.ravel(), g.ravel(), size).astype(g.dtype).reshape(shape),)

    return x.take(positions), vjp


def chosen(x: Array, *, indices: Array, dim: int) -> Result:
    """The elements that `max` or `topk` chose along `dim`. It is an op of its own since the choice read them all."""
    return take(x, positions=np.take_along_axis(numbered(x.shape), indices, dim))


def put(x: Array, values: Array, *, positions: Array) -> Result:
    """x with `values` at these flat positions. What was overwritten gets no gradient."""
    y = x.copy()
    y.put(positions, np.broadcast_to(values, positions.shape))

    def vjp(g: Array) -> tuple[Array, Array]:
        dx = g.copy()
        dx.put(positions, 0)
        # Of several values for one position, only the last stayed.
        turns = np.arange(positions.size).reshape(positions.shape)
        last_turn = np.empty(g.size, int)
        last_turn.put(positions, turns)
        return dx, np.where(last_turn[positions] == turns, g.take(positions), 0)

    return y, vjp


def stack(*xs: Array, dim: int) -> Result:
    """The steps become one sequence, so its gradient comes apart into theirs."""
    return np.stack(xs, dim), lambda g: tuple(np.moveaxis(g, dim, 0))


def unbind(x: Array, *, dim: int) -> Result:
    """A sequence comes apart into steps, so their gradients are stacked."""
    steps = np.moveaxis(x, dim, 0)
    return tuple([steps[t, ...] for t in range(len(steps))]), lambda gs: (np.stack(gs, dim),)


def cat(*xs: Array, dim: int) -> Result:
    y = np.concatenate(xs, dim)
    ends = np.cumsum([x.shape[dim] for x in xs])
    return y, lambda g: np.split(g, ends[:-1], dim)


def chunk(x: Array, *, chunks: int, dim: int) -> Result:
    length = x.shape[dim]
    earlier_axes = [slice(None)] * (dim % x.ndim)
    size = math.ceil(length / chunks)
    starts = range(0, length, size) if length else [0] * chunks  # nothing gives that many empty pieces
    pieces = tuple([x[*earlier_axes, start : start + size] for start in starts])
    return pieces, lambda gs: (np.concatenate(gs, dim),)


# No gradient flows through this


def discrete(*xs: Array, function: Callable[..., Any], **options: Any) -> Result:
    """A comparison, an argmax and the like: flat wherever it does not jump."""
    return function(*xs, **options), None
