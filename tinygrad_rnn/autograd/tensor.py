"""`Tensor`: an array that remembers where it came from.

Its methods only tidy their arguments and hand an op to `apply`, at the end of this file. The array
inside is never written to. An update swaps in another, so a recorded graph still sees the values
that it ran on.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from . import graph, ops
from .arrays import ArrayLike, common_dtype, index_stages, is_array, to_array
from .graph import Node, Value, Vjp
from .memory import aligned
from .scope import current_watcher, grad_enabled
from .sums import Array, Shape

Operand: TypeAlias = "Tensor | Array | builtins.float"
Dim: TypeAlias = int | Sequence[int] | None


class Tensor(ArrayLike):
    """An n-dimensional array whose ops are recorded. Make one with `tr.tensor`."""

    __slots__ = ("_value",)

    def __init__(self, data: Any, dtype: Any = None, requires_grad: bool = False) -> None:
        self._array = to_array(data, dtype)
        self._value = Value(self._array)
        self.requires_grad = requires_grad

    # Gradients

    @property
    def requires_grad(self) -> bool:
        return self._value.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"Only floats have gradients, and this is {self.dtype}. Write 1.0 for 1, or .float().")
        if not (wanted or self.is_leaf):
            raise RuntimeError("This tensor is the result of an op. To stop its gradient, use .detach().")
        self._value.requires_grad = wanted
        if wanted and self.is_leaf:
            self._rebind(self._array)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        return self._value.node is None

    @property
    def grad(self) -> Tensor | None:
        """The sum of every backward() so far. The result of an op has one only after `retain_grad()`."""
        value = self._value
        return _Grad(value) if value.retains and value.grad is not None else None

    @grad.setter
    def grad(self, grad: Tensor | Array | None) -> None:
        self._value.grad = None if grad is None else self._fitted(grad, "grad")

    def retain_grad(self) -> None:
        if not self.requires_grad:
            raise RuntimeError("This tensor gets no gradient to retain. Give an input requires_grad=True.")
        if not self._value.retains:
            self._value.retains, self._value.grad = True, None

    def backward(self, gradient: Operand | None = None, retain_graph: bool = False) -> None:
        """Add d(self)/d(leaf) to every leaf's `.grad`, then free what the graph saved."""
        if not self.requires_grad:
            raise RuntimeError(
                "This tensor has no graph to go back through: no input had requires_grad=True, "
                "or it was made under no_grad() or after detach()."
            )
        if gradient is None and self.numel() != 1:
            raise RuntimeError(
                f"backward() needs one number to start from, and this tensor has shape {self.shape}. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
            )
        seed = np.ones_like(self._array) if gradient is None else self._fitted(gradient, "gradient")
        graph.backward(self._value, seed, retain_graph)

    def detach(self) -> Tensor:
        """The same value with no history: gradients stop here."""
        return apply(ops.detach, self)

    # Names, for pictures and errors

    @property
    def name(self) -> str | None:
        return self._value.name

    def named(self, name: str | None) -> Self:
        self._value.name = name
        return self

    def __repr__(self) -> str:
        node = self._value.node
        facts = {
            "name": self.name and repr(self.name),
            "shape": self.ndim > 1 and self.shape,
            "dtype": self.dtype.name not in ("float32", "int64", "bool") and self.dtype.name,
            "requires_grad": node is None and self.requires_grad,
            "op": node and (f"{node.op} at {node.step}" if node.step else node.op),
        }
        numbers = np.array2string(self._array, precision=4, separator=", ", prefix="tensor(")
        return f"tensor({numbers}{''.join(f', {key}={fact}' for key, fact in facts.items() if fact)})"

    # Updates

    @property
    def data(self) -> Tensor:
        """The value alone. Assign to it to update a parameter without recording anything."""
        return self.detach()

    @data.setter
    def data(self, data: Operand) -> None:
        self._rebind(self._fitted(data, "data"))

    def _rebind(self, array: Array) -> None:
        weight = self.is_leaf and self.requires_grad
        self._array = aligned(array) if weight and array.ndim == 2 else array
        self._value.dtype = array.dtype
        if weight or (self.is_leaf and self._value.shown is not None):
            self._value.shown = self._array

    def _fitted(self, data: Operand, role: str) -> Array:
        array = np.asarray(data._array, self.dtype) if isinstance(data, Tensor) else to_array(data, self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"The {role} of a tensor of shape {self.shape} must have that shape, not {array.shape}.")
        return array

    def _update(self, result: Tensor) -> Self:
        """`x += y` computes x + y, and then x becomes the result."""
        if self.is_leaf and self.requires_grad and grad_enabled.get():
            raise RuntimeError("Update a leaf that requires its gradient under tr.no_grad(), or through .data.")
        if result.dtype.kind != self.dtype.kind:
            raise TypeError(f"A {result.dtype} result cannot update a {self.dtype} tensor. Write x = x + y.")
        result = result.to(self.dtype).named(self.name)
        array = self._fitted(result, "update")
        if isinstance(self, _Grad) or (self.requires_grad and not grad_enabled.get()):
            self._rebind(array)  # a parameter keeps its place in the graph, and its .grad
        else:
            self._array, self._value = result._array, result._value
        return self

    def __iadd__(self, other: Operand) -> Self: return self._update(self + other)
    def __isub__(self, other: Operand) -> Self: return self._update(self - other)
    def __imul__(self, other: Operand) -> Self: return self._update(self * other)
    def __itruediv__(self, other: Operand) -> Self: return self._update(self / other)
    def __ipow__(self, other: Operand) -> Self: return self._update(self**other)
    def __imatmul__(self, other: Operand) -> Self: return self._update(self @ other)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "A tensor never changes in place. Build a new one with tr.stack, tr.cat or tr.where, "
            "or assign a whole array to .data."
        )

    # Arithmetic

    def __add__(self, other: Operand) -> Tensor: return apply(ops.add, *promote(self, other))
    def __radd__(self, other: Operand) -> Tensor: return apply(ops.add, *promote(other, self))
    def __sub__(self, other: Operand) -> Tensor: return apply(ops.sub, *promote(self, other))
    def __rsub__(self, other: Operand) -> Tensor: return apply(ops.sub, *promote(other, self))
    def __mul__(self, other: Operand) -> Tensor: return apply(ops.mul, *promote(self, other))
    def __rmul__(self, other: Operand) -> Tensor: return apply(ops.mul, *promote(other, self))
    def __truediv__(self, other: Operand) -> Tensor: return apply(ops.div, *promote(self, other, floats=True))
    def __rtruediv__(self, other: Operand) -> Tensor: return apply(ops.div, *promote(other, self, floats=True))
    def __matmul__(self, other: Operand) -> Tensor: return apply(ops.matmul, self, as_tensor(other))
    def __rmatmul__(self, other: Operand) -> Tensor: return apply(ops.matmul, as_tensor(other), self)
    def __neg__(self) -> Tensor: return apply(ops.neg, self)
    def __rpow__(self, other: Operand) -> Tensor: return apply(ops.pow, *promote(other, self))

    def __pow__(self, other: Operand) -> Tensor:
        base, exponent = promote(self, other)
        if np.isscalar(other):
            return apply(ops.power, base, exponent=exponent.item())
        return apply(ops.pow, base, exponent)

    def exp(self) -> Tensor: return apply(ops.exp, floating(self))
    def log(self) -> Tensor: return apply(ops.log, floating(self))
    def sqrt(self) -> Tensor: return apply(ops.sqrt, floating(self))
    def tanh(self) -> Tensor: return apply(ops.tanh, floating(self))
    def sigmoid(self) -> Tensor: return apply(ops.sigmoid, floating(self))
    def relu(self) -> Tensor: return apply(ops.relu, self)
    def abs(self) -> Tensor: return apply(ops.abs, self)
    def maximum(self, other: Operand) -> Tensor: return apply(ops.maximum, *promote(self, other))

    __abs__, pow, matmul = abs, __pow__, __matmul__

    def clamp(self, min: builtins.float | None = None, max: builtins.float | None = None) -> Tensor:
        bounds = [bound for bound in (min, max) if bound is not None]
        if not bounds or not all(map(np.isscalar, bounds)):
            raise TypeError("clamp() takes min, max or both, as plain numbers. For a tensor, use tr.maximum.")
        x = promote(self, *bounds)[0]
        low, high = (None if bound is None else x.dtype.type(bound) for bound in (min, max))
        return apply(ops.clamp, x, low=low, high=high)

    def to(self, dtype: Any) -> Tensor:
        return self if self.dtype == dtype else apply(ops.cast, self, dtype=to_array((), dtype).dtype)

    def float(self) -> Tensor: return self.to(np.float32)
    def double(self) -> Tensor: return self.to(np.float64)
    def long(self) -> Tensor: return self.to(np.int64)
    def clone(self) -> Tensor: return apply(ops.cast, self, dtype=self.dtype)

    # Comparisons and masks

    def _compare(self, function: np.ufunc, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return apply(ops.discrete, *promote(self, other), function=function)

    def __eq__(self, other: object) -> Any: return self._compare(np.equal, other)
    def __ne__(self, other: object) -> Any: return self._compare(np.not_equal, other)
    def __lt__(self, other: Operand) -> Any: return self._compare(np.less, other)
    def __le__(self, other: Operand) -> Any: return self._compare(np.less_equal, other)
    def __gt__(self, other: Operand) -> Any: return self._compare(np.greater, other)
    def __ge__(self, other: Operand) -> Any: return self._compare(np.greater_equal, other)
    def __and__(self, other: Operand) -> Any: return self._compare(np.bitwise_and, other)
    def __or__(self, other: Operand) -> Any: return self._compare(np.bitwise_or, other)
    def __invert__(self) -> Tensor: return apply(ops.discrete, self, function=np.invert)

    __hash__ = object.__hash__

    # Reductions

    def _reduce(self, op: ops.Op, dim: Dim, keepdim: bool) -> Tensor:
        dims = None if dim is None or not self.ndim else as_ints(dim) or None
        return apply(op, self, dims=dims, keepdim=keepdim)

    def sum(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        return self._reduce(ops.sum, dim, keepdim)

    def mean(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        return floating(self)._reduce(ops.mean, dim, keepdim)

    def amax(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        return self._reduce(ops.amax, dim, keepdim)

    def logsumexp(self, dim: Dim, keepdim: bool = False) -> Tensor:
        return floating(self)._reduce(ops.logsumexp, dim, keepdim)

    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return apply(ops.discrete, self, function=np.argmax, axis=dim, keepdims=keepdim)

    def all(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return apply(ops.discrete, self, function=np.all, axis=dim, keepdims=keepdim)

    def any(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return apply(ops.discrete, self, function=np.any, axis=dim, keepdims=keepdim)

    # Shapes

    def reshape(self, *shape: int | Sequence[int]) -> Tensor: return apply(ops.reshape, self, shape=as_ints(*shape))
    def permute(self, *dims: int | Sequence[int]) -> Tensor: return apply(ops.permute, self, dims=as_ints(*dims))
    def unsqueeze(self, dim: int) -> Tensor: return self.reshape(np.expand_dims(self._array, dim).shape)
    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]: return tuple(run(ops.unbind, [self], {"dim": dim}))
    def __iter__(self) -> Iterator[Tensor]: return iter(self.unbind())

    view = reshape

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def flip(self, dims: int | Sequence[int], *more: int) -> Tensor:
        return apply(ops.flip, self, dims=as_ints(dims, *more))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        dims, a, b = list(range(self.ndim or 1)), self._axis(dim0), self._axis(dim1)
        dims[a], dims[b] = b, a
        return self.permute(dims[: self.ndim])

    def squeeze(self, dim: Dim = None) -> Tensor:
        axes = range(self.ndim) if dim is None else [self._axis(d) for d in as_ints(dim)]
        return self.reshape([size for axis, size in enumerate(self.shape) if size != 1 or axis not in axes])

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        start, end = self._axis(start_dim), self._axis(end_dim) + 1
        if start >= end:
            raise ValueError(f"flatten() needs start_dim before end_dim, got {start_dim} and {end_dim}.")
        return self.reshape(*self.shape[:start], int(np.prod(self.shape[start:end])), *self.shape[end:])

    def expand(self, *sizes: int | Sequence[int]) -> Tensor:
        wanted = as_ints(*sizes)
        shape = tuple(self.shape[i - len(wanted)] if size == -1 else size for i, size in enumerate(wanted))
        return apply(ops.expand, self, shape=shape)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        if chunks < 1:
            raise ValueError(f"chunk() needs at least 1 chunk, got {chunks}.")
        return tuple(run(ops.chunk, [self], {"chunks": chunks, "dim": self._axis(dim)}))

    def __getitem__(self, key: Any) -> Tensor:
        if type(key) is int:
            return apply(ops.index, self, key=(key,))
        x = self
        for parts in index_stages(key):
            arrays = [as_tensor(part) for part in parts if is_array(part)]
            x = apply(ops.index, x, *arrays, key=tuple(np.ndarray if is_array(part) else part for part in parts))
        return x

    def _axis(self, dim: int) -> int:
        return np.lib.array_utils.normalize_axis_index(dim, self.ndim or 1)


class _Grad(Tensor):
    """What `.grad` hands out. Updating it, as in `p.grad.data /= n`, updates the stored gradient."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Value) -> None:
        assert owner.grad is not None
        self._array, self._value, self._owner = owner.grad, Value(owner.grad), owner

    def _rebind(self, array: Array) -> None:
        if self._owner.grad is self._array:
            self._owner.grad = array
        self._array = array


def as_ints(*items: Any) -> Shape:
    """Accept both f(2, 3) and f((2, 3))."""
    return tuple(items[0]) if len(items) == 1 and isinstance(items[0], Sequence) else items


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(to_array(x))


def floating(x: Tensor) -> Tensor:
    return x if x._array.dtype.kind == "f" else x.float()


def promote(*operands: Any, floats: bool = False) -> Sequence[Tensor]:
    """The operands as tensors of one dtype."""
    for x in operands:
        if not isinstance(x, Tensor) or x._array.dtype is not operands[0]._array.dtype:
            break
    else:
        return list(map(floating, operands)) if floats else operands
    converted = [x if np.isscalar(x) else as_tensor(x) for x in operands]
    dtype = common_dtype([*converted, 1.0] if floats else converted)
    return [x.to(dtype) if isinstance(x, Tensor) else wrap(to_array(x, dtype)) for x in converted]


def wrap(array: Array, node: Node | None = None, index: int = 0) -> Tensor:
    """A tensor around an array that nobody will write to, so it needs no copy."""
    tensor = Tensor.__new__(Tensor)
    tensor._array = array = np.asarray(array)  # NumPy returns a scalar where a 0-d array is due
    tensor._value = Value(array, node if array.dtype.kind == "f" else None, index)
    return tensor


def apply(op: ops.Op, *inputs: Tensor, **options: Any) -> Tensor:
    """Run an op that has one result."""
    return run(op, inputs, options)[0]


def run(op: ops.Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """Every op passes through here: unwrap the arrays, compute, record."""
    if watcher := current_watcher.get():
        return watcher.run(op, inputs, options)
    result, vjp = op(*[x._array for x in inputs], **options)
    return record(op.__name__, inputs, result, vjp)


def record(op: str, inputs: Sequence[Tensor], result: Any, vjp: Vjp | None) -> list[Tensor]:
    """Wrap an op's results, and add a node to the graph if a gradient will have to pass through."""
    values, tracked = [], False
    for x in inputs:
        values.append(x._value)
        tracked |= x._value.requires_grad
    node = Node(op, values, result, vjp) if tracked and vjp and grad_enabled.get() else None
    if type(result) is tuple:
        return [wrap(y, node, index) for index, y in enumerate(result)]
    return [wrap(result, node)]
