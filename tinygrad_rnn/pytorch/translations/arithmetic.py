"""Element-wise ops, sums and products."""

import operator
from typing import Any

import torch

from ...functions import where
from ...tensors import Tensor
from ..calls import TorchCall
from .table import OF_FLOATS, Translation, in_result_dtype, of_one, of_two, translates


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


for _name in "exp", "log", "tanh", "sigmoid", "relu", "sqrt", "abs", "sin", "cos":
    OF_FLOATS[_name] = of_one(getattr(Tensor, _name))
_IN_ONE_LINE: dict[str, Translation] = {
    "neg negative": of_one(operator.neg),
    "square": of_one(lambda x: x**2),
    "mul multiply rmul": of_two(operator.mul),
    "div divide true_divide truediv": of_two(operator.truediv),
    "rdiv rtruediv": of_two(lambda a, b: b / a),
    "pow": of_two(operator.pow),
    "maximum": of_two(Tensor.maximum),
    "matmul mm bmm mv dot": of_two(operator.matmul),
    "rmatmul": of_two(lambda a, b: b @ a),
    "add radd": lambda call, input, other, *, alpha=1: input + _scaled(other, alpha),
    "sub subtract": lambda call, input, other, *, alpha=1: input - _scaled(other, alpha),
    "rsub": lambda call, input, other, *, alpha=1: other - _scaled(input, alpha),
    "addcmul": lambda call, input, a, b, *, value=1: input + _scaled(a * b, value),
    "lerp": lambda call, input, end, weight: input + weight * (end - input),
    "sum": lambda call, input, dim=None, keepdim=False, dtype=None: in_result_dtype(call, input).sum(dim, keepdim),
    "mean": lambda call, input, dim=None, keepdim=False, dtype=None: in_result_dtype(call, input).mean(dim, keepdim),
    "amax": lambda call, input, dim=None, keepdim=False: input.amax(dim, keepdim),
    "masked_fill": lambda call, input, mask, value: input.masked_fill(mask, value),
}
for _names, _translation in _IN_ONE_LINE.items():
    translates(OF_FLOATS, _names)(_translation)


@translates(OF_FLOATS, "addmm addmv baddbmm")
def _product_added(call: TorchCall, input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _scaled(input, beta) + _scaled(a @ b, alpha) if beta else None


@translates(OF_FLOATS, "where")
def _where(call: TorchCall, condition: Tensor, input: Any, other: Any) -> Tensor:
    if call.function is torch.Tensor.where:  # x.where(condition, other)
        condition, input = input, condition
    return where(condition.to(bool), input, other)
