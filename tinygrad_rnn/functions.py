"""The ops as functions: those that join several tensors, and `tr.tanh(x)` for `x.tanh()`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from .tensors import Op, Operand, Tensor, apply, as_tensor, ops
from .tensors.tensor import promote

P = ParamSpec("P")
R = TypeVar("R")


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    return _join(ops.cat, tensors, dim)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return _join(ops.stack, tensors, dim)


def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    """`input` where the condition holds and `other` elsewhere. Each gets the gradient where it was chosen."""
    mask = as_tensor(condition)
    if mask.dtype != bool:
        raise TypeError(f"where() needs a boolean condition, not {mask.dtype}. Use a comparison, such as x > 0.")
    return apply(ops.where, mask, *promote(input, other))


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
add = _function(Tensor.add)
all = _function(Tensor.all)
amax = _function(Tensor.amax)
any = _function(Tensor.any)
argmax = _function(Tensor.argmax)
argmin = _function(Tensor.argmin)
bmm = _function(Tensor.bmm)
chunk = _function(Tensor.chunk)
clamp = _function(Tensor.clamp)
cos = _function(Tensor.cos)
cumsum = _function(Tensor.cumsum)
div = _function(Tensor.div)
eq = _function(Tensor.eq)
exp = _function(Tensor.exp)
flatten = _function(Tensor.flatten)
flip = _function(Tensor.flip)
gather = _function(Tensor.gather)
ge = _function(Tensor.ge)
gt = _function(Tensor.gt)
le = _function(Tensor.le)
log = _function(Tensor.log)
log_softmax = _function(Tensor.log_softmax)
logsumexp = _function(Tensor.logsumexp)
lt = _function(Tensor.lt)
matmul = _function(Tensor.matmul)
max = _function(Tensor.max)
maximum = _function(Tensor.maximum)
mean = _function(Tensor.mean)
min = _function(Tensor.min)
minimum = _function(Tensor.minimum)
mm = _function(Tensor.mm)
mul = _function(Tensor.mul)
multinomial = _function(Tensor.multinomial)
ne = _function(Tensor.ne)
neg = _function(Tensor.neg)
norm = _function(Tensor.norm)
permute = _function(Tensor.permute)
pow = _function(Tensor.pow)
relu = _function(Tensor.relu)
reshape = _function(Tensor.reshape)
sigmoid = _function(Tensor.sigmoid)
sin = _function(Tensor.sin)
softmax = _function(Tensor.softmax)
split = _function(Tensor.split)
sqrt = _function(Tensor.sqrt)
square = _function(Tensor.square)
squeeze = _function(Tensor.squeeze)
std = _function(Tensor.std)
sub = _function(Tensor.sub)
sum = _function(Tensor.sum)
t = _function(Tensor.t)
tanh = _function(Tensor.tanh)
topk = _function(Tensor.topk)
transpose = _function(Tensor.transpose)
unbind = _function(Tensor.unbind)
unsqueeze = _function(Tensor.unsqueeze)
var = _function(Tensor.var)
