"""Ways to make a tensor. Floats are float32 unless you ask otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .autograd.arrays import as_ints
from .autograd.tensor import Tensor
from .rng import generator

Size = int | Sequence[int]


def tensor(data: Any, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    """A copy of `data`. Python floats give float32; an ndarray keeps its dtype."""
    return Tensor(data, dtype, requires_grad)


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A copy of the array, where PyTorch would share its memory."""
    return Tensor(ndarray)


def full(size: Size, fill_value: float, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return Tensor(np.full(size, Tensor(fill_value, dtype).numpy()), dtype, requires_grad)


def zeros(*size: Size, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return _floats(np.zeros(as_ints(*size)), dtype, requires_grad)


def ones(*size: Size, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return _floats(np.ones(as_ints(*size)), dtype, requires_grad)


def zeros_like(input: Tensor, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return Tensor(np.zeros(input.shape, input.dtype), dtype, requires_grad)


def ones_like(input: Tensor, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return Tensor(np.ones(input.shape, input.dtype), dtype, requires_grad)


def eye(n: int, m: int | None = None, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return _floats(np.eye(n, m), dtype, requires_grad)


def arange(
    start: float, end: float | None = None, step: float = 1, *, dtype: Any = None, requires_grad: bool = False
) -> Tensor:
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    if values.dtype.kind == "f":
        return _floats(values, dtype, requires_grad)
    return Tensor(values.astype(np.int64), dtype, requires_grad)


def linspace(start: float, end: float, steps: int, *, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    return _floats(np.linspace(start, end, steps), dtype, requires_grad)


def rand(*size: Size, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    """Uniform on [0, 1)."""
    drawn_as: Any = np.float32 if dtype is None else dtype  # rounding from float64 could give 1
    return Tensor(np.asarray(generator().random(as_ints(*size), drawn_as)), dtype, requires_grad)


def randn(*size: Size, dtype: Any = None, requires_grad: bool = False) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _floats(generator().standard_normal(as_ints(*size)), dtype, requires_grad)


def randint(low: int = 0, high: Any = None, size: Any = None, *, dtype: Any = None) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: whole numbers from low up to, not including, high."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence):
        raise TypeError("randint() needs a size, as in randint(0, 10, (3,)).")
    return Tensor(generator().integers(low, high, size), dtype)


def randperm(n: int) -> Tensor:
    return Tensor(generator().permutation(n), np.int64)


def _floats(values: Any, dtype: Any, requires_grad: bool) -> Tensor:
    return Tensor(values, np.float32 if dtype is None else dtype, requires_grad)
