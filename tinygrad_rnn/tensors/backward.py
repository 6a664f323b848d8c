"""One backward pass as PyTorch makes it: the engine's loop, with checks around it."""

import numpy as np

from ..autograd.graph import gradients
from ..autograd.ops import Array
from ..autograd.tensor import dispatch, run_op
from . import mistakes
from .graph import Value

VIEWS = frozenset(["index", "reshape", "permute", "expand", "chunk", "unbind", "as_strided"])
# As in PyTorch, an op that saves no tensor is not freed. A `W.T` that is made once can then serve several passes.
_NOTHING_TO_FREE = VIEWS | {"add", "sub", "neg", "sum", "mean", "cast", "flip", "put", "take", "cat", "stack"}


def kept_gradients(root: Value, seed: Array, retain_graph: bool) -> dict[Value, Array]:
    """Those of the leaves, and of the values that retain theirs. The caller stores them, if the pass succeeds."""
    kept: dict[Value, Array] = {}
    outdated = None
    for value, grad in gradients({root: seed}):
        node = value.node
        if node is None or value.retains_grad:
            kept[value] = np.asarray(grad, value.dtype)
        if node is None:
            continue
        if value.shown is not None:
            grad = grad if grad.base is None else grad.copy()  # a view would hold its whole base
            value.shown_grad = grad if value.shown_grad is None else value.shown_grad + grad
        if mistakes.outdated:
            outdated = outdated or mistakes.outdated_input(node)
        if not retain_graph and node.op not in _NOTHING_TO_FREE:
            node.vjp = None
    if outdated:
        mistakes.warn_of_outdated(outdated)
    leaves = [value for value in kept if value.node is None]
    mistakes.check_gradients_cleared(leaves, is_watched=dispatch.get() is not run_op)
    return kept
