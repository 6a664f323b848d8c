"""For errors: knowing one of PyTorch's objects, without importing it, and saying where it can go."""

from typing import Any

TRACE_IT_THERE = (
    "To trace PyTorch's own run, use `from tinygrad_rnn import pytorch`, and put "
    "`with pytorch.trace_steps(model) as run:` around its code."
)


def is_from_torch(thing: Any) -> bool:
    """Whether this is a tensor, a module or a function of PyTorch's, or a method of a module."""
    kinds = [*type(thing).__mro__, *type(getattr(thing, "__self__", None)).__mro__]
    return any(str(getattr(named, "__module__", "")).split(".")[0] == "torch" for named in [thing, *kinds])


def refuse_torch(*things: Any) -> None:
    """Raise if one of the things, or of those in a list or tuple among them, is PyTorch's."""
    for thing in things:
        if isinstance(thing, (list, tuple)):
            refuse_torch(*thing)
        elif is_from_torch(thing):
            name = getattr(thing, "__name__", type(thing).__name__)
            raise TypeError(
                f"This {name} is PyTorch's, and tinygrad_rnn's is needed here. {TRACE_IT_THERE} "
                "To copy a tensor's numbers, use tr.tensor(x.detach().cpu())."
            )
