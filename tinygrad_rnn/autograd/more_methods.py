"""More of PyTorch's tensor methods. Nearly all are made of other methods, so their gradients come for free."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..rng import generator
from . import devices, more_ops
from .arrays import Array, as_ints
from .methods import Dim, Methods, Operand, floating

if TYPE_CHECKING:
    from .tensor import Tensor


class Chosen(NamedTuple):
    """Some elements of a tensor, and their positions along one axis."""

    values: Tensor
    indices: Tensor


class MoreMethods(Methods):
    """A base of `Tensor`."""

    __slots__ = ()

    # Arithmetic

    def sin(self) -> Tensor:
        """The sine of each element, in radians."""
        return self._apply(more_ops.sin, floating(self))

    def cos(self) -> Tensor:
        """The cosine of each element, in radians."""
        return self._apply(more_ops.cos, floating(self))

    def div(self, other: Operand) -> Tensor:
        """`self / other`, element by element."""
        return self._tensor / other

    def bmm(self, mat2: Tensor) -> Tensor:
        """One matrix product for each row of a batch: (B, m, k) times (B, k, n) gives (B, m, n)."""
        if self.ndim != 3 or mat2.ndim != 3 or len(self) != len(mat2):
            raise ValueError(f"bmm() takes (B, m, k) and (B, k, n), not {self.shape} and {mat2.shape}. `@` broadcasts.")
        return self.matmul(mat2)

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`value` where the boolean `mask` holds, and this tensor elsewhere."""
        mask = self._as_tensor(mask)
        if mask.dtype != bool:
            raise TypeError(f"masked_fill() needs a boolean mask, not {mask.dtype}. Use a comparison, such as m == 0.")
        filling = value.to(self.dtype) if isinstance(value, Methods) else self._as_tensor(np.array(value, self.dtype))
        return self._apply(more_ops.where, mask, filling, self)

    def norm(self, p: builtins.float | str = 2, dim: Dim = None, keepdim: bool = False) -> Tensor:
        """(Σ |x|ᵖ)^(1/p) over the axes in `dim`, or over all, for p from 1 to ∞. At 0 its slope is 0."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or not p >= 1:
            raise ValueError(f"norm() takes a p of at least 1, or 'fro', not {p!r}.")
        sizes = floating(self).abs()
        if p == math.inf:
            return sizes.amax(dim, keepdim)
        # Divide by the peak first, or the square of a gradient that has vanished or exploded would be 0 or ∞.
        dims = self._axes_to_reduce(dim)
        peak = sizes._array.max(dims, keepdims=True, initial=0)
        scale = self._as_tensor(np.where((peak > 0) & (peak < math.inf), peak, 1))
        total = ((sizes / scale) ** p).sum(dim, keepdim=True)
        is_zero = self._as_tensor(peak == 0)  # the root's slope there is infinite, so step around it
        norm: Tensor = (total.masked_fill(is_zero, 1) ** (1 / p) * scale).masked_fill(is_zero, 0)
        return norm if keepdim else norm.squeeze(dims)

    # Choosing elements

    def max(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        """The largest element; along `dim`, the pair (values, indices); with another tensor, `maximum`."""
        if dim is None:
            return self.amax()
        if isinstance(dim, Methods):
            return self.maximum(dim)
        return self._first_choice(np.argmax, dim, keepdim)

    def min(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        """The smallest element; along `dim`, the pair (values, indices); with another tensor, the smaller of each."""
        if dim is None:
            return _reversed_order(_reversed_order(self._tensor).amax())
        if isinstance(dim, Methods):
            a, b = map(_reversed_order, self._promote(self, dim))
            return _reversed_order(a.maximum(b))
        return self._first_choice(np.argmin, dim, keepdim)

    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Chosen:
        """The k largest elements along `dim`, or smallest, in order, as (values, indices): (…, n) gives (…, k)."""
        axis = self._axis(dim)
        if not self.ndim or not 0 <= k <= self.shape[axis]:
            raise ValueError(f"topk() cannot take {k} elements along axis {dim} of shape {self.shape}.")
        return self._chosen(
            self._apply(more_ops.discrete, self, function=_ranks, k=k, axis=axis, largest=largest), axis
        )

    def multinomial(self, num_samples: int, replacement: bool = False) -> Tensor:
        """Positions drawn in proportion to these weights: (n,) gives (num_samples,), and (B, n) (B, num_samples)."""
        weights = self._array
        if self.ndim not in (1, 2) or num_samples < 1:
            raise ValueError(f"multinomial() draws 1 or more from (n,) or (B, n); got {num_samples} from {self.shape}.")
        if not (np.isfinite(weights).all() and (weights >= 0).all()):
            raise ValueError("multinomial() takes finite weights of at least 0. For logits, take the softmax first.")
        needed = 1 if replacement else num_samples
        if (np.count_nonzero(weights, axis=-1) < needed).any():
            raise ValueError(f"multinomial() needs at least {needed} weights above 0 in each row for this draw.")
        # The noise is drawn outside the op, so that running the op again gives the same choice.
        if replacement:
            uniform = generator().random((*self.shape[:-1], num_samples))
            return self._apply(more_ops.discrete, self, function=_draws_with_replacement, uniform=uniform)
        waits = generator().exponential(size=self.shape)
        return self._apply(more_ops.discrete, self, function=_first_to_arrive, waits=waits, count=num_samples)

    def _first_choice(self, function: Any, dim: int, keepdim: bool) -> Chosen:
        x, axis = self._tensor, self._axis(dim)
        if not self.ndim:
            x, keepdim = x[None], False
        indices = self._apply(more_ops.discrete, x, function=function, axis=axis, keepdims=True)
        chosen = x._chosen(indices.long(), axis)
        return chosen if keepdim else Chosen(chosen.values.squeeze(axis), chosen.indices.squeeze(axis))

    def _chosen(self, indices: Tensor, axis: int) -> Chosen:
        key: list[Any] = list(np.indices(indices.shape, sparse=True))
        key[axis] = indices
        return Chosen(self[tuple(key)], indices)

    # Shapes

    def t(self) -> Tensor:
        """A matrix's transpose: (m, n) gives (n, m)."""
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices, and this has shape {self.shape}. Use transpose(dim0, dim1).")
        return self.T

    def contiguous(self) -> Tensor:
        """The same values. Nothing here needs this call, since `view` takes any tensor."""
        return self._tensor if self._array.flags.c_contiguous else self.clone()

    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """The slice `start : start + length` along `dim`."""
        axis = self._axis(dim)
        first = start + self.shape[axis] if start < 0 else start
        if not 0 <= first <= first + length <= self.shape[axis]:
            raise IndexError(f"Axis {dim} of shape {self.shape} does not have {length} elements from {start} on.")
        earlier_axes = [slice(None)] * axis
        return self[*earlier_axes, first : first + length]

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Pieces along `dim` of one size, but for the last, or of the sizes listed."""
        length = self.shape[self._axis(dim)]
        if isinstance(split_size, Sequence):
            sizes = list(split_size)
        elif split_size >= 1:
            sizes = [min(split_size, length - start) for start in range(0, length, split_size)] or [0]
        else:
            raise ValueError(f"split() needs a size of at least 1, got {split_size}.")
        if sum(sizes) != length:
            raise ValueError(f"The sizes {sizes} do not add up to {length}, the size of axis {dim}.")
        starts = itertools.accumulate(sizes, initial=0)
        return tuple(self.narrow(dim, start, size) for start, size in zip(starts, sizes))

    # Dtypes and devices

    @property
    def device(self) -> devices.device:
        """Always `device("cpu")`."""
        return devices.device("cpu")

    def cpu(self) -> Tensor:
        """This tensor, which is on the CPU already."""
        return self._tensor

    def type(self, dtype: Any) -> Tensor:
        """`to(dtype)`."""
        return self.to(dtype=dtype)

    def new_zeros(
        self, *size: int | Sequence[int], dtype: Any = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        """Zeros of the given size, with this tensor's dtype unless another is given."""
        devices.check_device(device)
        zeros: Tensor = self._as_tensor(np.zeros(as_ints(*size), self.dtype))
        return zeros.to(dtype).requires_grad_(requires_grad)


