"""A tiny autograd on NumPy, for understanding backpropagation through time."""

import typing as _typing

import numpy as _np

from . import cuda, nn, optim
from . import migrations as _migrations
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
    add,
    all,
    amax,
    any,
    argmax,
    argmin,
    bmm,
    cat,
    chunk,
    clamp,
    cos,
    cumsum,
    div,
    eq,
    exp,
    flatten,
    flip,
    gather,
    ge,
    gt,
    le,
    log,
    log_softmax,
    logsumexp,
    lt,
    matmul,
    maximum,
    mean,
    minimum,
    mm,
    mul,
    multinomial,
    ne,
    neg,
    norm,
    permute,
    pow,
    relu,
    reshape,
    sigmoid,
    sin,
    softmax,
    split,
    sqrt,
    square,
    squeeze,
    stack,
    std,
    sub,
    sum,
    t,
    tanh,
    topk,
    transpose,
    unbind,
    unsqueeze,
    var,
    where,
)
from .functions import max as max
from .functions import min as min
from .marks import step
from .rng import manual_seed
from .saving import load, save
from .tensors import Tensor
from .tensors import advice as _advice
from .tensors import missing as _missing
from .tensors.custom import op
from .tensors.devices import device
from .tensors.mistakes import MistakeWarning
from .tensors.scope import no_grad

if _typing.TYPE_CHECKING:
    from .diagnosis.reach_log import ReachLog
    from .tracing import trace_steps
else:

    def __getattr__(name):
        """Tracing is a third of the package's import time, so it waits until it is asked for."""
        if name in ("lm", "pytorch", "testing", "viz"):
            raise AttributeError(f"{name} is loaded only when you ask for it: from tinygrad_rnn import {name}")
        if name not in ("ReachLog", "trace_steps"):
            _missing.refuse(f"module {__name__!r}", name, _advice.TOP_LEVEL)
        from .diagnosis.reach_log import ReachLog
        from .tracing import trace_steps

        return ReachLog if name == "ReachLog" else trace_steps


_migrations.install()
_missing.advise(__name__, _advice.TOP_LEVEL)
_missing.advise(f"{__name__}.autograd", _advice.AUTOGRAD)

inference_mode = no_grad

float32 = float = _np.dtype(_np.float32)
float64 = double = _np.dtype(_np.float64)
int64 = long = _np.dtype(_np.int64)
bool = _np.dtype(_np.bool)

# `max`, `min` and `float` are public too. Listed here, `import *` would put them in place of Python's own.
__all__ = [
    "LongTensor", "MistakeWarning", "ReachLog", "Tensor", "abs", "add", "all", "amax", "any", "arange", "argmax",
    "argmin", "bmm", "bool", "cat", "chunk", "clamp", "cos", "cuda", "cumsum", "detach", "device", "div", "double",
    "empty", "eq", "exp", "eye", "flatten", "flip", "float32", "float64", "from_numpy", "full", "gather", "ge", "gt",
    "inference_mode", "int64", "le", "linspace", "load", "log", "log_softmax", "logsumexp", "long", "lt", "manual_seed",
    "matmul", "maximum", "mean", "minimum", "mm", "mul", "multinomial", "ne", "neg", "nn", "no_grad", "norm", "ones",
    "ones_like", "op", "optim", "permute", "pow", "rand", "randint", "randn", "randperm", "relu", "reshape", "save",
    "sigmoid", "sin", "softmax", "split", "sqrt", "square", "squeeze", "stack", "std", "step", "sub", "sum", "t",
    "tanh", "tensor", "topk", "trace_steps", "transpose", "truncated_bptt", "unbind", "unroll", "unsqueeze", "var",
    "where", "zeros", "zeros_like",
]  # fmt: skip
