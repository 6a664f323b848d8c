"""The ops as functions: those that join several tensors, and `tr.tanh(x)` for `x.tanh()`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from .autograd import more_ops, ops
from .autograd.arrays import Op
from .autograd.methods import Operand
from .autograd.tensor import Tensor, apply, as_tensor, promote

P = ParamSpec("P")
R = TypeVar("R")


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    return _join(more_ops.cat, tensors, dim)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return _join(ops.stack, tensors, dim)


def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    """`input` where the condition holds and `other` elsewhere. Each gets the gradient where it was chosen."""
    mask = as_tensor(condition)
    if mask.dtype != bool:
        raise TypeError(f"where() needs a boolean condition, not {mask.dtype}. Use a comparison, such as x > 0.")
    return apply(more_ops.where, mask, *promote(input, other))


def _join(op: Op, tensors: Sequence[Tensor], dim: int) -> Tensor:
    if isinstance(tensors, Tensor) or len(tensors) == 0:
        raise ValueError(f"{op.__name__}() needs a list of at least one tensor.")
    return apply(op, *promote(*tensors), dim=dim)


def _function(method: Callable[Concatenate[Tensor, P], R]) -> Callable[Concatenate[Any, P], R]:
    """`tr.tanh(x)` from `x.tanh()`, with the same docstring. The function also takes an array or a list."""

    @functools.wraps(method)
    def function(input: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(as_tensor(input), *args, **kwargs)

    return function


abs = _function(Tensor.abs)
all = _function(Tensor.all)
amax = _function(Tensor.amax)
any = _function(Tensor.any)
argmax = _function(Tensor.argmax)
bmm = _function(Tensor.bmm)
chunk = _function(Tensor.chunk)
clamp = _function(Tensor.clamp)
cos = _function(Tensor.cos)
exp = _function(Tensor.exp)
flatten = _function(Tensor.flatten)
flip = _function(Tensor.flip)
log = _function(Tensor.log)
logsumexp = _function(Tensor.logsumexp)
matmul = _function(Tensor.matmul)
max = _function(Tensor.max)
maximum = _function(Tensor.maximum)
mean = _function(Tensor.mean)
min = _function(Tensor.min)
multinomial = _function(Tensor.multinomial)
norm = _function(Tensor.norm)
permute = _function(Tensor.permute)
pow = _function(Tensor.pow)
relu = _function(Tensor.relu)
reshape = _function(Tensor.reshape)
sigmoid = _function(Tensor.sigmoid)
sin = _function(Tensor.sin)
split = _function(Tensor.split)
sqrt = _function(Tensor.sqrt)
squeeze = _function(Tensor.squeeze)
sum = _function(Tensor.sum)
t = _function(Tensor.t)
tanh = _function(Tensor.tanh)
topk = _function(Tensor.topk)
transpose = _function(Tensor.transpose)
unbind = _function(Tensor.unbind)
unsqueeze = _function(Tensor.unsqueeze)
