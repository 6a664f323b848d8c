"""Gradient clipping: the usual cure for exploding gradients."""

import math
from collections.abc import Iterable

import numpy as np

from ...norms import joint_norm
from ...tensors import Tensor
from ...tensors.foreign import refuse_torch

Parameters = Tensor | Iterable[Tensor]


def clip_grad_norm_(parameters: Parameters, max_norm: float, *, error_if_nonfinite: bool = True) -> Tensor:
    """Shrink all the gradients together, keeping their direction, until their norm is at most `max_norm`.

    Returns the norm from before, in float64. If that is infinite or NaN no gradient is changed.
    """
    grads = _gradients(parameters, "max_norm", max_norm)
    total = joint_norm(grads.values())
    if error_if_nonfinite and not math.isfinite(total):
        broken = [p for p, grad in grads.items() if not np.isfinite(grad).all()]
        names = [p.name or f"a tensor of shape {p.shape}" for p in broken]
        raise RuntimeError(
            f"The gradient's norm is {total} (in {', '.join(names)}), and no scaling can fix that. "
            "Lower the learning rate, or shorten the window."
        )
    scale = max_norm / (total + 1e-6)  # PyTorch's guard against dividing by 0
    if math.isfinite(total) and total > max_norm:
        for p, grad in grads.items():
            p.value.grad._store((grad * np.float64(scale)).astype(grad.dtype))
    return Tensor(total, dtype=np.float64)


def clip_grad_value_(parameters: Parameters, clip_value: float) -> None:
    """Cut each element of each gradient to within ±clip_value. Unlike norm clipping, this turns the gradient."""
    for p, grad in _gradients(parameters, "clip_value", clip_value).items():
        p.value.grad._store(np.clip(grad, -clip_value, clip_value).astype(grad.dtype))


def _gradients(parameters: Parameters, name: str, limit: float) -> dict[Tensor, np.ndarray]:
    if not limit >= 0:
        raise ValueError(f"{name} must be at least 0, got {limit}.")
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    refuse_torch(listed[:1])
    if not listed:
        raise ValueError("There are no parameters to clip. Was the generator used up? Call parameters() again.")
    return {p: grad.numpy() for p in listed if (grad := p.grad) is not None}
