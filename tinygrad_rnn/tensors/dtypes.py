"""PyTorch's corner cases: which dtype an op works in. Under its rule, float32 stays float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import Tensor
from .arrays import to_array

_RANK_OF_KIND = {"b": 0, "u": 1, "i": 1, "f": 2}
_PLAIN_NUMBER, _ZERO_DIMENSIONAL, _WITH_AXES = range(3)


def common_dtype(operands: Sequence[Any]) -> np.dtype[Any]:
    """Floats outrank integers, and integers booleans. Within a kind, tensors with axes outrank
    those without, and those outrank plain numbers."""
    first, *others = [x.array.dtype if isinstance(x, Tensor) else None for x in operands]
    if first is not None and all(dtype is first for dtype in others):  # the steps of a sequence, for speed
        return first
    by_rank: dict[tuple[int, int], list[np.dtype[Any]]] = {}
    for x in operands:
        if isinstance(x, Tensor):
            dtype, form = x.array.dtype, _WITH_AXES if x.array.ndim else _ZERO_DIMENSIONAL
        else:
            dtype, form = to_array(x.item() if isinstance(x, np.generic) else x).dtype, _PLAIN_NUMBER
        by_rank.setdefault((_RANK_OF_KIND[dtype.kind], form), []).append(dtype)
    return np.result_type(*by_rank[max(by_rank)])
