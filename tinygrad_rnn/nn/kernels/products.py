"""Multiplying by the same matrix at every step. This file is about speed alone.

BLAS copies a large matrix into its own layout on every call, which at a batch of 50 costs nearly as
much as the product. OpenBLAS on AVX-512 skips the copy for small products, so there the matrix is
cut into small pieces, once.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...tensors import Array
from ...tensors.memory import aligned, empty

Multiply = Callable[[Array, Array], Any]

SMALL_PRODUCT = 1_000_000  # rows · inner · columns, up to which OpenBLAS makes no copy
FITS_IN_CACHE = 1_400_000  # bytes
COLUMNS = 64  # of a tile: four vector registers


def multiplier(matrix: Array, batch: int) -> Multiply:
    """A function (x, out) that sets out = x @ matrix.

    The matrix is (K, N), or (gates, K, N) with `out` as (gates, batch, N). `out` is contiguous.
    """
    inner, width = matrix.shape[-2:]
    if batch == 1:  # a matrix-vector product is fast in any layout
        columns = matrix if matrix.ndim == 2 else matrix.mT.reshape(-1, inner).T
        return lambda x, out: x.dot(columns, out if out.ndim == 2 else out.reshape(1, -1))
    if batch * inner * width > SMALL_PRODUCT and width % COLUMNS == 0 and _pieces_are_faster():
        rows = _largest_divisor(batch, SMALL_PRODUCT // (inner * COLUMNS))
        if matrix.nbytes <= FITS_IN_CACHE and rows >= 8:
            return _in_tiles(matrix, batch, rows)
        slab = _largest_divisor(COLUMNS, SMALL_PRODUCT // (inner * batch))
        if batch % 16 == 0 and slab >= 4:
            return _in_slabs(matrix, batch, slab)
    whole = aligned(matrix)
    product: Any = np.ndarray.dot if matrix.ndim == 2 else np.matmul
    return lambda x, out: product(x, whole, out)


def _in_tiles(matrix: Array, batch: int, rows: int) -> Multiply:
    """A few rows of x at a time, against a few columns of the matrix."""
    inner, across, down = matrix.shape[-2], matrix.shape[-1] // COLUMNS, batch // rows
    tiles = aligned(matrix.reshape(-1, inner, across, 1, COLUMNS).transpose(0, 2, 3, 1, 4))

    def multiply(x: Array, out: Array) -> None:
        out = out.reshape(-1, down, rows, across, COLUMNS).transpose(0, 3, 1, 2, 4)
        np.matmul(x.reshape(down, rows, inner), tiles, out)

    return multiply


def _in_slabs(matrix: Array, batch: int, slab: int) -> Multiply:
    """As outᵀ = matrixᵀ xᵀ: x stays in the cache while a matrix too large for it streams by once."""
    inner, width = matrix.shape[-2:]
    slabs = aligned(matrix.mT).reshape(-1, slab, inner)
    x_t, out_t = empty((inner, batch), matrix.dtype), empty((len(slabs), slab, batch), matrix.dtype)
    result = out_t.reshape(*matrix.shape[:-2], width, batch).mT

    def multiply(x: Array, out: Array) -> None:
        x_t[...] = x.T
        np.matmul(slabs, x_t, out_t)
        out[...] = result

    return multiply


def _largest_divisor(n: int, at_most: int) -> int:
    return next((d for d in range(min(n, at_most), 0, -1) if n % d == 0), 0)


@cache
def _pieces_are_faster() -> bool:
    """Only OpenBLAS's AVX-512 kernels skip the copy. With any other, the pieces take up to twice as long."""
    config = np.show_config(mode="dicts")
    blas = config.get("Build Dependencies", {}).get("blas", {}).get("name", "")
    extensions = config.get("SIMD Extensions", {}).get("found", [])
    has_avx512 = "AVX512_SKX" in extensions or "X86_V4" in extensions
    kernels = os.environ.get("OPENBLAS_CORETYPE") or "SkylakeX"  # the user may have chosen others
    return "openblas" in blas and has_avx512 and kernels.lower() in ("skylakex", "cooperlake", "sapphirerapids")
