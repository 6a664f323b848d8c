"""The border with NumPy and Python: how numbers get into a tensor and out again. No calculus here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from .sums import Array, Shape

# NumPy sends `ndarray - tensor` to np.subtract. Each such ufunc, with the methods that do its work.
_OPERATORS = {
    "add": ("add", "radd"), "subtract": ("sub", "rsub"), "multiply": ("mul", "rmul"),
    "divide": ("truediv", "rtruediv"), "power": ("pow", "rpow"), "matmul": ("matmul", "rmatmul"),
    "equal": ("eq", "eq"), "not_equal": ("ne", "ne"), "less": ("lt", "gt"), "less_equal": ("le", "ge"),
    "greater": ("gt", "lt"), "greater_equal": ("ge", "le"), "bitwise_and": ("and", "and"),
    "bitwise_or": ("or", "or"),
}  # fmt: skip
_OUR_NAMES = {
    "concatenate": "cat", "hstack": "cat", "vstack": "cat", "stack": "stack", "where": "where",
    "absolute": "abs", "clip": "clamp", "max": "amax", "dot": "matmul", "expand_dims": "unsqueeze",
    "split": "chunk", "swapaxes": "transpose", "square": "pow", "zeros_like": "zeros_like", "ones_like": "ones_like",
}  # fmt: skip


def to_array(data: Any, dtype: Any = None) -> Array:
    """A private copy of `data`. Python floats give float32; NumPy's keep their dtype."""
    array = np.array(data, dtype)
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    if dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype"):
        return array.astype(np.float32)
    if array.dtype.kind not in "iub" and array.dtype not in (np.float32, np.float64):
        raise TypeError(f"A tensor holds float32, float64, integers or booleans, not {array.dtype}. Convert it first.")
    return array


def common_dtype(operands: Sequence[Any]) -> np.dtype[Any]:
    """PyTorch's rule, under which float32 stays float32: floats outrank integers and integers
    booleans; within a kind, arrays outrank 0-d tensors and those outrank plain numbers."""
    ranked = []
    for x in operands:
        plain = not isinstance(x, ArrayLike)
        dtype = to_array(x.item() if isinstance(x, np.generic) else x).dtype if plain else x.dtype
        ranked.append(("bif".index(dtype.kind.replace("u", "i")), -1 if plain else x.ndim > 0, dtype))
    best = max(rank[:2] for rank in ranked)
    return np.result_type(*[rank[2] for rank in ranked if rank[:2] == best])


def is_array(x: Any) -> bool:
    return isinstance(x, (ArrayLike, np.ndarray))


def index_stages(key: Any) -> list[list[Any]]:
    """x[key] as one indexing or two. PyTorch applies single integers before index arrays, where
    NumPy would take them together and reorder the axes."""
    parts = [
        np.array(part, None if len(part) else int) if isinstance(part, (list, tuple, range)) else part
        for part in (key if isinstance(key, tuple) else [key])
    ]
    single = [hasattr(part, "__index__") and not getattr(part, "ndim", 0) for part in parts]
    if not any(single) or not any(is_array(part) and part.ndim for part in parts):
        return [parts]
    first: list[Any] = []
    then: list[Any] = []
    for part, is_single in zip(parts, single):
        if is_single:
            first.append(int(part))
        elif is_array(part):
            first += [slice(None)] * (part.ndim if part.dtype == bool else 1)
            then.append(part)
        else:
            first.append(part)
            then.append(part if part is ... else slice(None))
    return [first, then]


def read_only(array: Array) -> Array:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


class ArrayLike:
    """The part of `Tensor` that only reads its array, and keeps NumPy from cutting the graph unnoticed."""

    __slots__ = ("__weakref__", "_array")
    _array: Array

    @property
    def requires_grad(self) -> bool: raise NotImplementedError
    @property
    def shape(self) -> Shape: return tuple(self._array.shape)
    @property
    def dtype(self) -> np.dtype[Any]: return np.dtype(self._array.dtype)
    @property
    def ndim(self) -> int: return self._array.ndim

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any: return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int: return self.ndim
    def numel(self) -> int: return self._array.size
    def item(self) -> Any: return self._array.item()
    def tolist(self) -> Any: return self._array.tolist()
    def __len__(self) -> int: return len(self._array)
    def __bool__(self) -> bool: return bool(self._array)
    def __float__(self) -> float: return float(self.item())
    def __int__(self) -> int: return int(self.item())
    def __index__(self) -> int: return self._array.__index__()
    def __format__(self, spec: str) -> str: return format(self.item(), spec) if spec or not self.ndim else str(self)

    def numpy(self) -> Array:
        """The value as a read-only array. Copy it to change it."""
        if self.requires_grad:
            raise RuntimeError(
                "An array cannot carry this tensor's gradient. For the value alone, use .detach().numpy(); "
                "to join tensors and keep the graph, use tr.stack or tr.cat."
            )
        return read_only(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.__name__ in _OPERATORS and not kwargs:
            on_right = args[0] is not self
            return getattr(self, f"__{_OPERATORS[ufunc.__name__][on_right]}__")(args[not on_right])
        return self._through_numpy(getattr(ufunc, method), ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._through_numpy(function, function.__name__, args, kwargs)

    def _through_numpy(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        def plain(x: Any) -> Any:
            if isinstance(x, ArrayLike) and name in ("shape", "ndim", "size"):
                return x._array
            if isinstance(x, ArrayLike) and x.requires_grad:
                ours = _OUR_NAMES.get(name, name if hasattr(self, name) else None)
                raise TypeError(
                    f"np.{name} would cut this tensor from its graph. "
                    f"{f'Use tr.{ours}' if ours else 'For a gradient, write a @tr.op'}; "
                    "for the value alone, .detach() the tensor first."
                )
            if type(x) in (list, tuple):
                return type(x)(map(plain, x))
            return x.numpy() if isinstance(x, ArrayLike) else x

        return function(*plain(args), **{key: plain(x) for key, x in kwargs.items()})
