"""What surrounds an op when it runs: whether gradients are on, which step this is, who is watching.

Each is a ContextVar, so a `with` block in one thread never affects another.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from .tensor import Tensor
    from .watchers import Watcher

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step:
    """A place in the unrolled network. It labels nodes and never affects the mathematics."""

    t: int
    layer: int
    outer: "Step | None"  # the step that this one runs inside, if any

    def state(self, **parts: "Tensor") -> None:
        """Tell a trace what this step hands on, as in `s.state(h=h, c=c)`. The first part is its output."""
        if watcher := current_watcher.get():
            watcher.declare(self, parts)

    def __str__(self) -> str:
        return f"step {self.t} of layer {self.layer}"


grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)
current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)
current_watcher: ContextVar["Watcher | None"] = ContextVar("current_watcher", default=None)  # a trace, say


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    """The variable has this value inside the block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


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


def step(t: int, layer: int = 0) -> AbstractContextManager[Step]:
    """Mark the ops in this block as step `t` of a hand-written loop. Both numbers count from 0."""
    if not all(hasattr(n, "__index__") and n >= 0 for n in (t, layer)):
        raise ValueError(f"step() takes whole numbers that count from 0, got t={t!r}, layer={layer!r}.")
    return setting(current_step, Step(int(t), int(layer), current_step.get()))  # type: ignore[arg-type]
