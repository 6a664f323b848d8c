"""For warnings: noticing the mistakes that run without an error and train the wrong thing. No result depends on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from .callers import warn
from .drawable import Drawable
from .scope import current_watcher

if TYPE_CHECKING:
    from .graph import Node, Value


class MistakeWarning(UserWarning):
    """The code runs, but it is very unlikely to do what was meant. docs/mistakes.md lists the cases."""


def warn_of_mistake(message: str) -> None:
    warn(message, MistakeWarning)


class GradUse(Enum):
    """What has happened to a weight's gradient since it was cleared."""

    UNUSED = auto()
    USED = auto()  # by an optimizer's step()
    ADDED_TO = auto()  # after that


class Marked(Drawable):
    """A base of `Value`. A mark is unset until it is needed, so that making a value costs nothing more."""

    __slots__ = ("from_softmax", "grad_use", "stale_up_to")
    from_softmax: bool
    grad_use: GradUse
    stale_up_to: int  # nodes up to this order ran on an earlier array of this weight, and may have been retained

    def __getstate__(self) -> Any:
        """The order of nodes means nothing in another process."""
        state: Any = super().__getstate__()
        _, slots = state
        slots.pop("stale_up_to", None)
        return state


# retain_graph=True in place of detach

_last_retained = -1  # the order of the latest node that a backward() has retained
_last_retained_before_an_update = -1


def note_update(weight: Value) -> None:
    """The weight is getting new numbers."""
    global _last_retained_before_an_update
    weight.stale_up_to = _last_retained_before_an_update = _last_retained


def check_weights_unchanged(nodes: Sequence[Node], retain_graph: bool) -> None:
    """Warn if these nodes, which come latest first, were retained and a weight of theirs has been updated since."""
    global _last_retained
    if retain_graph and nodes:
        _last_retained = max(_last_retained, nodes[0].order)
    for node in reversed(nodes):
        if node.order > _last_retained_before_an_update:
            return  # in nearly every program, at the first node
        for value in node.inputs:
            if value.node is None and node.order <= getattr(value, "stale_up_to", -1):
                warn_of_mistake(
                    f"backward() went through a graph that retain_graph=True kept, but {_weight_name(value)} has been "
                    "updated since, so this part of the gradient is for weights that no longer exist. "
                    "Between chunks, leave out retain_graph and cut the graph: state = tr.detach(state)."
                )
                return


# No zero_grad


def check_gradients_cleared(grads: dict[Value, Any]) -> None:
    """backward() is about to add these gradients, among which the leaves' come last."""
    leaves = list(takewhile(lambda value: value.node is None, reversed(grads)))
    used = []
    for leaf in leaves:
        if _holds_a_used_gradient(leaf):
            used.append(leaf)
        else:
            leaf.grad_use = GradUse.UNUSED
    if used and len(used) == len(leaves) and current_watcher.get() is None:
        _warn_of_no_zero_grad("backward() is adding to")
        return
    # A trace, or a loss meant for another optimizer, does no harm if these are cleared before their own step().
    for leaf in used:
        leaf.grad_use = GradUse.ADDED_TO


def note_step(weights: Iterable[Value]) -> None:
    """An optimizer is about to use these weights' gradients."""
    with_gradients = [weight for weight in weights if weight.grad is not None]
    added_to = [weight for weight in with_gradients if getattr(weight, "grad_use", None) is GradUse.ADDED_TO]
    if any(map(_holds_a_used_gradient, added_to)):
        _warn_of_no_zero_grad("step() is using a sum that includes")
    for weight in with_gradients:
        weight.grad_use = GradUse.USED


def _holds_a_used_gradient(weight: Value) -> bool:
    if weight.grad is None or getattr(weight, "grad_use", GradUse.UNUSED) is GradUse.UNUSED:
        return False
    return bool(weight.grad.any())  # zeros are as good as None


def _warn_of_no_zero_grad(happening: str) -> None:
    warn_of_mistake(
        f"{happening} gradients that an earlier step() has already used, so old batches count again. "
        "Call optimizer.zero_grad() after each step(), or before the next backward()."
    )


# Reading and writing the wrong tensor


def warn_of_grad_of_a_result(op: str) -> None:
    warn_of_mistake(
        f".grad is None because this tensor is the result of an op ({op}), and only leaves keep their gradient. "
        "For a weight, scale first: (tr.randn(3, 3) * 0.01).requires_grad_(). "
        "For a state, call its retain_grad() before backward()."
    )


def warn_of_data_of_a_part(weight: Value) -> None:
    warn_of_mistake(
        f"This sets the .data of a part of {_weight_name(weight)}, and the weight itself stays as it was. "
        "Index after .data, as in weight.data[0] += 1."
    )


def _weight_name(weight: Value) -> str:
    return weight.name or f"a weight of shape {weight.shape}"
