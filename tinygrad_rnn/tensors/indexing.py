"""PyTorch's corner cases: where its indexing differs from NumPy's."""

from typing import Any

import numpy as np

from ..autograd import Tensor


def is_array(x: Any) -> bool:
    """Whether this part of an index is a tensor or an ndarray."""
    return isinstance(x, (Tensor, np.ndarray))


def index_stages(key: Any) -> list[list[Any]]:
    """x[key] as one indexing or two. PyTorch applies single integers before index arrays, where
    NumPy would take them together and reorder the axes."""
    parts = [_as_array_if_a_list(part) for part in (key if isinstance(key, tuple) else [key])]
    has_index_array = any(is_array(part) and part.ndim for part in parts)
    if not (has_index_array and any(map(_is_single, parts))):
        return [parts]
    first: list[Any] = []  # the single integers, with `:` where the arrays were
    then: list[Any] = []  # the arrays, with `:` for the other axes that are left
    for part in parts:
        if _is_single(part):
            first.append(int(part))
        elif is_array(part):
            axes = part.ndim if part.dtype == bool else 1
            first += [slice(None)] * axes
            then.append(part)
        else:
            first.append(part)
            then.append(part if part is ... else slice(None))
    return [first, then]


def _as_array_if_a_list(part: Any) -> Any:
    if not isinstance(part, (list, tuple, range)):
        return part
    return np.array(part) if len(part) else np.array([], int)


def _is_single(part: Any) -> bool:
    return hasattr(part, "__index__") and not getattr(part, "ndim", 0)
