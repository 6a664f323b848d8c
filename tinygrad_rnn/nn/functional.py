"""Layers and losses as functions. By custom: `import tinygrad_rnn.nn.functional as F`."""

from typing import Any

import numpy as np

from ..autograd.arrays import Array, Shape
from ..autograd.interface import array_of
from ..autograd.methods import Operand, floating
from ..autograd.more_ops import discrete
from ..autograd.tensor import Tensor, apply, as_tensor, wrap
from ..functions import relu, sigmoid, tanh, where
from ..rng import generator
from . import ops

__all__ = [
    "binary_cross_entropy_with_logits", "cross_entropy", "dropout", "embedding", "linear", "log_softmax",
    "mse_loss", "one_hot", "relu", "sigmoid", "softmax", "softplus", "tanh",
]  # fmt: skip

MASK_NAME = "dropout mask"


def linear(input: Operand, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input Wᵀ + b: (…, in) to (…, out), with a weight of shape (out, in)."""
    if bias is None:
        return apply(ops.linear, as_tensor(input), as_tensor(weight))
    return apply(ops.linear, as_tensor(input), as_tensor(weight), as_tensor(bias))


def embedding(input: Any, weight: Tensor) -> Tensor:
    """The rows of `weight` that the ids in `input` name: (…) to (…, width)."""
    return apply(ops.embedding, _ids(input, len(weight), "token"), as_tensor(weight))


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Ids (…) as integer rows (…, num_classes) with a single 1. Add `.float()` to feed a layer."""
    if num_classes == -1:
        num_classes = int(as_tensor(tensor).amax()) + 1

    def one_hot(ids: Array) -> Array:
        return np.asarray(ids[..., None] == np.arange(num_classes), np.int64)

    return apply(discrete, _ids(tensor, num_classes, "class"), function=one_hot)


def log_softmax(input: Operand, dim: int) -> Tensor:
    return apply(ops.log_softmax, floating(as_tensor(input)), dim=dim)


def softmax(input: Operand, dim: int) -> Tensor:
    return log_softmax(input, dim).exp()


def softplus(input: Operand) -> Tensor:
    """log(1 + eˣ)."""
    return apply(ops.softplus, floating(as_tensor(input)))


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability p, and scale the rest up so that the mean is unchanged."""
    check_probability(p)
    return input * dropout_mask(input.shape, p, input.dtype) if training and p else input


def dropout_mask(shape: Shape, p: float, dtype: Any) -> Tensor:
    kept = generator().random(shape, np.float32) >= p
    return wrap(np.asarray(np.multiply(kept, 1 / (1 - p) if p < 1 else 0, dtype=dtype))).named(MASK_NAME)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"Dropout is a probability, from 0 to 1; got {p}.")


def cross_entropy(input: Operand, target: Any, *, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """−log softmax(input)[target]. The classes are axis 1 of `input`: (N, C) or (N, C, …), or (C,) alone.

    `target` holds class ids, shaped as `input` without that axis, or probabilities, shaped as `input`.
    """
    logits, target = as_tensor(input), as_tensor(target)
    classes = min(1, logits.ndim - 1)
    if target.dtype.kind == "f" and target.shape == logits.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index names a class id, and these targets are probabilities. Give ids instead.")
        log_p = log_softmax(logits, classes)
        impossible = (target == 0) & (log_p == -np.inf)  # 0 · log 0 counts as 0
        return _reduced(-(target * where(impossible, 0, log_p)).sum(classes), reduction)
    if not logits.ndim or target.shape != logits.shape[:classes] + logits.shape[classes + 1 :]:
        raise ValueError(
            f"cross_entropy got logits of shape {logits.shape} and targets of shape {target.shape}; the classes "
            "must be axis 1. For a sequence, merge time and batch: logits.flatten(0, 1), targets.flatten()."
        )
    _ids(target, logits.shape[classes], "class", ignore_index)
    if logits.ndim == 2:
        losses = apply(ops.cross_entropy, floating(logits), target, ignore_index=ignore_index)
    else:
        rows = logits.permute(0, *range(2, logits.ndim), 1).flatten(0, -2) if classes else logits[None]
        losses = cross_entropy(rows, target.flatten(), ignore_index=ignore_index, reduction="none")
        losses = losses.reshape(target.shape)
    if reduction == "mean":
        return losses.sum() / max(int((target.numpy() != ignore_index).sum()), 1)
    return _reduced(losses, reduction)


def mse_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """(input − target)²."""
    prediction, target = _same_shape(input, target)
    return _reduced((prediction - target) ** 2, reduction)


def binary_cross_entropy_with_logits(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """−y log σ(x) − (1 − y) log(1 − σ(x)), where −log σ(x) = softplus(−x)."""
    x, y = _same_shape(input, target)
    # A side with weight 0 is left out where its logit is infinite, since 0 · ∞ is NaN.
    if_one = softplus(where((y == 0) & (x == -np.inf), 0, -x))
    if_zero = softplus(where((y == 1) & (x == np.inf), 0, x))
    return _reduced(y * if_one + (1 - y) * if_zero, reduction)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}.")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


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
    values = array_of(ids)
    bad = values[((values < 0) | (values >= count)) & (values != ignore_index)]
    if bad.size:
        raise IndexError(f"Got {kind} id {bad.flat[0]}, but the {count} ids run from 0 to {count - 1}.")
    return ids
