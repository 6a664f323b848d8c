"""NumPy's functions on tensors: they may not cut a graph unnoticed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import Tensor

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
    "clip": "clamp", "max": "amax", "dot": "matmul", "expand_dims": "unsqueeze", "split": "chunk",
    "swapaxes": "transpose", "zeros_like": "zeros_like", "ones_like": "ones_like",
}  # fmt: skip


def call_ufunc(tensor: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """An operator stays ours, whichever side the array is on."""
    if method == "__call__" and ufunc.__name__ in _OPERATORS and not kwargs:
        on_the_left, on_the_right = _OPERATORS[ufunc.__name__]
        left, right = args
        return getattr(tensor, on_the_left)(right) if left is tensor else getattr(tensor, on_the_right)(left)
    return _on_arrays(getattr(ufunc, method), ufunc.__name__, args, kwargs)


def call_function(tensor: Tensor, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _on_arrays(function, function.__name__, args, kwargs)


def _on_arrays(function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a NumPy function on the arrays of the tensors among its arguments, unless that would lose a graph."""

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        if not isinstance(x, Tensor):
            return x
        if name in ("shape", "ndim", "size"):
            return x.array
        if x.value.requires_grad:
            ours = _OUR_NAMES.get(name, name if hasattr(x, name) else None)
            remedy = f"Use tr.{ours}" if ours else "For a gradient, write a @tr.op"
            raise TypeError(
                f"np.{name} would cut this tensor from its graph. {remedy}; "
                "for the value alone, .detach() the tensor first."
            )
        return x.numpy()

    return function(*plain(args), **{key: plain(x) for key, x in kwargs.items()})
