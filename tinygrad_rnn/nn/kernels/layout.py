"""Where the kernels keep their numbers. This file is about speed alone; the mathematics is next door."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...tensors import Array, Shape
from ...tensors.memory import empty

BLOCK = 16384  # elements per gate in a block of steps, so that the block's derivatives stay in cache


def history(steps: int, shape: Shape, dtype: np.dtype[Any], save: bool) -> Array:
    """Room for one array per step. With nothing to save, every step gets the same room."""
    if save:
        return empty((steps, *shape), dtype)
    one = empty(shape, dtype)
    return np.lib.stride_tricks.as_strided(one, (steps, *shape), (0, *one.strides))


def joined_inputs(x: Array, h0: Array) -> tuple[Array, Array]:
    """z, where z[t] = [h_{t−1}, 1, x_t], and the view of it that holds h_0 … T, for the loop to fill in."""
    steps, batch, inputs = x.shape
    hidden = h0.shape[1]
    z = empty((steps + 1, batch, hidden + 1 + inputs), x.dtype)
    z[0, :, :hidden] = h0
    z[:-1, :, hidden] = 1
    z[:-1, :, hidden + 1 :] = x
    return z[:-1], z[:, :, :hidden]


def joined_weights(w_hh: Array, bias: Array, w_ih: Array) -> Array:
    """W = [W_hh, b, W_ih], so that W z_t = W_hh h_{t−1} + b + W_ih x_t."""
    return np.concatenate([w_hh, bias[:, None], w_ih], axis=1)


def split_weights(w: Array, hidden: int) -> tuple[Array, Array, Array]:
    return w[:, :hidden], w[:, hidden], w[:, hidden + 1 :]


def rows(x: Array) -> Array:
    """(T, B, …) as (T·B, features)."""
    return x.reshape(x.shape[0] * x.shape[1], math.prod(x.shape[2:]))


def last_first(*sequences: Array) -> Iterator[tuple[Array, ...]]:
    """`zip`, from the last step to the first."""
    return zip(*[sequence[::-1] for sequence in sequences])


def blocks_backward(like: Array, spare: int) -> Iterator[tuple[slice, Array]]:
    """Spans of steps from the last to the first, each with room for `spare` arrays like `like[span]`."""
    size = min(max(BLOCK // max(like[0].size, 1), 1), len(like))
    room = empty((spare, size, *like.shape[1:]), like.dtype)
    for end in range(len(like), 0, -size):
        yield slice(max(end - size, 0), end), room[:, : min(end, size)]
