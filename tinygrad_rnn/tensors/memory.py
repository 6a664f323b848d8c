"""For speed: arrays that start on a cache line. BLAS multiplies by a small one up to twice as fast."""

import ctypes
import math
from typing import Any

import numpy as np

from ..autograd.ops import Array
from .arrays import Shape

CACHE_LINE = 64  # bytes


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """`np.empty`, starting on a cache line."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


def aligned(x: Array) -> Array:
    """A copy that starts on a cache line."""
    copy = empty(x.shape, x.dtype)
    copy[...] = x
    return copy
