"""Small things that NumPy lacks: how data becomes an array, and how arrays are laid out."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autograd.ops import Array
from .foreign import refuse_torch

Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = tuple[int, ...] | None  # the axes to reduce; None is all

_DEFAULT_INT_IS_32_BITS = np.dtype(int) == np.int32  # as in a browser


def to_array(data: Any, dtype: Any = None) -> Array:
    """A private copy of `data`. Python floats give float32 and ints int64; NumPy's keep their dtype."""
    try:
        array = np.array(np.asarray(data, dtype))  # NumPy warns if it must ask a torch tensor for the copy
    except (RuntimeError, TypeError):  # as a torch tensor with a gradient, or on a GPU, gives
        refuse_torch(data)
        raise
    first = data  # the first number in it, which shows whether Python or NumPy chose the dtype
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if dtype is None and array.dtype == np.float64 and not hasattr(first, "dtype"):
        return array.astype(np.float32)
    if _DEFAULT_INT_IS_32_BITS and dtype is None and array.dtype == np.int32 and not hasattr(first, "dtype"):
        return array.astype(np.int64)
    if array.dtype.kind not in "iub" and array.dtype not in (np.float32, np.float64):
        raise TypeError(f"A tensor holds float32, float64, integers or booleans, not {array.dtype}. Convert it first.")
    return array


def read_only(array: Array) -> Array:
    """The same memory, but writing to it is an error."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def as_ints(*items: Any) -> Shape:
    """Accept both f(2, 3) and f((2, 3))."""
    return tuple(items[0]) if len(items) == 1 and isinstance(items[0], Sequence) else items


def as_rows(x: Array) -> Array:
    """(…, n) as (rows, n)."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def matrix_product(a: Array, b: Array) -> Array:
    """a @ b for two matrices. `dot` starts sooner, but clears a large result first, and takes 0 · NaN
    for 0 when one side is a single number."""
    is_small = a.size < 4096
    has_a_single_number = a.size <= 1 or b.size <= 1
    return a.dot(b) if is_small and not has_a_single_number else a @ b


def with_axes_back(reduced: Array, dims: Dims, keepdim: bool) -> Array:
    """Put back the axes that a reduction removed, so that its result broadcasts against its input."""
    return reduced if keepdim or dims is None else np.expand_dims(reduced, dims)


def numbered(shape: Shape) -> Array:
    """An array in which each element is its own position."""
    return np.arange(math.prod(shape)).reshape(shape)


def owner_of(array: Array) -> Any:
    """The array whose memory this one uses."""
    return array if array.base is None else array.base


def copied(x: Array, dtype: Any) -> Array:
    """A copy with its axes in the same order in memory. `astype` alone would put an expanded axis last."""
    x = np.asarray(x)
    return (np.where(True, x, x) if 0 in x.strides else x).astype(dtype)


def laid_out_like(model: Array, numbers: Array) -> Array:
    """The numbers, in the same order in memory as those of `model`."""
    if numbers.strides == model.strides and numbers.flags.forc:
        return numbers
    result = np.empty_like(model, numbers.dtype)
    result[...] = numbers
    return result


def shared_dtype(first: Array, *others: Array) -> np.dtype[Any]:
    """Products do not promote, or one float64 array would quietly turn a whole model into float64."""
    dtype: np.dtype[Any] = first.dtype
    for other in others:
        if other.dtype != dtype:
            raise TypeError(
                f"Cannot multiply {dtype} with {other.dtype}. "
                "Convert the input, the state or the model with .float() or .double()."
            )
    return dtype
