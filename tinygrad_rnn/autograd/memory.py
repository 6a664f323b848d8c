"""Arrays that start on a cache line. BLAS multiplies by a small matrix up to twice as fast if it does."""

import math
from typing import Any

import numpy as np

from .sums import Array, Shape

CACHE_LINE = 64  # bytes


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def aligned(x: Array) -> Array:
    copy = empty(x.shape, x.dtype)
    copy[...] = x
    return copy
