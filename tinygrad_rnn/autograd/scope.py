"""Whether ops are recorded. A ContextVar holds the answer, so a `with` block in one thread never affects another."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    """The variable has this value inside the block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def no_grad() -> AbstractContextManager[bool]:
    """Record no graph in this block. Use it to evaluate a model, and to update its weights."""
    return setting(grad_enabled, False)
