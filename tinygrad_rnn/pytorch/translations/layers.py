"""The layers around a recurrence."""

import math
from typing import Any

import numpy as np
import torch

from ...functions import where
from ...nn import functional as F
from ...tensors import Tensor
from ...tensors.arrays import as_ints
from ..calls import TorchCall
from ..memory import numbers_in
from .table import OF_FLOATS, in_result_dtype, translates


@translates(OF_FLOATS, "linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return F.linear(input, weight, bias) if weight.ndim == 2 and (bias is None or bias.ndim == 1) else None


@translates(OF_FLOATS, "embedding")
def _embedding(
    input: Tensor, weight: Tensor,
    *, padding_idx: int | None, max_norm: Any, norm_type: Any, scale_grad_by_freq: bool, sparse: bool,
) -> Tensor | None:  # fmt: skip
    """`max_norm` has changed the weight by now, and has no other effect."""
    return None if scale_grad_by_freq else F.embedding(input, weight, padding_idx)


@translates(OF_FLOATS, "softmax log_softmax")
def _softmax(call: TorchCall, input: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0) -> Any:
    if not input.ndim:
        return None
    if dim is None:  # PyTorch's old default
        dim = 0 if input.ndim in (1, 3) else 1
    return (F.softmax if call.name == "softmax" else F.log_softmax)(in_result_dtype(call, input), dim)


@translates(OF_FLOATS, "layer_norm")
def _layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return F.layer_norm(input, as_ints(normalized_shape), weight, bias, eps)


@translates(OF_FLOATS, "batch_norm")
def _batch_norm(
    input: Tensor, *running: Any, weight: Any, bias: Any, training: bool, momentum: Any, eps: float
) -> Tensor | None:
    if not training:
        return None
    others, by_channel = [0, *range(2, input.ndim)], (-1, *[1] * (input.ndim - 2))
    centred = input - input.mean(others, keepdim=True)
    result = centred / (centred.square().mean(others, keepdim=True) + eps).sqrt()
    result = result if weight is None else result * weight.reshape(by_channel)
    return result if bias is None else result + bias.reshape(by_channel)


@translates(OF_FLOATS, "dropout dropout1d dropout2d dropout3d")
def _dropout(call: TorchCall, input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """The mask is what the same random numbers make of ones."""
    (mask,) = call.run_again([torch.ones_like(call.inputs[0])])
    return input * F.as_dropout_mask(numbers_in(mask).copy())


@translates(OF_FLOATS, "scaled_dot_product_attention")
def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None,
    dropout_p: float = 0, is_causal: bool = False, scale: float | None = None,
) -> Tensor | None:  # fmt: skip
    mask = None if attn_mask is None else attn_mask.array
    sees_nothing = mask is not None and (~mask if mask.dtype == bool else np.isneginf(mask)).all(-1).any()
    if dropout_p or sees_nothing:
        return None
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(np.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    if attn_mask is not None:
        scores = where(attn_mask, scores, -math.inf) if attn_mask.dtype == bool else scores + attn_mask
    return F.softmax(scores, -1) @ value
