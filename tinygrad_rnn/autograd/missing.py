"""PyTorch's corner cases: what to say when a program asks for a name that it has and we lack.

In each table, a key lists names, and its value says what to use instead.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

Advice = Mapping[str, str]
Class = TypeVar("Class", bound=type)

_FUNCTIONS_AND_METHODS = {
    "add sub mul neg square reciprocal rsqrt": "the operators + - * / **",
    "eq ne lt le gt ge logical_and logical_or logical_not": "the operators == != < <= > >= & | ~",
    "mm mv dot outer einsum addmm baddbmm": "the operator @",
    "softmax log_softmax": "F.softmax(x, dim) or F.log_softmax(x, dim)",
    "minimum amin argmin": "min",
    "clip clamp_min clamp_max": "clamp",
    "sort argsort": "topk, with k the size of the axis",
    "gather index_select take masked_select": "indexing, as in x[tr.arange(len(x)), ids]",
    "scatter index_put index_fill": "item assignment on a clone(), or F.one_hot",
    "swapaxes movedim": "transpose or permute",
    "tile repeat_interleave roll": "expand, indexing or tr.cat",
    "tril triu": "a mask, as in x * (tr.arange(n)[:, None] >= tr.arange(n))",
    "std var": "mean, as in ((x - x.mean()) ** 2).mean()",
    "allclose equal isnan isinf isfinite nonzero unique sign round floor ceil": "NumPy on x.detach()",
    "cumsum cumprod prod diag log1p log2 expm1 tan sinh cosh erf": "NumPy on x.detach(), or @tr.op for a gradient",
}
TENSOR = _FUNCTIONS_AND_METHODS | {
    "cuda": "the CPU: leave this call out",
    "half bfloat16": "float() or double()",
    "int bool byte type_as": "to(dtype)",
    "grad_fn": "print(x), which names the op, or viz.graph(x)",
    "register_hook": "retain_grad(), or tr.trace_steps()",
    "detach_": "x = x.detach()",
    "squeeze_ transpose_ t_ resize_": "the method without the underscore, and assign its result",
    "relu_ tanh_ sigmoid_ exp_ sqrt_ pow_ addcmul_ addcdiv_ bernoulli_": "copy_, as in x.copy_(x.relu())",
    "masked_fill_ scatter_ index_fill_": "item assignment, as in x[mask] = 0",
    "view_as reshape_as expand_as": "view(other.shape) or expand(other.shape)",
    "repeat": "expand or tr.cat",
    "mT": "transpose(-2, -1)",
    "nelement": "numel()",
    "new new_ones new_full new_empty new_tensor": "new_zeros, or tr.tensor(data, dtype=x.dtype)",
}
TOP_LEVEL = _FUNCTIONS_AND_METHODS | {
    "utils": "slices of your tensors for batches, and tr.randperm to shuffle them",
    "distributions bernoulli": "tr.multinomial, tr.rand or tr.randn",
    "normal rand_like randn_like": "tr.randn or tr.rand, as in mean + std * tr.randn(x.shape)",
    "empty_like full_like": "tr.zeros_like or tr.full",
    "as_tensor FloatTensor DoubleTensor IntTensor BoolTensor ByteTensor": "tr.tensor(data, dtype)",
    "concat concatenate hstack vstack": "tr.cat",
    "is_tensor": "isinstance(x, tr.Tensor)",
    "enable_grad set_grad_enabled": "tr.no_grad() around the part that needs no graph",
    "float16 bfloat16 half set_default_dtype": "float32 or float64, as in model.double()",
    "int int32 int16 int8 uint8": "tr.long, or NumPy's dtype of that name",
    "linalg": "tr.norm, or np.linalg on x.detach()",
    "accelerator backends mps amp autocast compile jit set_num_threads": "the CPU as it is: leave this out",
    "onnx serialization": "tr.save(model.state_dict(), path)",
}
AUTOGRAD = {
    "Function": "@tr.op",
    "Variable": "the tensor itself",
    "gradcheck": "tinygrad_rnn.testing.gradcheck",
    "grad backward": "loss.backward(), with x.retain_grad() for the result of an op",
    "functional set_detect_anomaly detect_anomaly": "tr.trace_steps()",
}


def refuse(owner: str, name: str, advice: Advice) -> NoReturn:
    """Raise the error for a name that `owner` lacks."""
    remedy = "If it is one of PyTorch's, docs/pytorch.md lists what to use instead."
    for names, instead in advice.items():
        if name in names.split():
            remedy = f"Use {instead}."
    raise AttributeError(f"{owner} has no attribute {name!r}. {remedy}")


def advise(module: str, advice: Advice) -> None:
    """Give a module a `__getattr__`. Written in the module, one would stop a type checker from finding typos."""
    vars(sys.modules[module])["__getattr__"] = lambda name: refuse(f"module {module!r}", name, advice)


def with_advice(advice: Advice) -> Callable[[Class], Class]:
    """The same for a class. A `__getattr__` there would slow down reading every attribute that does exist."""

    def decorate(cls: Class) -> Class:
        for names, instead in advice.items():
            for name in names.split():
                setattr(cls, name, _Missing(cls, name, instead))
        cls.__dir__ = _names_that_exist  # type: ignore[method-assign, assignment]
        return cls

    return decorate


class _Missing:
    """Stands in a class for an attribute that it lacks."""

    def __init__(self, cls: type, name: str, instead: str) -> None:
        self.cls, self.name, self.instead = cls, name, instead
        self.__doc__ = f"Not here. Use {instead}."

    def __get__(self, instance: Any, owner: type) -> Any:
        later_bases = super(self.cls, owner if instance is None else instance)
        if hasattr(later_bases, self.name):  # a user's mixin may have it
            return getattr(later_bases, self.name)
        refuse(owner.__name__, self.name, {self.name: self.instead})


def _names_that_exist(instance: Any) -> list[str]:
    own = getattr(instance, "__dict__", {})
    return [name for name in object.__dir__(instance) if name in own or hasattr(type(instance), name)]
