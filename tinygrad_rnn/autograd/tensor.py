"""`Tensor`, an array that remembers where it came from, and how an op is run and recorded.

Nothing ever writes into a tensor's array, so a recorded graph still sees the numbers that it ran on.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import numpy as np

from . import ops
from .graph import Node, Value, gradients
from .ops import Array, Op, Vjp
from .scope import grad_enabled


class Tensor:
    """An array of floats, and its place in the graph."""

    __array_ufunc__: Any = None  # so that NumPy leaves `array * tensor` to us

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        array = np.array(data)
        self.array = array if array.dtype.kind == "f" else array.astype(float)
        self.value = Value(self.array)
        self.value.requires_grad = requires_grad

    @classmethod
    def wrap(cls, array: Array, node: Node | None = None, index: int = 0) -> Self:
        """A tensor for a result of `node`. Nobody will write to the array, so it needs no copy."""
        tensor = cls.__new__(cls)
        tensor.array = np.asarray(array)
        tensor.value = Value(tensor.array, node, index)
        return tensor

    def operands(self, *given: Any) -> Sequence[Self]:
        """The inputs of an operator, as tensors. A number or an array becomes a constant."""
        return [x if isinstance(x, type(self)) else self.wrap(np.array(x, self.array.dtype)) for x in given]

    def numpy(self) -> Array:
        """A copy of the numbers."""
        return self.array.copy()

    def __repr__(self) -> str:
        return f"Tensor({self.array})"

    # Gradients

    @property
    def grad(self) -> Any:
        """A leaf's gradient, summed over every backward() so far. Set it to None to start again."""
        return self.value.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self.value.grad = grad

    def backward(self, *, retain_graph: bool = False) -> None:
        """Add d(self)/d(leaf) to each leaf's `.grad`, and free what the graph saved."""
        if self.array.size != 1 or not self.value.requires_grad:
            raise RuntimeError("backward() starts from one number, computed from tensors with requires_grad=True.")
        for value, grad in gradients({self.value: np.ones_like(self.array)}):
            if value.node is None:
                value.grad = np.array(grad) if value.grad is None else value.grad + grad
            elif not retain_graph:
                value.node.vjp = None

    def detach(self) -> Self:
        """The same numbers with no history: gradients stop here."""
        return apply(ops.detach, self)

    # Each operator hands an op to `apply`. Python calls the __r…__ ones for `2 * x`.

    def __add__(self, other: Any) -> Self:
        return apply(ops.add, *self.operands(self, other))

    def __radd__(self, other: Any) -> Self:
        return apply(ops.add, *self.operands(other, self))

    def __sub__(self, other: Any) -> Self:
        return apply(ops.sub, *self.operands(self, other))

    def __rsub__(self, other: Any) -> Self:
        return apply(ops.sub, *self.operands(other, self))

    def __mul__(self, other: Any) -> Self:
        return apply(ops.mul, *self.operands(self, other))

    def __rmul__(self, other: Any) -> Self:
        return apply(ops.mul, *self.operands(other, self))

    def __truediv__(self, other: Any) -> Self:
        return apply(ops.div, *self.operands(self, other))

    def __rtruediv__(self, other: Any) -> Self:
        return apply(ops.div, *self.operands(other, self))

    def __matmul__(self, other: Any) -> Self:
        return apply(ops.matmul, *self.operands(self, other))

    def __rmatmul__(self, other: Any) -> Self:
        return apply(ops.matmul, *self.operands(other, self))

    def __neg__(self) -> Self:
        return apply(ops.neg, self)

    def exp(self) -> Self:
        """eˣ of each element."""
        return apply(ops.exp, self)

    def log(self) -> Self:
        """The natural logarithm of each element."""
        return apply(ops.log, self)

    def tanh(self) -> Self:
        """Each element squeezed into (−1, 1)."""
        return apply(ops.tanh, self)

    def sigmoid(self) -> Self:
        """1 / (1 + e⁻ˣ): each element squeezed into (0, 1)."""
        return apply(ops.sigmoid, self)

    def sum(self, dim: int | None = None, keepdim: bool = False) -> Self:
        """The sum over one axis, or over all. With `keepdim` the axis stays, with size 1."""
        return apply(ops.sum, self, dims=dim, keepdim=keepdim)


def run_op(op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> tuple[Any, Vjp | None]:
    """Compute, and add a node to the graph if a gradient will pass through. Returns the tensors, and the VJP."""
    arrays, values, needs_node = [], [], False
    for x in inputs:
        arrays.append(x.array)
        values.append(value := x.value)
        needs_node |= value.requires_grad

    result, vjp = op(*arrays, **options)

    node = None
    if needs_node and vjp is not None and grad_enabled.get():
        node = Node(op.__name__, values, vjp, result)
    wrap = inputs[0].wrap
    if type(result) is tuple:
        return tuple([wrap(array, node, index) for index, array in enumerate(result)]), vjp
    return wrap(result, node), vjp


# A tool that wants to see every op puts a function of its own here, which calls the one before it.
dispatch: ContextVar[Callable[..., tuple[Any, Vjp | None]]] = ContextVar("dispatch", default=run_op)


T = TypeVar("T", bound=Tensor)


def apply(op: Op, *inputs: T, **options: Any) -> T:
    """Run an op that has one result. Every op passes through `dispatch`."""
    result: T = dispatch.get()(op, inputs, options)[0]
    return result
