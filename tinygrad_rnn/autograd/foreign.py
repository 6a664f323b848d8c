"""For errors: knowing one of PyTorch's objects, without importing it, and saying where it can go."""

from typing import Any

TRACE_IT_THERE = (
    "To trace a PyTorch model where it is, write `with tinygrad_rnn.pytorch.trace_steps(model) as run:` around its "
    "code, and give that run to the pictures."
)


def is_from_torch(thing: Any) -> bool:
    """Whether this is a tensor or a module of PyTorch's, or a method of one."""
    kinds = type(getattr(thing, "__self__", thing)).__mro__
    return any(kind.__name__ in ("Tensor", "Module") and kind.__module__.split(".")[0] == "torch" for kind in kinds)


def refuse_torch(*things: Any) -> None:
    """Raise if one of the things, or of those in a list or tuple among them, is PyTorch's."""
    for thing in things:
        if isinstance(thing, (list, tuple)):
            refuse_torch(*thing)
        elif is_from_torch(thing):
            raise TypeError(
                f"This {type(thing).__name__} is PyTorch's, and this function takes tinygrad_rnn's. {TRACE_IT_THERE} "
                "To copy a tensor's numbers, use tr.tensor(x.detach().cpu())."
            )
