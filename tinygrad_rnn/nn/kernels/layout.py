"""Where the kernels keep their numbers. This file is about speed alone; the mathematics is next door."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from ...autograd.memory import aligned, empty
from ...autograd.sums import Array, Shape

BLOCK = 16384  # elements per gate in a block of steps, so that the block's derivatives stay in cache
TILE_COLUMNS = 64
TILE_PRODUCTS = 1_000_000  # up to here, OpenBLAS on AVX-512 multiplies without first copying the matrix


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
    z[0, :, :hidden], z[:-1, :, hidden], z[:-1, :, hidden + 1 :] = h0, 1, x
    return z[:-1], z[:, :, :hidden]


def joined_weights(w_hh: Array, bias: Array, w_ih: Array) -> Array:
    """W = [W_hh, b, W_ih], so that W z_t = W_hh h_{t−1} + b + W_ih x_t."""
    return np.concatenate([w_hh, bias[:, None], w_ih], axis=1)


def split_weights(w: Array, hidden: int) -> tuple[Array, Array, Array]:
    return w[:, :hidden], w[:, hidden], w[:, hidden + 1 :]


def rows(x: Array) -> Array:
    """(T, B, …) as (T·B, features)."""
    return x.reshape(x.shape[0] * x.shape[1], math.prod(x.shape[2:]))


def blocks_backward(like: Array, spare: int) -> Iterator[tuple[slice, Array]]:
    """Spans of steps from the last to the first, each with room for `spare` arrays like `like[span]`."""
    size = min(max(BLOCK // max(like[0].size, 1), 1), len(like))
    room = empty((spare, size, *like.shape[1:]), like.dtype)
    for end in range(len(like), 0, -size):
        yield slice(max(end - size, 0), end), room[:, : min(end, size)]


def multiplier(matrix: Array, batch: int) -> Callable[[Array, Array], Any]:
    """A function (x, out) that sets out = x @ matrix, for a matrix that every step will use again.

    The matrix is (K, N), or (gates, K, N) with `out` as (gates, batch, N). BLAS copies a large matrix
    into its own layout on every call. Cut into small tiles, once, it is used where it lies.
    """
    inner, width = matrix.shape[-2:]
    if batch == 1:  # a matrix-vector product is fast in any layout
        columns = matrix if matrix.ndim == 2 else matrix.mT.reshape(-1, inner).T
        return lambda x, out: x.dot(columns, out.reshape(1, -1))
    height = _tile_height(batch, inner, width)
    if not height:
        whole = aligned(matrix)
        product: Any = np.ndarray.dot if matrix.ndim == 2 else np.matmul
        return lambda x, out: product(x, whole, out)

    across, down = width // TILE_COLUMNS, batch // height
    tiles = aligned(matrix.reshape(-1, inner, across, 1, TILE_COLUMNS).transpose(0, 2, 3, 1, 4))

    def tiled(x: Array, out: Array) -> None:
        out = out.reshape(-1, down, height, across, TILE_COLUMNS).transpose(0, 3, 1, 2, 4)
        np.matmul(x.reshape(down, height, inner), tiles, out)

    return tiled


def _tile_height(batch: int, inner: int, width: int) -> int:
    """The most rows of the batch that fit in a tile, or 0 where tiles would not help."""
    if batch * inner * width <= TILE_PRODUCTS or width % TILE_COLUMNS or not _tiles_are_faster():
        return 0
    most = min(batch, TILE_PRODUCTS // (inner * TILE_COLUMNS))
    return next((height for height in range(most, 3, -1) if batch % height == 0), 0)


@cache
def _tiles_are_faster() -> bool:
    """Only OpenBLAS on AVX-512 has the copy-free product. With AVX2, tiles take up to twice as long."""
    config = np.show_config(mode="dicts")
    blas, found = str(config.get("Build Dependencies")), config.get("SIMD Extensions", {}).get("found", [])
    return "openblas" in blas and any(name in found for name in ("AVX512_SKX", "X86_V4"))
