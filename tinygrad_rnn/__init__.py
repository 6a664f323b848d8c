"""A tiny autograd on NumPy, for understanding backpropagation through time."""

import typing as _typing

import numpy as _np

from . import cuda, nn, optim
from .autograd import missing as _missing
from .autograd.custom import op
from .autograd.devices import device
from .autograd.mistakes import MistakeWarning
from .autograd.scope import no_grad, step
from .autograd.tensor import Tensor
from .bptt import detach, truncated_bptt, unroll
from .creation import (
    LongTensor,
    arange,
    empty,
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
    bmm,
    cat,
    chunk,
    clamp,
    cos,
    exp,
    flatten,
    flip,
    log,
    logsumexp,
    matmul,
    maximum,
    mean,
    multinomial,
    norm,
    permute,
    pow,
    relu,
    reshape,
    sigmoid,
    sin,
    split,
    sqrt,
    squeeze,
    stack,
    sum,
    t,
    tanh,
    topk,
    transpose,
    unbind,
    unsqueeze,
    where,
)
from .functions import max as max
from .functions import min as min
from .rng import manual_seed
from .saving import load, save

if _typing.TYPE_CHECKING:
    from .tracing import ReachLog, trace_steps
else:

    def __getattr__(name):
        """Tracing is a third of the package's import time, so it waits until it is asked for."""
        if name in ("lm", "pytorch", "testing", "viz"):
            raise AttributeError(f"{name} is loaded only when you ask for it: from tinygrad_rnn import {name}")
        if name not in ("ReachLog", "trace_steps"):
            _missing.refuse(f"module {__name__!r}", name, _missing.TOP_LEVEL)
        from . import tracing

        return getattr(tracing, name)


_missing.advise(f"{__name__}.autograd", _missing.AUTOGRAD)

inference_mode = no_grad

float32 = float = _np.dtype(_np.float32)
float64 = double = _np.dtype(_np.float64)
int64 = long = _np.dtype(_np.int64)
bool = _np.dtype(_np.bool)

# `max`, `min` and `float` are public too. Listed here, `import *` would put them in place of Python's own.
__all__ = [
    "LongTensor", "MistakeWarning", "ReachLog", "Tensor", "abs", "all", "amax", "any", "arange", "argmax", "bmm",
    "bool", "cat", "chunk", "clamp", "cos", "cuda", "detach", "device", "double", "empty", "exp", "eye", "flatten",
    "flip", "float32", "float64", "from_numpy", "full", "inference_mode", "int64", "linspace", "load", "log",
    "logsumexp", "long", "manual_seed", "matmul", "maximum", "mean", "multinomial", "nn", "no_grad", "norm", "ones",
    "ones_like", "op", "optim", "permute", "pow", "rand", "randint", "randn", "randperm", "relu", "reshape", "save",
    "sigmoid", "sin", "split", "sqrt", "squeeze", "stack", "step", "sum", "t", "tanh", "tensor", "topk", "trace_steps",
    "transpose", "truncated_bptt", "unbind", "unroll", "unsqueeze", "where", "zeros", "zeros_like",
]  # fmt: skip
