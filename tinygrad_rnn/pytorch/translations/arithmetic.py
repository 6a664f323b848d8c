"""Element-wise ops, sums and products."""

from typing import Any

import torch

from ...functions import where
from ...tensors import Tensor
from ..calls import TorchCall
from .table import OF_FLOATS, Translation, in_result_dtype, translates

for _name in "exp", "log", "tanh", "sigmoid", "relu", "sqrt", "abs", "sin", "cos", "square", "maximum", "masked_fill":
    OF_FLOATS[_name] = getattr(Tensor, _name)
_IN_ONE_LINE: dict[str, Translation] = {
    "neg negative": Tensor.neg,
    "add radd": lambda input, other, *, alpha=1: input + _scaled(other, alpha),
    "sub subtract": lambda input, other, *, alpha=1: input - _scaled(other, alpha),
    "rsub": lambda input, other, *, alpha=1: other - _scaled(input, alpha),
    "mul multiply rmul": lambda input, other: input * other,
    "div divide true_divide truediv": lambda input, other: input / other,
    "rdiv rtruediv": Tensor.__rtruediv__,
    "pow": lambda input, other: input**other,
    "matmul mm bmm mv dot": Tensor.matmul,
    "rmatmul": Tensor.__rmatmul__,
    "addcmul": lambda input, a, b, *, value=1: input + _scaled(a * b, value),
    "lerp": lambda input, end, weight: input + weight * (end - input),
    "sum": lambda call, input, dim=None, keepdim=False, dtype=None: in_result_dtype(call, input).sum(dim, keepdim),
    "mean": lambda call, input, dim=None, keepdim=False, dtype=None: in_result_dtype(call, input).mean(dim, keepdim),
    "amax": Tensor.amax,
}
for _names, _translation in _IN_ONE_LINE.items():
    translates(OF_FLOATS, _names)(_translation)


@translates(OF_FLOATS, "addmm addmv baddbmm")
def _product_added(input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _scaled(input, beta) + _scaled(a @ b, alpha) if beta else None


@translates(OF_FLOATS, "where")
def _where(call: TorchCall, condition: Tensor, input: Any, other: Any) -> Tensor:
    if call.function is torch.Tensor.where:  # x.where(condition, other)
        condition, input = input, condition
    return where(condition.to(bool), input, other)


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor
