"""A user's `torch.autograd.Function`. PyTorch shows only the calls inside it, so here it is made one call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch

from .calls import CannotFollow, TorchCall, is_among, tensors_in, working_aside

# `Function.apply` ends in `super().apply`. So a method there also sees an alias such as `spike = Spike.apply`.
_PARENT: Any = torch.autograd.Function.__base__


@contextmanager
def functions_as_calls() -> Iterator[None]:
    """In this block, `Mine.apply` goes to the running `TorchFunctionMode`, as `torch.tanh` does."""
    _PARENT.apply = classmethod(_apply)
    try:
        yield
    finally:
        with suppress(AttributeError):  # a trace in another thread has ended first
            del _PARENT.apply


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    def apply(*args: Any, **kwargs: Any) -> Any:
        with _WithoutSideEffects(tensors_in((args, kwargs))) if working_aside.get() else nullcontext():
            return super(_PARENT, cls).apply(*args, **kwargs)

    apply.__name__ = f"{cls.__name__}.apply"
    tensors = tensors_in((args, kwargs))
    if cls.__module__.startswith("torch.") or not torch.overrides.has_torch_function(tensors):
        return super(_PARENT, cls).apply(*args, **kwargs)
    return torch.overrides.handle_torch_function(apply, tensors, *args, **kwargs)


class _WithoutSideEffects(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The trace repeats a Function on copies of its arguments. That must change no other tensor, nor a `.grad`."""

    def __init__(self, arguments: list[torch.Tensor]) -> None:
        super().__init__()
        self.own = arguments

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call = TorchCall(function, args, kwargs or {})
        if any(not is_among(x, self.own) for x in [*call.written, *(x for x in call.inputs if x.requires_grad)]):
            raise CannotFollow("it uses a weight, or changes a tensor, that it was not given. Pass that to apply().")
        returned = call.run()
        if not call.inputs or any(is_among(x, self.own) for x in call.inputs):  # `buffer[0]` is the buffer's
            self.own += call.results
        return returned
