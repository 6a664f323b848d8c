"""Choosing elements: the positions that `argmax`, `topk` and `multinomial` return. No gradient flows through them."""

from typing import Any

import numpy as np

from ..autograd.ops import Array
from ..rng import generator


def argmax(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    """NumPy's, in int64 on a 32-bit machine too."""
    return np.asarray(np.argmax(x, axis, keepdims=keepdims), np.int64)


def argmin(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    return np.asarray(np.argmin(x, axis, keepdims=keepdims), np.int64)


def ranks(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    """The positions of the top k. Of equal elements the earlier comes first, and NaN is the largest."""
    if largest:
        from_the_end = np.argsort(np.flip(x, axis), axis, stable=True)
        order = x.shape[axis] - 1 - np.flip(from_the_end, axis)
    else:
        order = np.argsort(x, axis, stable=True)
    return np.asarray(order.take(np.arange(k), axis), np.int64)


def draw(weights: Array, count: int, replacement: bool) -> dict[str, Any]:
    """The options of the op that samples. They hold the noise, so that running the op again gives the same choice."""
    if weights.ndim not in (1, 2) or count < 1:
        raise ValueError(f"multinomial() draws 1 or more from (n,) or (B, n); got {count} from {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("multinomial() takes finite weights of at least 0. For logits, take the softmax first.")
    needed = 1 if replacement else count
    if (np.count_nonzero(weights, axis=-1) < needed).any():
        raise ValueError(f"multinomial() needs at least {needed} weights above 0 in each row for this draw.")
    if replacement:
        return {"function": _with_replacement, "uniform": generator().random((*weights.shape[:-1], count))}
    return {"function": _first_to_arrive, "waits": generator().exponential(size=weights.shape), "count": count}


def _with_replacement(weights: Array, *, uniform: Array) -> Array:
    """Lay each row's weights end to end, and see in which one each uniform number falls."""
    ends = np.cumsum(np.atleast_2d(weights), -1, dtype=np.float64)
    rows = [np.searchsorted(row / row[-1], u, side="right") for row, u in zip(ends, np.atleast_2d(uniform))]
    return np.array(rows, np.int64).reshape(uniform.shape)


@np.errstate(divide="ignore")  # a weight of 0 never arrives
def _first_to_arrive(weights: Array, *, waits: Array, count: int) -> Array:
    """If each waits an exponential time divided by its weight, they arrive as draws without replacement do."""
    log_times = np.log(waits) - np.log(weights, dtype=np.float64)
    return ranks(log_times, k=count, axis=-1, largest=False)
