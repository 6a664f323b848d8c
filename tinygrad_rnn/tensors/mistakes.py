"""Warnings for the mistakes that run without an error and train the wrong thing. No result depends on this file."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..autograd.ops import Array
from .arrays import owner_of
from .callers import warn
from .graph import Node, Value


class MistakeWarning(UserWarning):
    """The code runs, but it is very unlikely to do what was meant. docs/mistakes.md lists the cases."""


def warn_of_mistake(message: str) -> None:
    warn(message, MistakeWarning)


# An update between the forward and the backward pass, as with retain_graph=True in place of detach


class Update(NamedTuple):
    name: str
    order: int  # of the nodes: those before it ran on the old numbers
    reference: weakref.ref[Array]


outdated: dict[int, Update] = {}  # by id, the replaced arrays that something still holds


def note_update(old: Array, name: str | None) -> None:
    """A weight is getting new numbers, or a tensor is being changed through `.data`."""
    key, forget = id(owner_of(old)), outdated.pop
    reference = weakref.ref(owner_of(old), lambda _: forget(key, None))
    outdated[key] = Update(name or f"a tensor of shape {old.shape}", Node("now", [], None, None).order, reference)


def outdated_input(node: Node) -> str | None:
    """The name of a tensor that this node's VJP has saved and that has been updated since, if there is one."""
    updates = (outdated.get(id(owner_of(array))) for array in _saved_by(node.vjp))
    return next((update.name for update in updates if update and node.order < update.order), None)


def _saved_by(function: Any, depth: int = 2) -> Iterator[Array]:
    for cell in getattr(function, "__closure__", None) or ():
        try:
            saved = cell.cell_contents
        except ValueError:  # a variable that was never set
            continue
        if isinstance(saved, np.ndarray):
            yield saved
        elif depth:  # `@op` wraps a user's VJP
            yield from _saved_by(saved, depth - 1)


def warn_of_outdated(name: str) -> None:
    warn_of_mistake(
        f"backward() went through an op that read {name}, which has been updated since, so this part of the gradient "
        "is for numbers that no longer exist. Update after backward(). Between chunks, leave out retain_graph and "
        "cut the graph: state = tr.detach(state)."
    )


# No zero_grad. A weight's gradient is "unused", then "used" by an optimizer's step(), and then perhaps "added to".


def check_gradients_cleared(leaves: list[Value], is_watched: bool) -> None:
    """backward() is about to add to the gradients of these leaves."""
    used = []
    for leaf in leaves:
        if _holds_a_used_gradient(leaf):
            used.append(leaf)
        else:
            leaf.grad_use = "unused"
    if used and len(used) == len(leaves) and not is_watched:
        _warn_of_no_zero_grad("backward() is adding to")
        return
    # A trace, or a loss meant for another optimizer, does no harm if these are cleared before their own step().
    for leaf in used:
        leaf.grad_use = "added to"


def note_step(weights: Iterable[Value]) -> None:
    """An optimizer is about to use these weights' gradients."""
    with_gradients = [weight for weight in weights if weight.grad is not None]
    if any(weight.grad_use == "added to" and _holds_a_used_gradient(weight) for weight in with_gradients):
        _warn_of_no_zero_grad("step() is using a sum that includes")
    for weight in with_gradients:
        weight.grad_use = "used"


def _holds_a_used_gradient(weight: Value) -> bool:
    if weight.grad is None or weight.grad_use == "unused":
        return False
    return bool(weight.grad.array.any())  # zeros are as good as None


def _warn_of_no_zero_grad(happening: str) -> None:
    warn_of_mistake(
        f"{happening} gradients that an earlier step() has already used, so old batches count again. "
        "Call optimizer.zero_grad() after each step(), or before the next backward()."
    )


def warn_of_grad_of_a_result(op: str) -> None:
    warn_of_mistake(
        f".grad is None because this tensor is the result of an op ({op}), and only leaves keep their gradient. "
        "For a weight, scale first: (tr.randn(3, 3) * 0.01).requires_grad_(). "
        "For a state, call its retain_grad() before backward()."
    )
