"""Layers and losses as functions. By custom: `import tinygrad_rnn.nn.functional as F`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..functions import log_softmax, relu, sigmoid, softmax, tanh, where
from ..rng import generator
from ..tensors import Array, Operand, Shape, Tensor, apply, as_tensor, wrap
from ..tensors.arrays import as_ints
from ..tensors.missing import advise
from ..tensors.ops import discrete
from ..tensors.tensor import floating, promote
from . import advice, mistakes, ops

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "dropout", "embedding", "layer_norm",
    "linear", "log_softmax", "mse_loss", "nll_loss", "one_hot", "relu", "sigmoid", "softmax", "softplus", "tanh",
]  # fmt: skip


def linear(input: Operand, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input Wᵀ + b: (…, in) to (…, out), with a weight of shape (out, in)."""
    if bias is None:
        return apply(ops.linear, as_tensor(input), as_tensor(weight))
    return apply(ops.linear, as_tensor(input), as_tensor(weight), as_tensor(bias))


def embedding(input: Any, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the ids in `input` name: (…) to (…, width). Row `padding_idx` gets no gradient."""
    ids, weight = _ids(input, len(weight), "token"), as_tensor(weight)
    rows = apply(ops.embedding, ids, weight)
    if padding_idx is None:
        return rows
    padding_idx = checked_padding_idx(padding_idx, len(weight))
    is_padding = ids.array[..., None] == padding_idx
    return where(is_padding, weight.array[padding_idx], rows)


def checked_padding_idx(padding_idx: int, count: int) -> int:
    """The id, counted from 0 even if it was given from the end."""
    if not -count <= padding_idx < count:
        raise ValueError(f"padding_idx must be one of the {count} token ids, got {padding_idx}.")
    return padding_idx % count


def layer_norm(
    input: Operand, normalized_shape: int | Sequence[int],
    weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    """(x − mean) / √(variance + eps) · weight + bias, over the last axes, whose sizes are `normalized_shape`."""
    x, shape = as_tensor(input), as_ints(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"A layer norm over {shape} needs an input whose shape ends so, not {x.shape}.")
    last_axes = range(-len(shape), 0)
    centred = x - x.mean(last_axes, keepdim=True)
    variance = (centred**2).mean(last_axes, keepdim=True)
    y = centred / (variance + eps).sqrt()
    if weight is not None:
        y = y * weight
    return y if bias is None else y + bias


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Ids (…) as integer rows (…, num_classes) with a single 1. Add `.float()` to feed a layer."""
    if num_classes == -1:
        num_classes = int(as_tensor(tensor).amax()) + 1

    def one_hot(ids: Array) -> Array:
        return np.asarray(ids[..., None] == np.arange(num_classes), np.int64)

    return apply(discrete, _ids(tensor, num_classes, "class"), function=one_hot)


def softplus(input: Operand) -> Tensor:
    """log(1 + eˣ)."""
    return apply(ops.softplus, floating(as_tensor(input)))


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability p, and scale the rest up so that the mean is unchanged."""
    check_probability(p)
    if not training or p == 0:
        return input
    return input * dropout_mask(input.shape, p, input.dtype)


def dropout_mask(shape: Shape, p: float, dtype: Any) -> Tensor:
    """0 with probability p, and otherwise 1 / (1 − p)."""
    kept = generator().random(shape, np.float32) >= p
    scale = 1 / (1 - p) if p < 1 else 0
    return as_dropout_mask(np.multiply(kept, scale, dtype=dtype))


def as_dropout_mask(array: Array) -> Tensor:
    mask = wrap(array).named("dropout mask")
    mask.value.is_noise = True
    return mask


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"Dropout is a probability, from 0 to 1; got {p}.")


def cross_entropy(input: Operand, target: Any, *, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """−log softmax(input)[target]. The classes are axis 1 of `input`: (N, C) or (N, C, …), or (C,) alone.

    `target` holds class ids, shaped as `input` without that axis, or probabilities, shaped as `input`.
    """
    logits, target = as_tensor(input), as_tensor(target)
    mistakes.check_not_probabilities(
        "cross_entropy", logits, _class_axis(logits), "It takes the softmax itself: pass it the logits."
    )
    mistakes.check_class_axis("cross_entropy", logits)
    if target.dtype.kind == "f" and target.shape == logits.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index names a class id, and these targets are probabilities. Give ids instead.")
        classes = _class_axis(logits)
        log_p = log_softmax(logits, classes)
        impossible = (target == 0) & (log_p == -np.inf)  # 0 · log 0 counts as 0
        return _reduced(-(target * where(impossible, 0, log_p)).sum(classes), reduction)
    rows, ids = _one_row_per_target("cross_entropy", floating(logits), target, ignore_index)
    losses = apply(ops.cross_entropy, rows, ids, ignore_index=ignore_index)
    return _reduced_over_targets(losses, target, ignore_index, reduction)


def nll_loss(input: Operand, target: Any, *, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """−input[target], for log-probabilities (N, C), (N, C, …) or (C,), and class ids shaped so without the C."""
    log_p, target = as_tensor(input), as_tensor(target)
    mistakes.check_not_probabilities("nll_loss", log_p, _class_axis(log_p), "Use log_softmax in place of softmax.")
    mistakes.check_class_axis("nll_loss", log_p)
    rows, ids = _one_row_per_target("nll_loss", log_p, target, ignore_index)
    ignored = ids.array == ignore_index
    if ignored.any():  # an ignored id need not be a class, so read a row of zeros at class 0
        rows, ids = where(ignored[:, None], 0, rows), where(ignored, 0, ids)
    losses = -rows[np.arange(len(rows)), ids]
    return _reduced_over_targets(losses, target, ignore_index, reduction)


def mse_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """(input − target)², for two tensors of one shape."""
    prediction, target = _same_shape(input, target)
    return _reduced((prediction - target) ** 2, reduction)


def binary_cross_entropy(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """−y log p − (1 − y) log(1 − p), for probabilities p and targets y of one shape."""
    p, y = promote(*_same_shape(input, target), floats=True)
    if not all(((x.array >= 0) & (x.array <= 1)).all() for x in (p, y)):
        raise ValueError("binary_cross_entropy takes numbers from 0 to 1. For logits, use its _with_logits form.")
    return _reduced(apply(ops.binary_cross_entropy, p, y), reduction)


def binary_cross_entropy_with_logits(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """−y log σ(x) − (1 − y) log(1 − σ(x)), where −log σ(x) = softplus(−x). Logits x and targets y have one shape."""
    x, y = _same_shape(input, target)
    mistakes.check_not_after_sigmoid(x)
    # A side with weight 0 is left out where its logit is infinite, since 0 · ∞ is NaN.
    if_one = softplus(where((y == 0) & (x == -np.inf), 0, -x))
    if_zero = softplus(where((y == 1) & (x == np.inf), 0, x))
    return _reduced(y * if_one + (1 - y) * if_zero, reduction)


def _class_axis(scores: Tensor) -> int:
    return 1 if scores.ndim > 1 else 0


def _one_row_per_target(loss: str, scores: Tensor, target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The scores as (rows, C), and the class ids as (rows,)."""
    classes = _class_axis(scores)
    if scores.ndim == 0 or target.shape != scores.shape[:classes] + scores.shape[classes + 1 :]:
        raise ValueError(
            f"{loss} got logits of shape {scores.shape} and targets of shape {target.shape}; the classes "
            "must be axis 1. For a sequence, merge time and batch: logits.flatten(0, 1), targets.flatten()."
        )
    _ids(target, scores.shape[classes], "class", ignore_index)
    if scores.ndim == 2:
        return scores, target
    if scores.ndim == 1:
        return scores[None], target.flatten()
    classes_last = scores.permute(0, *range(2, scores.ndim), 1)
    return classes_last.flatten(0, -2), target.flatten()


def _reduced_over_targets(losses: Tensor, target: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """The mean leaves out the ignored targets."""
    if target.ndim != 1:
        losses = losses.reshape(target.shape)
    if reduction == "mean":
        counted = int(np.count_nonzero(target.array != ignore_index))
        return losses.sum() / max(counted, 1)
    return _reduced(losses, reduction)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}.")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _same_shape(input: Operand, target: Operand) -> tuple[Tensor, Tensor]:
    a, b = as_tensor(input), as_tensor(target)
    if a.shape != b.shape:
        raise ValueError(
            f"The prediction has shape {a.shape} and the target {b.shape}. Broadcasting them would "
            "compare the wrong pairs: squeeze or reshape one to match."
        )
    return a, b


def _ids(given: Any, count: int, kind: str, ignore_index: int | None = None) -> Tensor:
    """NumPy would read id −1 as the last row, and train on it without a word."""
    ids = as_tensor(given)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"A {kind} id is an integer, and these are {ids.dtype}. Convert them with .long().")
    values = ids.array
    bad = values[((values < 0) | (values >= count)) & (values != ignore_index)]
    if bad.size:
        raise IndexError(f"Got {kind} id {bad.flat[0]}, but the {count} ids run from 0 to {count - 1}.")
    return ids


advise(__name__, advice.FUNCTIONAL)
