"""PyTorch's corner cases: `.grad`, `.data`, `+=` and copies, for tensors whose arrays never change.

Each update gives the tensor another array. A graph that was recorded earlier keeps the old one.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import mistakes, ops
from .arrays import Array, to_array
from .graph import Value
from .memory import aligned
from .methods import Methods, Operand
from .more_methods import MoreMethods
from .scope import grad_enabled
from .views import Link, links_of, links_through

if TYPE_CHECKING:
    from .tensor import Tensor


class Updatable(MoreMethods):
    """A base of `Tensor`."""

    __slots__ = ("_grad_of",)
    _grad_of: Value  # set only on what `.grad` hands out, so that `p.grad /= n` reaches the stored gradient

    @property
    def name(self) -> str | None:
        """What `named()` has called this tensor. A module names its parameters."""
        return self._value.name

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor. A parameter is a leaf."""
        return self._value.node is None

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded, so that backward() can reach it."""
        return self._value.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"Only floats have gradients, and this is {self.dtype}. Write 1.0 for 1, or .float().")
        if not wanted and not self.is_leaf:
            raise RuntimeError("This tensor is the result of an op. To stop its gradient, use .detach().")
        self._value.requires_grad = wanted
        if wanted and self.is_leaf:
            self._taken_from = []  # a weight stands alone
            self._replace_array(self._array)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        """The sum of every backward() so far. The result of an op has one only after `retain_grad()`."""
        if self._value.node is not None and not self._value.retains:
            mistakes.warn_of_grad_of_a_result(self._value.node.op)
            return None
        if self._value.grad is None:
            return None
        grad = type(self)._wrap(self._value.grad)
        grad._grad_of = self._value
        grad._taken_from = [Link(weakref.ref(self), self.shape, None, {}, None)]
        return grad

    @grad.setter
    def grad(self, grad: Tensor | Array | None) -> None:
        if grad is None:
            self._value.grad, self._value.grad_use = None, mistakes.GradUse.UNUSED
        else:
            self._value.grad = self._fitted(grad, "grad")

    def retain_grad(self) -> None:
        """Keep this result's gradient in `.grad` from now on, as a leaf's is kept."""
        if not self.requires_grad:
            raise RuntimeError("This tensor gets no gradient to retain. Give an input requires_grad=True.")
        if not self._value.retains:
            self._value.retains, self._value.grad = True, None

    @property
    def data(self) -> Tensor:
        """The value alone. Assign to it to update a parameter without recording anything."""
        return self._tensor.detach()

    @data.setter
    def data(self, data: Operand) -> None:
        self._check_not_part_of_a_weight()
        self._replace_array(self._fitted(data, "data"))
        if not hasattr(self, "_grad_of"):
            self._taken_from = []

    def _check_not_part_of_a_weight(self) -> None:
        links = links_of(self)
        if links and all(link.moves_elements for link in links):
            whole = links[-1].base()
            if whole is not None and whole.is_leaf and whole.requires_grad:
                mistakes.warn_of_data_of_a_part(whole._value)

    def _as_alias(self, detached: Tensor) -> Tensor:
        """Note where a detached tensor came from, so that `p.data[0] = 0` can reach p."""
        detached._taken_from = links_through(self, ops.detach)
        return detached

    def __iadd__(self, other: Operand) -> Self:
        return self._become(self._tensor + other)

    def __isub__(self, other: Operand) -> Self:
        return self._become(self._tensor - other)

    def __imul__(self, other: Operand) -> Self:
        return self._become(self._tensor * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self._become(self._tensor / other)

    def __ipow__(self, other: Operand) -> Self:  # type: ignore[override, misc]
        return self._become(self.pow(other))

    def __imatmul__(self, other: Operand) -> Self:
        return self._become(self.matmul(other))

    def _become(self, result: Tensor) -> Self:
        """`x += y` computes x + y, and then x becomes the result. A tensor that x was taken from stays as it is."""
        if self.is_leaf and self.requires_grad and grad_enabled.get():
            raise RuntimeError("Update a leaf that requires its gradient under tr.no_grad(), or through .data.")
        self._check_can_hold(result)
        result = result._cast(self.dtype).named(self.name)
        if hasattr(self, "_grad_of") or (self.requires_grad and not grad_enabled.get()):
            self._replace_array(result._array)  # a parameter keeps its place in the graph, and its .grad
        else:
            self._array, self._value = result._array, result._value
        return self

    def _check_can_hold(self, result: Tensor) -> None:
        if result.dtype.kind != self.dtype.kind:
            raise TypeError(
                f"A {result.dtype} result cannot update a {self.dtype} tensor. "
                "Start from floats, as in tr.zeros(1), or write x = x + y."
            )
        if result.shape != self.shape:
            raise ValueError(f"The update of a tensor of shape {self.shape} must have that shape, not {result.shape}.")

    def _replace_array(self, array: Array) -> None:
        """Other numbers, in the same place in the graph."""
        if hasattr(self, "_grad_of") and self._grad_of.grad is self._array:
            self._grad_of.grad = array  # this tensor is another's `.grad`, and still up to date
        is_weight = self.is_leaf and self.requires_grad
        if is_weight and array is not self._array:
            mistakes.note_update(self._value)
        if is_weight and array.ndim == 2:
            array = aligned(array)  # for speed: it will be multiplied at every step
        self._array = array
        self._value.dtype = array.dtype
        if is_weight or (self.is_leaf and self._value.shown is not None):
            self._value.shown = array  # pictures show a leaf's latest numbers

    def _fitted(self, data: Operand, role: str) -> Array:
        """`data` as an array of this tensor's shape and dtype."""
        array = np.asarray(data._array, self.dtype) if isinstance(data, Methods) else to_array(data, self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"The {role} of a tensor of shape {self.shape} must have that shape, not {array.shape}.")
        return array

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin._array, twin._value = self._array, self._value
        if hasattr(self, "__dict__"):
            vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        """Pickles and deep copies leave the graph behind, so the result of an op comes back detached."""
        value = self._value
        if not self.is_leaf:
            value = Value(self._array)
            value.name = self.name
        return getattr(self, "__dict__", None), {"_array": self._array, "_value": value}
