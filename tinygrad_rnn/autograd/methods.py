"""The rest of PyTorch's tensor methods. Each only tidies its arguments and names an op."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from . import more_ops, ops
from .arrays import Array, Dims, Op, as_ints, to_array
from .devices import dtype_among
from .dtypes import common_dtype
from .indexing import index_stages, is_array
from .numpy_border import ArrayLike

if TYPE_CHECKING:
    from .tensor import Tensor

Operand: TypeAlias = "Tensor | Array | builtins.float"
Dim: TypeAlias = int | Sequence[int] | None


class Methods(ArrayLike):
    """A base of `Tensor`, which supplies the two functions below."""

    __slots__ = ("_taken_from",)
    _taken_from: Any  # set only on what PyTorch calls a view; see views.py
    _apply_many: ClassVar[Callable[..., list[Tensor]]]
    _wrap: ClassVar[Callable[..., Tensor]]

    @classmethod
    def _apply(cls, op: Op, *inputs: Any, **options: Any) -> Tensor:
        return cls._apply_many(op, inputs, options)[0]

    def _view(self, op: Op, **options: Any) -> Tensor:
        """Run an op whose result is a part of this tensor, so that assigning to the part can reach the whole."""
        view = type(self)._apply_many(op, (self,), options)[0]
        view._taken_from = (self, self._value.shape, op, options, None)
        return view

    def _views(self, op: Op, **options: Any) -> tuple[Tensor, ...]:
        views, shape = type(self)._apply_many(op, (self,), options), self.shape
        for piece, view in enumerate(views):
            view._taken_from = (self, shape, op, options, piece)
        return tuple(views)

    @property
    def _tensor(self) -> Tensor:
        """`self`, for the type checker: only a `Tensor` is ever made of this class."""
        return self  # type: ignore[return-value]

    @classmethod
    def _as_tensor(cls, x: Any) -> Any:
        return x if isinstance(x, Methods) else cls._wrap(to_array(x))

    @classmethod
    def _promote(cls, *operands: Any, floats: bool = False) -> Sequence[Tensor]:
        """The operands as tensors of one dtype, a floating one if `floats`."""
        for x in operands:
            if not isinstance(x, Methods) or x._array.dtype is not operands[0]._array.dtype:
                break
        else:  # the usual case: nothing to convert
            return list(map(floating, operands)) if floats else operands
        converted = [x if np.isscalar(x) else cls._as_tensor(x) for x in operands]
        dtype = common_dtype([*converted, 1.0] if floats else converted)
        return [x._cast(dtype) if isinstance(x, Methods) else cls._wrap(to_array(x, dtype)) for x in converted]

    # Arithmetic

    def __radd__(self, other: Operand) -> Tensor:
        return self._apply(ops.add, *self._promote(other, self))

    def __rsub__(self, other: Operand) -> Tensor:
        return self._apply(ops.sub, *self._promote(other, self))

    def __rmul__(self, other: Operand) -> Tensor:
        return self._apply(ops.mul, *self._promote(other, self))

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self._apply(ops.div, *self._promote(other, self, floats=True))

    def __rmatmul__(self, other: Operand) -> Tensor:
        return self._apply(ops.matmul, self._as_tensor(other), self)

    def __rpow__(self, other: Operand) -> Tensor:
        return self._apply(more_ops.pow, *self._promote(other, self))

    def matmul(self, other: Operand) -> Tensor:
        """`self @ other`: (…, m, k) times (…, k, n) gives (…, m, n). Either may be a vector."""
        return self._apply(ops.matmul, self, self._as_tensor(other))

    def pow(self, other: Operand) -> Tensor:
        """`self ** other`, element by element."""
        base, exponent = self._promote(self, other)
        if np.isscalar(other):
            return self._apply(more_ops.power, base, exponent=exponent.item())
        return self._apply(more_ops.pow, base, exponent)

    def sqrt(self) -> Tensor:
        """The square root of each element."""
        return self._apply(more_ops.sqrt, floating(self))

    def abs(self) -> Tensor:
        """The absolute value of each element. At 0 its slope is 0."""
        return self._apply(more_ops.abs, self)

    __pow__, __abs__ = pow, abs

    def maximum(self, other: Operand) -> Tensor:
        """The larger of the two, element by element. A tie splits the gradient."""
        return self._apply(more_ops.maximum, *self._promote(self, other))

    def clamp(self, min: builtins.float | None = None, max: builtins.float | None = None) -> Tensor:
        """Each element held between two plain numbers. One that was outside gets no gradient."""
        bounds = [bound for bound in (min, max) if bound is not None]
        if not bounds or not all(map(np.isscalar, bounds)):
            raise TypeError("clamp() takes min, max or both, as plain numbers. For a tensor, use tr.maximum.")
        x = self._promote(self, *bounds)[0]
        low = None if min is None else x.dtype.type(min)
        high = None if max is None else x.dtype.type(max)
        return self._apply(more_ops.clamp, x, low=low, high=high)

    # Dtypes

    def to(self, *where: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False) -> Tensor:
        """The same values in another dtype, or this tensor if it has that dtype. A device must be the CPU."""
        dtype = dtype_among(*where, device, dtype)
        return self._tensor if dtype is None else self._cast(dtype)

    def _cast(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self  # type: ignore[return-value]
        return self._apply(more_ops.cast, self, dtype=to_array((), dtype).dtype)

    def float(self) -> Tensor:
        """The same values as float32."""
        return self._cast(np.float32)

    def double(self) -> Tensor:
        """The same values as float64."""
        return self._cast(np.float64)

    def long(self) -> Tensor:
        """The values as int64, rounded toward 0."""
        return self._cast(np.int64)

    def clone(self) -> Tensor:
        """A copy that stays in the graph: its gradient goes on to this tensor."""
        return self._apply(more_ops.cast, self, dtype=self.dtype)

    # Comparisons and masks

    def _compare(self, function: np.ufunc, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._apply(more_ops.discrete, *self._promote(self, other), function=function)

    def __eq__(self, other: object) -> Any:
        return self._compare(np.equal, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(np.not_equal, other)

    def __lt__(self, other: Operand) -> Any:
        return self._compare(np.less, other)

    def __le__(self, other: Operand) -> Any:
        return self._compare(np.less_equal, other)

    def __gt__(self, other: Operand) -> Any:
        return self._compare(np.greater, other)

    def __ge__(self, other: Operand) -> Any:
        return self._compare(np.greater_equal, other)

    def __and__(self, other: Operand) -> Any:
        return self._compare(np.bitwise_and, other)

    def __or__(self, other: Operand) -> Any:
        return self._compare(np.bitwise_or, other)

    def __invert__(self) -> Tensor:
        return self._apply(more_ops.discrete, self, function=np.invert)

    __hash__ = object.__hash__

    # Reductions. `dim` is an axis, several, or None for all; with `keepdim` they stay, with size 1.

    def _axes_to_reduce(self, dim: Dim) -> Dims:
        if dim is None or not self.ndim:
            return None
        return as_ints(dim) or None  # an empty list means all, as in PyTorch

    def mean(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        """The mean over the axes in `dim`, or over all."""
        return self._apply(more_ops.mean, floating(self), dims=self._axes_to_reduce(dim), keepdim=keepdim)

    def amax(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        """The largest element over the axes in `dim`, or over all. Ties share the gradient."""
        return self._apply(more_ops.amax, self, dims=self._axes_to_reduce(dim), keepdim=keepdim)

    def logsumexp(self, dim: Dim, keepdim: bool = False) -> Tensor:
        """log Σ eˣ over the axes in `dim`, without overflow."""
        return self._apply(more_ops.logsumexp, floating(self), dims=self._axes_to_reduce(dim), keepdim=keepdim)

    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The position of the largest element along `dim`, or in the flattened tensor. It has no gradient."""
        return self._apply(more_ops.discrete, self, function=more_ops.argmax, axis=dim, keepdims=keepdim)

    def all(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Whether every element is true, along `dim` or in all."""
        return self._apply(more_ops.discrete, self, function=np.all, axis=dim, keepdims=keepdim)

    def any(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Whether some element is true, along `dim` or in all."""
        return self._apply(more_ops.discrete, self, function=np.any, axis=dim, keepdims=keepdim)

    # Shapes

    def _axis(self, dim: int) -> int:
        return np.lib.array_utils.normalize_axis_index(dim, self.ndim or 1)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The same elements, in the same order, in another shape. One size may be −1, for the rest."""
        return self._view(more_ops.reshape, shape=as_ints(*shape))

    view = reshape

    def permute(self, *dims: int | Sequence[int]) -> Tensor:
        """The axes in another order: `permute(1, 0, 2)` turns (T, B, H) into (B, T, H)."""
        return self._view(more_ops.permute, dims=as_ints(*dims))

    @property
    def T(self) -> Tensor:
        """The axes in reverse order: a matrix's transpose."""
        return self.permute(range(self.ndim)[::-1])

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """Two axes swapped."""
        swapped = {self._axis(dim0): self._axis(dim1), self._axis(dim1): self._axis(dim0)}
        return self.permute([swapped.get(axis, axis) for axis in range(self.ndim)])

    def flip(self, dims: int | Sequence[int], *more: int) -> Tensor:
        """The elements in reverse order along these axes."""
        return self._apply(more_ops.flip, self, dims=as_ints(dims, *more))

    def unsqueeze(self, dim: int) -> Tensor:
        """A new axis of size 1, at position `dim`."""
        return self.reshape(np.expand_dims(self._array, dim).shape)

    def squeeze(self, dim: Dim = None) -> Tensor:
        """Without the axes of size 1: all of them, or those in `dim`."""
        axes = range(self.ndim) if dim is None else [self._axis(d) for d in as_ints(dim)]
        return self.reshape([size for axis, size in enumerate(self.shape) if size != 1 or axis not in axes])

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """The axes from `start_dim` to `end_dim` merged: `flatten(0, 1)` turns (T, B, H) into (T·B, H)."""
        start, end = self._axis(start_dim), self._axis(end_dim) + 1
        if start >= end:
            raise ValueError(f"flatten() needs start_dim before end_dim, got {start_dim} and {end_dim}.")
        return self.reshape(*self.shape[:start], math.prod(self.shape[start:end]), *self.shape[end:])

    def expand(self, *sizes: int | Sequence[int]) -> Tensor:
        """Repeated along axes of size 1, and along new axes in front. A size of −1 stays as it is."""
        wanted = as_ints(*sizes)
        axes_from_the_end = range(-len(wanted), 0)
        shape = tuple(self.shape[axis] if size == -1 else size for axis, size in zip(axes_from_the_end, wanted))
        return self._view(more_ops.expand, shape=shape)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """At most `chunks` pieces along `dim`, equal but for the last."""
        if chunks < 1:
            raise ValueError(f"chunk() needs at least 1 chunk, got {chunks}.")
        return self._views(more_ops.chunk, chunks=chunks, dim=self._axis(dim))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`: (T, B, H) gives T tensors of (B, H)."""
        return self._views(ops.unbind, dim=dim)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind())

    def __getitem__(self, key: Any) -> Tensor:
        if type(key) is int:
            return self._view(more_ops.index, key=(key,))
        x = self._tensor
        for parts in index_stages(key):
            arrays = [self._as_tensor(part) for part in parts if is_array(part)]
            if not arrays:
                x = x._view(more_ops.index, key=tuple(parts))
                continue
            pattern = tuple(np.ndarray if is_array(part) else part for part in parts)
            base, x = x, self._apply(more_ops.index, x, *arrays, key=pattern)
            if all(array.ndim == 0 and array.dtype != bool for array in arrays):  # x[tensor(1)] is a view, as x[1] is
                plain_key = tuple(int(part) if is_array(part) else part for part in parts)
                x._taken_from = (base, base.shape, more_ops.index, {"key": plain_key}, None)
        return x


def floating(x: Any) -> Tensor:
    """The tensor itself if it holds floats, and otherwise as float32."""
    tensor: Tensor = x
    return tensor if tensor._array.dtype.kind == "f" else tensor.float()
