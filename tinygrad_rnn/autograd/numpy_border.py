"""NumPy's protocols: how numbers get out of a tensor, and why NumPy may not cut its graph unnoticed."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from .arrays import Array, Shape, read_only
from .graph import Value

# NumPy sends `ndarray - tensor` to np.subtract. Each such ufunc, with the methods that do its work
# when the tensor is on the left and on the right.
_OPERATORS = {
    "add": ("__add__", "__radd__"),
    "subtract": ("__sub__", "__rsub__"),
    "multiply": ("__mul__", "__rmul__"),
    "divide": ("__truediv__", "__rtruediv__"),
    "power": ("__pow__", "__rpow__"),
    "matmul": ("__matmul__", "__rmatmul__"),
    "equal": ("__eq__", "__eq__"),
    "not_equal": ("__ne__", "__ne__"),
    "less": ("__lt__", "__gt__"),
    "less_equal": ("__le__", "__ge__"),
    "greater": ("__gt__", "__lt__"),
    "greater_equal": ("__ge__", "__le__"),
    "bitwise_and": ("__and__", "__and__"),
    "bitwise_or": ("__or__", "__or__"),
}
_OUR_NAMES = {
    "concatenate": "cat", "hstack": "cat", "vstack": "cat", "stack": "stack", "where": "where", "absolute": "abs",
    "clip": "clamp", "max": "amax", "minimum": "min", "dot": "matmul", "expand_dims": "unsqueeze", "split": "chunk",
    "swapaxes": "transpose", "square": "pow", "zeros_like": "zeros_like", "ones_like": "ones_like",
}  # fmt: skip


class ArrayLike:
    """The part of `Tensor` that only reads its array."""

    __slots__ = ("__weakref__", "_array", "_value")
    _array: Array
    _value: Value

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        shape: Shape = self._array.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, such as `tr.float32`."""
        dtype: np.dtype[Any] = self._array.dtype
        return dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """The size of one axis, or the whole shape."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._array.size

    def item(self) -> Any:
        """The only element, as a Python number. No gradient follows it."""
        return self._array.item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._array.tolist()

    def numpy(self) -> Array:
        """The value as a read-only array. Copy it to change it."""
        if self._value.requires_grad:
            raise RuntimeError(
                "An array cannot carry this tensor's gradient. For the value alone, use .detach().numpy(); "
                "to join tensors and keep the graph, use tr.stack or tr.cat."
            )
        return read_only(self._array)

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self._array.__index__()

    def __format__(self, spec: str) -> str:
        if spec or self.ndim == 0:
            return format(self.item(), spec)
        return str(self)

    def __repr__(self) -> str:
        node, name = self._value.node, self._value.name
        parts = [np.array2string(self._array, precision=4, separator=", ", prefix="tensor(")]
        if name:
            parts.append(f"name={name!r}")
        if self.ndim > 1:
            parts.append(f"shape={self.shape}")
        if self.dtype.name not in ("float32", "int64", "bool"):
            parts.append(f"dtype={self.dtype.name}")
        if node is not None:
            parts.append(f"op={node.op} at {node.step}" if node.step else f"op={node.op}")
        elif self._value.requires_grad:
            parts.append("requires_grad=True")
        return f"tensor({', '.join(parts)})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.__name__ in _OPERATORS and not kwargs:
            on_the_left, on_the_right = _OPERATORS[ufunc.__name__]
            left, right = args
            if left is self:
                return getattr(self, on_the_left)(right)
            return getattr(self, on_the_right)(left)
        return self._through_numpy(getattr(ufunc, method), ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._through_numpy(function, function.__name__, args, kwargs)

    def _through_numpy(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Call a NumPy function on the arrays of the tensors among its arguments, unless that would lose a graph."""

        def plain(x: Any) -> Any:
            if type(x) in (list, tuple):
                return type(x)(map(plain, x))
            if not isinstance(x, ArrayLike):
                return x
            if name in ("shape", "ndim", "size"):
                return x._array
            if x._value.requires_grad:
                ours = _OUR_NAMES.get(name, name if hasattr(self, name) else None)
                remedy = f"Use tr.{ours}" if ours else "For a gradient, write a @tr.op"
                raise TypeError(
                    f"np.{name} would cut this tensor from its graph. {remedy}; "
                    "for the value alone, .detach() the tensor first."
                )
            return x.numpy()

        return function(*plain(args), **{key: plain(x) for key, x in kwargs.items()})
