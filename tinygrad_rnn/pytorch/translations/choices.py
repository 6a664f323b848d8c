"""Comparing and choosing. The choices are PyTorch's own, so that a tie goes the same way."""

from typing import Any

import torch

from ...tensors import Tensor, apply, ops
from ..calls import TorchCall
from ..memory import numbers_in
from .moves import gather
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
    values = gather(input, dim, indices if keepdim else indices.unsqueeze(dim))
    return values if keepdim else values.squeeze(dim), indices


@translates(OF_FLOATS, "topk")
def _topk(call: TorchCall, input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not input.ndim:
        return None
    indices = _choice(input, call.results[1], dim)
    return gather(input, dim, indices), indices
