"""PyTorch's corner cases: item assignment, and the methods whose names end in an underscore."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any, Self

from ..rng import generator
from . import more_ops
from .assignment import assign
from .methods import Operand
from .missing import TENSOR, with_advice
from .updates import Updatable
from .views import links_of, links_through

if TYPE_CHECKING:
    from .tensor import Tensor


@with_advice(TENSOR)
class InPlace(Updatable):
    """A base of `Tensor`. Each method changes this tensor and those that it was taken from, and returns it."""

    __slots__ = ()

    def __setitem__(self, key: Any, values: Operand) -> None:
        assign(self._tensor, key, values)

    def copy_(self, src: Operand) -> Self:
        """Take the values of `src`, broadcast to this shape and converted to this dtype."""
        self[...] = src
        return self

    def fill_(self, value: Operand) -> Self:
        """Set every element to one number."""
        if self._as_tensor(value).ndim:
            raise ValueError("fill_() takes one number. For a tensor of values, use copy_().")
        return self.copy_(value)

    def zero_(self) -> Self:
        """Set every element to 0."""
        return self.copy_(0)

    def uniform_(self, a: builtins.float = 0, b: builtins.float = 1) -> Self:
        """Draw every element uniformly between a and b."""
        return self._take_draws(generator().uniform, a, b)

    def normal_(self, mean: builtins.float = 0, std: builtins.float = 1) -> Self:
        """Draw every element from a normal distribution."""
        return self._take_draws(generator().normal, mean, std)

    def add_(self, other: Operand, *, alpha: builtins.float = 1) -> Self:
        """Add alpha · other. A step of SGD is `p.data.add_(p.grad, alpha=-lr)`."""
        return self._take_result(self._tensor + _scaled(other, alpha))

    def sub_(self, other: Operand, *, alpha: builtins.float = 1) -> Self:
        """Subtract alpha · other."""
        return self._take_result(self._tensor - _scaled(other, alpha))

    def mul_(self, other: Operand) -> Self:
        """Multiply by `other`, element by element."""
        return self._take_result(self._tensor * other)

    def div_(self, other: Operand) -> Self:
        """Divide by `other`, element by element."""
        return self._take_result(self.div(other))

    def clamp_(self, min: builtins.float | None = None, max: builtins.float | None = None) -> Self:
        """Hold each element between two plain numbers."""
        return self._take_result(self.clamp(min, max))

    def unsqueeze_(self, dim: int) -> Self:
        """Gain an axis of size 1 at position `dim`."""
        if self.is_leaf and self.requires_grad:
            raise RuntimeError("A leaf that requires its gradient keeps its shape. Write y = x.unsqueeze(dim).")
        result = self.unsqueeze(dim).named(self.name)
        own_link, *earlier = links_through(self, more_ops.reshape, shape=result.shape)
        self._taken_from = [own_link._replace(base=_nobody), *earlier]
        self._array, self._value = result._array, result._value
        return self

    def _take_result(self, result: Tensor) -> Self:
        if not links_of(self):
            return self._become(result)  # the same graph as `+=` gives
        self._check_can_hold(result)
        return self.copy_(result)

    def _take_draws(self, draw: Any, *settings: builtins.float) -> Self:
        if self.dtype.kind != "f":
            raise TypeError(f"Random real numbers do not fit a tensor of {self.dtype}. Use tr.randint, or .float().")
        return self.copy_(draw(*settings, self.shape))


def _scaled(x: Operand, alpha: float) -> Operand:
    return x if alpha == 1 else x * alpha


def _nobody() -> None:
    """In place of a reference to a base that no longer exists."""
