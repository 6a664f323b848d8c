"""Ways to make a tensor. Floats are float32 unless you ask otherwise, and a `device` must be the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .rng import generator
from .tensors import Tensor, wrap
from .tensors.arrays import as_ints, to_array
from .tensors.devices import check_device

Size = int | Sequence[int]


def tensor(data: Any, dtype: Any = None, requires_grad: bool = False, *, device: Any = None) -> Tensor:
    """A copy of `data`. Python floats give float32; an ndarray keeps its dtype."""
    check_device(device)
    return wrap(to_array(data, dtype)).requires_grad_(requires_grad)


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A copy of the array, where PyTorch would share its memory."""
    return tensor(ndarray)


def LongTensor(data: Any) -> Tensor:
    """PyTorch's older way to write `tensor(data, dtype=long)`. One number is a size, and gives that many zeros."""
    if isinstance(data, (int, np.integer)):
        return zeros(int(data), dtype=np.int64)
    return tensor(data, np.int64)


def full(
    size: Size, fill_value: float, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """One number in every place of a tensor of shape `size`."""
    filling = to_array(fill_value, dtype)
    return tensor(np.full(size, filling), dtype, requires_grad, device=device)


def zeros(*size: Size, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Zeros, in the shape given as `zeros(2, 3)` or `zeros((2, 3))`."""
    return _floats(np.zeros(as_ints(*size)), dtype, device, requires_grad)


def empty(*size: Size, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """A tensor to fill in later. It starts as `zeros`."""
    return zeros(*size, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(*size: Size, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Ones, in the shape given as `ones(2, 3)` or `ones((2, 3))`."""
    return _floats(np.ones(as_ints(*size)), dtype, device, requires_grad)


def zeros_like(input: Tensor, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Zeros with the shape and dtype of `input`."""
    return tensor(np.zeros(input.shape, input.dtype), dtype, requires_grad, device=device)


def ones_like(input: Tensor, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Ones with the shape and dtype of `input`."""
    return tensor(np.ones(input.shape, input.dtype), dtype, requires_grad, device=device)


def eye(n: int, m: int | None = None, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """The identity matrix, (n, n) or (n, m)."""
    return _floats(np.eye(n, m), dtype, device, requires_grad)


def arange(
    start: float, end: float | None = None, step: float = 1,
    *, dtype: Any = None, device: Any = None, requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """`arange(end)` or `arange(start, end, step)`: the numbers from start up to, not including, end."""
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    if values.dtype.kind == "f":
        return _floats(values, dtype, device, requires_grad)
    return tensor(values.astype(np.int64), dtype, requires_grad, device=device)


def linspace(
    start: float, end: float, steps: int, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`steps` evenly spaced numbers from start to end, both included."""
    return _floats(np.linspace(start, end, steps), dtype, device, requires_grad)


def rand(*size: Size, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Uniform on [0, 1)."""
    drawn_as: Any = np.float32 if dtype is None else dtype  # rounding from float64 could give 1
    return _floats(generator().random(as_ints(*size), drawn_as), dtype, device, requires_grad)


def randn(*size: Size, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _floats(generator().standard_normal(as_ints(*size)), dtype, device, requires_grad)


def randint(low: int = 0, high: Any = None, size: Any = None, *, dtype: Any = None, device: Any = None) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: integers from low up to, not including, high."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence):
        raise TypeError("randint() needs a size, as in randint(0, 10, (3,)).")
    return tensor(generator().integers(low, high, size), dtype, device=device)


def randperm(n: int, *, device: Any = None) -> Tensor:
    """The numbers from 0 to n − 1, shuffled."""
    return tensor(generator().permutation(n), np.int64, device=device)


def _floats(values: Any, dtype: Any, device: Any, requires_grad: bool) -> Tensor:
    return tensor(values, np.float32 if dtype is None else dtype, requires_grad, device=device)
