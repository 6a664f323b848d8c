"""What surrounds an op: PyTorch's `no_grad`, and the step that is running."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from ..autograd.scope import grad_enabled, setting

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step:
    """A place in the unrolled network. It labels values and never affects the mathematics."""

    t: int
    layer: int
    outer: "Step | None"  # the step that this one runs inside, if any

    def __str__(self) -> str:
        return f"step {self.t} of layer {self.layer}"


current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)


class no_grad:
    """Record no graph in this block, or in a function decorated with `@no_grad()`."""

    def __init__(self) -> None:
        self._tokens: list[Token[bool]] = []

    def __enter__(self) -> None:
        self._tokens.append(grad_enabled.set(False))

    def __exit__(self, *error: object) -> None:
        grad_enabled.reset(self._tokens.pop())

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        if inspect.isgeneratorfunction(function):
            raise TypeError("A generator runs after its decorator has left. Put `with tr.no_grad():` inside it.")
        return setting(grad_enabled, False)(function)
