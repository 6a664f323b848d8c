"""Warnings for the mistakes that losses can notice. No result depends on this file."""

import numpy as np

from ..tensors import Tensor, Value
from ..tensors.mistakes import warn_of_mistake

# These ops leave each axis where it was.
_KEEP_AXES = ("add", "sub", "mul", "div", "cast", "where", "tanh", "relu", "exp", "log", "log_softmax")
_ONLY_MOVE_ELEMENTS = ("reshape", "permute", "index", "stack", "cat", "cast")
_OPS_TO_LOOK_BACK = 8


def check_not_probabilities(loss: str, scores: Tensor, classes: int, remedy: str) -> None:
    """Warn if `scores`, whose axis `classes` should hold logits or their like, went through a softmax."""
    array = scores.array
    if array.size == 0 or not 0 <= array.flat[0] <= 1:  # so most logits cost one comparison
        return
    from_softmax = scores._root().value.from_softmax
    if from_softmax or (not scores.is_leaf and _are_probabilities(array, classes)):
        warn_of_mistake(
            f"{loss} was given probabilities, from a softmax, so the loss is wrong and its gradient is weak. {remedy}"
        )


def _are_probabilities(array: np.ndarray, classes: int) -> bool:
    """As a hand-written softmax gives. One-hot rows do not count: they may be logits that someone chose."""
    if array.min() < 0 or array.max() > 1 or np.isin(array, (0, 1)).all():
        return False
    return bool((abs(array.sum(classes) - 1) < 1e-5).all())


def check_not_after_sigmoid(logits: Tensor) -> None:
    """Warn if the graph shows that these logits are probabilities already."""
    source = _looking_past(_ONLY_MOVE_ELEMENTS, logits.value)
    if source.node is not None and source.node.op == "sigmoid":
        warn_of_mistake(
            "binary_cross_entropy_with_logits was given the result of a sigmoid, and applies another, "
            "so the loss cannot get near 0. Leave out your sigmoid."
        )


def check_class_axis(loss: str, scores: Tensor) -> None:
    """With classes on the last axis the shapes usually clash, but not if axis 1 happens to have the same size."""
    if scores.ndim < 3 or scores.shape[1] == 1 or scores.shape[1] != scores.shape[-1]:
        return
    if _has_features_last(scores.value):
        warn_of_mistake(
            f"{loss} takes axis 1 as the classes, but these scores come from a layer that puts them on the last "
            f"axis. Both axes have size {scores.shape[1]}, so the shapes fit by chance. "
            "Merge time and batch: logits.flatten(0, 1), targets.flatten()."
        )


def _has_features_last(scores: Value) -> bool:
    source = _looking_past(_KEEP_AXES, scores)
    if source.node is not None and source.node.op == "stack":
        one_step = source.node.inputs[0]
        if one_step.shape == source.shape[:-1]:  # the steps may have been stacked on the last axis, rightly
            return False
        source = _looking_past(_KEEP_AXES, one_step)
    if source.node is None:
        return False
    times_a_matrix = source.node.op == "matmul" and len(source.node.inputs[1].shape) == 2
    return source.node.op == "linear" or times_a_matrix


def _looking_past(ops: tuple[str, ...], value: Value) -> Value:
    """Go back through these ops, each time to the first input of the highest rank that has a graph."""
    for _ in range(_OPS_TO_LOOK_BACK):
        if value.node is None or value.node.op not in ops:
            break
        value = max(value.node.inputs, key=lambda x: (x.requires_grad, len(x.shape)))
    return value
