"""A tiny autograd on NumPy, for understanding backpropagation through time."""

import typing as _typing

import numpy as _np

from . import nn, optim
from .autograd.custom import op
from .autograd.scope import no_grad, step
from .autograd.tensor import Tensor
from .bptt import detach, truncated_bptt, unroll
from .creation import (
    arange,
    eye,
    from_numpy,
    full,
    linspace,
    ones,
    ones_like,
    rand,
    randint,
    randn,
    randperm,
    tensor,
    zeros,
    zeros_like,
)
from .functions import (
    abs,
    all,
    amax,
    any,
    argmax,
    cat,
    chunk,
    clamp,
    exp,
    flatten,
    flip,
    log,
    logsumexp,
    matmul,
    maximum,
    mean,
    permute,
    pow,
    relu,
    reshape,
    sigmoid,
    sqrt,
    squeeze,
    stack,
    sum,
    tanh,
    transpose,
    unbind,
    unsqueeze,
    where,
)
from .rng import manual_seed

if _typing.TYPE_CHECKING:
    from .tracing import trace_steps
else:

    def __getattr__(name):
        """Tracing is a third of the package's import time, so it waits until it is asked for."""
        if name != "trace_steps":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .tracing import trace_steps

        return trace_steps


float32, float64 = _np.dtype(_np.float32), _np.dtype(_np.float64)
int64 = long = _np.dtype(_np.int64)
bool = _np.dtype(_np.bool)

__all__ = [
    "Tensor", "abs", "all", "amax", "any", "arange", "argmax", "bool", "cat", "chunk", "clamp", "detach", "exp",
    "eye", "flatten", "flip", "float32", "float64", "from_numpy", "full", "int64", "linspace", "log", "logsumexp",
    "long", "manual_seed", "matmul", "maximum", "mean", "nn", "no_grad", "ones", "ones_like", "op", "optim",
    "permute", "pow", "rand", "randint", "randn", "randperm", "relu", "reshape", "sigmoid", "sqrt", "squeeze",
    "stack", "step", "sum", "tanh", "tensor", "trace_steps", "transpose", "truncated_bptt", "unbind", "unroll",
    "unsqueeze", "where", "zeros", "zeros_like",
]  # fmt: skip
