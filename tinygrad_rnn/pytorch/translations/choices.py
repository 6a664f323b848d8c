"""Comparing and choosing. The choices are PyTorch's own, so that a tie goes the same way."""

from typing import Any

import numpy as np
import torch

from ...tensors import Tensor, apply, ops
from ..calls import TorchCall
from ..memory import numbers_in
from .table import OF_ANY_DTYPE, OF_FLOATS, translates

for _name in "eq", "ne", "lt", "le", "gt", "ge":
    OF_ANY_DTYPE[_name] = getattr(Tensor, f"__{_name}__")


def _choice(x: Tensor, chosen: torch.Tensor, dim: int | None) -> Tensor:
    indices = numbers_in(chosen).copy()
    return apply(ops.discrete, x, function=lambda x, axis: indices, axis=dim if x.ndim else None)


@translates(OF_ANY_DTYPE, "argmax argmin")
def _position(call: TorchCall, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _choice(input, call.results[0], dim)


@translates(OF_FLOATS, "max min")
def _extreme(call: TorchCall, input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if dim is None or isinstance(dim, Tensor):
        return getattr(input, call.name)(dim) if len(call.results) == 1 else None
    if not input.ndim:
        return None
    indices = _choice(input, call.results[1], dim)
    values = apply(ops.chosen, input, indices=indices.array if keepdim else np.expand_dims(indices.array, dim), dim=dim)
    return values if keepdim else values.squeeze(dim), indices


@translates(OF_FLOATS, "topk")
def _topk(call: TorchCall, input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not input.ndim:
        return None
    indices = _choice(input, call.results[1], dim)
    return apply(ops.chosen, input, indices=indices.array, dim=dim), indices
