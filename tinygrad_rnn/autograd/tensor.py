"""Running an op and recording it, and `Tensor`: an array that remembers where it came from.

A tensor's array is never written to. An update swaps in another, so a recorded graph still sees the
values that it ran on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from . import graph, ops
from .arrays import Array, Op, Vjp, to_array
from .graph import Node, Value
from .in_place import InPlace
from .methods import Dim, Operand, floating
from .scope import current_watcher, grad_enabled


def apply(op: Op, *inputs: Tensor, **options: Any) -> Tensor:
    """Run an op that has one result."""
    return apply_many(op, inputs, options)[0]


def apply_many(op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """Every op passes through here: take out the arrays, compute, record."""
    if watcher := current_watcher.get():
        return watcher.apply(op, inputs, options)
    result, vjp = op(*[x._array for x in inputs], **options)
    return record(op.__name__, inputs, result, vjp)


def record(op: str, inputs: Sequence[Tensor], result: Any, vjp: Vjp | None) -> list[Tensor]:
    """Make tensors of an op's results, and add a node to the graph if a gradient will have to pass through."""
    node = None
    if vjp is not None and grad_enabled.get():
        for x in inputs:
            if x._value.requires_grad:
                node = Node(op, [x._value for x in inputs], result, vjp)
                break
    if type(result) is tuple:
        return [wrap(array, node, index) for index, array in enumerate(result)]
    return [wrap(result, node)]


def wrap(array: Array, node: Node | None = None, index: int = 0) -> Tensor:
    """A tensor around an array that nobody will write to, so it needs no copy."""
    tensor = Tensor.__new__(Tensor)
    tensor._array = array = np.asarray(array)
    tensor._value = Value(array, node if array.dtype.kind == "f" else None, index)
    return tensor


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(to_array(x))


class Tensor(InPlace):
    """An n-dimensional array whose ops are recorded. Make one with `tr.tensor`."""

    __slots__ = ()
    # The base classes hold the rest of PyTorch's methods, and need these two.
    _apply_many, _wrap = staticmethod(apply_many), staticmethod(wrap)

    def __init__(self, data: Any, dtype: Any = None, requires_grad: bool = False) -> None:
        self._array = to_array(data, dtype)
        self._value = Value(self._array)
        self.requires_grad = requires_grad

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
        return self._as_alias(apply(ops.detach, self))

    def named(self, name: str | None) -> Self:
        """Give this tensor a name for pictures, errors and `Trace.values`. Returns the same tensor."""
        self._value.name = name
        return self

    # Each operator hands an op to `apply`. `promote` makes both sides tensors of one dtype.

    def __add__(self, other: Operand) -> Tensor:
        return apply(ops.add, *promote(self, other))

    def __sub__(self, other: Operand) -> Tensor:
        return apply(ops.sub, *promote(self, other))

    def __mul__(self, other: Operand) -> Tensor:
        return apply(ops.mul, *promote(self, other))

    def __truediv__(self, other: Operand) -> Tensor:
        return apply(ops.div, *promote(self, other, floats=True))

    def __matmul__(self, other: Operand) -> Tensor:
        return apply(ops.matmul, self, as_tensor(other))

    def __neg__(self) -> Tensor:
        return apply(ops.neg, self)

    def exp(self) -> Tensor:
        """eˣ of each element."""
        return apply(ops.exp, floating(self))

    def log(self) -> Tensor:
        """The natural logarithm of each element."""
        return apply(ops.log, floating(self))

    def tanh(self) -> Tensor:
        """Each element squeezed into (−1, 1)."""
        return apply(ops.tanh, floating(self))

    def sigmoid(self) -> Tensor:
        """1 / (1 + e⁻ˣ): each element squeezed into (0, 1)."""
        return apply(ops.sigmoid, floating(self))

    def relu(self) -> Tensor:
        """max(x, 0) of each element."""
        return apply(ops.relu, self)

    def sum(self, dim: Dim = None, keepdim: bool = False) -> Tensor:
        """The sum over the axes in `dim`, or over all. With `keepdim` they stay, with size 1."""
        return apply(ops.sum, self, dims=self._axes_to_reduce(dim), keepdim=keepdim)


promote = Tensor._promote
