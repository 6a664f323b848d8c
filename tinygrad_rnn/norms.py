"""The size of a gradient, however far it has vanished or exploded."""

import math
from collections.abc import Iterable

import numpy as np

from .tensors import Array


@np.errstate(over="ignore")
def norm(x: Array) -> float:
    """The Euclidean norm in float64. In float32, the square of 1e-30 is 0 and that of 3e19 is ∞."""
    flat = np.asarray(x, np.float64).ravel()
    squares = float(flat @ flat)
    if 1e-290 < squares < math.inf:
        return math.sqrt(squares)
    peak = float(np.abs(flat).max(initial=0))  # beyond even float64's squares: scale first
    if peak == 0 or not math.isfinite(peak):
        return peak
    return peak * float(np.linalg.norm(flat / peak))


def joint_norm(arrays: Iterable[Array]) -> float:
    """The norm of all their elements together."""
    return norm(np.array([norm(array) for array in arrays]))
