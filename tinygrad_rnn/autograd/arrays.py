"""NumPy's corner cases: the names of types, how data becomes an array, and undoing a broadcast."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .foreign import refuse_torch

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = tuple[int, ...] | None  # the axes to reduce; None is all

Vjp: TypeAlias = Callable[[Any], Sequence[Any]]
Result: TypeAlias = tuple[Any, Vjp | None]
Op: TypeAlias = Callable[..., Result]

_DEFAULT_INT_IS_32_BITS = np.dtype(int) == np.int32  # as in a browser


def to_array(data: Any, dtype: Any = None) -> Array:
    """A private copy of `data`. Python floats give float32 and ints int64; NumPy's keep their dtype."""
    try:
        array = np.array(data, dtype)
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


def unbroadcast(grad: Array, shape: Shape, op: str) -> Array:
    """Broadcasting used each element many times, so sum the gradient over the axes that it stretched."""
    if grad.shape == shape:
        return grad
    if grad.shape[1:] == shape:  # a bias, at every step
        return np.asarray(grad[0] if len(grad) == 1 else np.add.reduce(grad))
    extra = grad.ndim - len(shape)
    if extra < 0 or any(size not in (1, got) for size, got in zip(shape, grad.shape[extra:])):
        raise ValueError(
            f"The VJP of {op} returned a gradient of shape {grad.shape} for an input of shape {shape}. "
            "Give each gradient its input's shape, or the shape that the input was broadcast to."
        )
    stretched = [extra + axis for axis, size in enumerate(shape) if size == 1]
    return np.asarray(grad.sum((*range(extra), *stretched))).reshape(shape)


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