def _reversed_order(x: Tensor) -> Tensor:
    """The largest becomes the smallest. Booleans and unsigned integers have no minus."""
    return -x if x.dtype.kind == "f" else ~x


def _ranks(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    """The positions of the top k. Of equal elements the earlier comes first, and NaN is the largest."""
    if largest:
        from_the_end = np.argsort(np.flip(x, axis), axis, stable=True)
        order = x.shape[axis] - 1 - np.flip(from_the_end, axis)
    else:
        order = np.argsort(x, axis, stable=True)
    return np.asarray(order.take(np.arange(k), axis), np.int64)


def _draws_with_replacement(weights: Array, *, uniform: Array) -> Array:
    """Lay each row's weights end to end, and see in which one each uniform number falls."""
    ends = np.cumsum(np.atleast_2d(weights), -1, dtype=np.float64)
    rows = [np.searchsorted(row / row[-1], u, side="right") for row, u in zip(ends, np.atleast_2d(uniform))]
    return np.array(rows, np.int64).reshape(uniform.shape)


@np.errstate(divide="ignore")  # a weight of 0 never arrives
def _first_to_arrive(weights: Array, *, waits: Array, count: int) -> Array:
    """If each waits an exponential time divided by its weight, they arrive as draws without replacement do."""
    log_times = np.log(waits) - np.log(weights, dtype=np.float64)
    return _ranks(log_times, k=count, axis=-1, largest=False)
