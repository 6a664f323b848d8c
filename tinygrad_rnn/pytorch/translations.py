"""PyTorch's common calls in our own ops, of which a trace knows facts: a sum splits by step, and a product is a layer.

A translation takes the call, and then its arguments with our tensors in place of PyTorch's. It returns the results, or
None for a form that it does not know. That, and a keyword that it lacks, leave the call to `wrapped`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..autograd import more_ops
from ..autograd.arrays import as_ints
from ..autograd.interface import array_of
from ..autograd.tensor import Tensor, apply, wrap
from ..functions import cat, stack, where
from ..nests import tensors_in
from ..nn import functional as F
from .calls import TorchCall
from .memory import numbers_in
from .twins import take

Translation = Callable[..., Any]

OF_ANY_DTYPE: dict[str, Translation] = {}
OF_FLOATS: dict[str, Translation] = {}  # only where the result and an input are floats


def translates(table: dict[str, Translation], names: str) -> Callable[[Translation], Translation]:
    def add(translation: Translation) -> Translation:
        table.update(dict.fromkeys(names.split(), translation))
        return translation

    return add


def _of_one(function: Callable[[Any], Any]) -> Translation:
    return lambda call, input: function(input)


def _of_two(function: Callable[[Any, Any], Any]) -> Translation:
    return lambda call, input, other: function(input, other)


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


# Arithmetic

for _name in "exp", "log", "tanh", "sigmoid", "relu", "sqrt", "abs", "sin", "cos":
    OF_FLOATS[_name] = _of_one(getattr(Tensor, _name))
_IN_ONE_LINE: dict[str, Translation] = {
    "neg negative": _of_one(operator.neg),
    "square": _of_one(lambda x: x**2),
    "mul multiply rmul": _of_two(operator.mul),
    "div divide true_divide truediv": _of_two(operator.truediv),
    "rdiv rtruediv": _of_two(lambda a, b: b / a),
    "pow": _of_two(operator.pow),
    "maximum": _of_two(Tensor.maximum),
    "matmul mm bmm mv dot": _of_two(operator.matmul),
    "rmatmul": _of_two(lambda a, b: b @ a),
    "add radd": lambda call, input, other, *, alpha=1: input + _scaled(other, alpha),
    "sub subtract": lambda call, input, other, *, alpha=1: input - _scaled(other, alpha),
    "rsub": lambda call, input, other, *, alpha=1: other - _scaled(input, alpha),
    "addcmul": lambda call, input, a, b, *, value=1: input + _scaled(a * b, value),
    "lerp": lambda call, input, end, weight: input + weight * (end - input),
    "sum": lambda call, input, dim=None, keepdim=False, dtype=None: _cast(call, input).sum(dim, keepdim),
    "mean": lambda call, input, dim=None, keepdim=False, dtype=None: _cast(call, input).mean(dim, keepdim),
    "amax": lambda call, input, dim=None, keepdim=False: input.amax(dim, keepdim),
    "masked_fill": lambda call, input, mask, value: input.masked_fill(mask, value),
}
for _names, _translation in _IN_ONE_LINE.items():
    translates(OF_FLOATS, _names)(_translation)


def _cast(call: TorchCall, x: Tensor) -> Tensor:
    return x.to(numbers_in(call.results[0]).dtype)


@translates(OF_FLOATS, "addmm addmv baddbmm")
def _product_added(call: TorchCall, input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _scaled(input, beta) + _scaled(a @ b, alpha) if beta else None


@translates(OF_FLOATS, "where")
def _where(call: TorchCall, condition: Tensor, input: Any, other: Any) -> Tensor:
    if call.function is torch.Tensor.where:  # x.where(condition, other)
        condition, input = input, condition
    return where(condition.to(bool), input, other)


@translates(OF_FLOATS, "einsum")
def _einsum(call: TorchCall, equation: Any, *operands: Any) -> Tensor | None:
    """Two operands that share no letter with themselves make one batched matrix product."""
    operands = tuple(operands[0]) if isinstance(operands[0], (tuple, list)) else operands
    if not isinstance(equation, str) or len(operands) != 2 or "->" not in equation:
        return None
    left, right, out = equation.replace(" ", "").replace("...", ".").replace("->", ",").split(",")
    a, b = operands
    rest = "".join(map(str, range(min(a.ndim - len(left) + 1 if "." in left else b.ndim - len(right) + 1, 10))))
    left, right, out = (letters.replace(".", rest) for letters in (left, right, out))
    sizes = dict(zip(left + right, a.shape + b.shape))
    is_plain = len(set(left)) == len(left) and len(set(right)) == len(right) and set(left) ^ set(right) <= set(out)
    if not is_plain or [tuple(map(sizes.get, letters)) for letters in (left, right)] != [a.shape, b.shape]:
        return None
    batch, summed = ([letter for letter in left if letter in right and (letter in out) == kept] for kept in (1, 0))
    rows, columns = (
        [letter for letter in left if letter not in right],
        [letter for letter in right if letter not in left],
    )

    def as_matrices(x: Tensor, letters: str, *groups: list[str]) -> Tensor:
        in_order = x.permute([letters.index(letter) for group in (batch, *groups) for letter in group])
        return in_order.reshape([*map(sizes.get, batch), *(math.prod(sizes[i] for i in group) for group in groups)])  # type: ignore[list-item]

    product = as_matrices(a, left, rows, summed) @ as_matrices(b, right, summed, columns)
    order = batch + rows + columns
    return product.reshape([sizes[letter] for letter in order]).permute([order.index(letter) for letter in out])


# Layers


@translates(OF_FLOATS, "linear")
def _linear(call: TorchCall, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return F.linear(input, weight, bias) if weight.ndim == 2 and (bias is None or bias.ndim == 1) else None


@translates(OF_FLOATS, "embedding")
def _embedding(
    call: TorchCall, input: Tensor, weight: Tensor,
    *, padding_idx: int | None, max_norm: Any, norm_type: Any, scale_grad_by_freq: bool, sparse: bool,
) -> Tensor | None:  # fmt: skip
    """`max_norm` has changed the weight by now, and has no other effect."""
    return None if scale_grad_by_freq else F.embedding(input, weight, padding_idx)


@translates(OF_FLOATS, "softmax log_softmax")
def _softmax(call: TorchCall, input: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0) -> Any:
    if not input.ndim:
        return None
    if dim is None:  # PyTorch's old default
        dim = 0 if input.ndim in (1, 3) else 1
    return (F.softmax if call.name == "softmax" else F.log_softmax)(_cast(call, input), dim)


@translates(OF_FLOATS, "layer_norm")
def _layer_norm(
    call: TorchCall, input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return F.layer_norm(input, as_ints(normalized_shape), weight, bias, eps)


@translates(OF_FLOATS, "dropout dropout1d dropout2d dropout3d")
def _dropout(call: TorchCall, input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """The mask is what the same random numbers make of ones."""
    (mask,) = call.run_again([torch.ones_like(call.inputs[0])])
    return input * wrap(numbers_in(mask).copy()).named(F.MASK_NAME)


@translates(OF_FLOATS, "scaled_dot_product_attention")
def _attention(
    call: TorchCall, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None,
    dropout_p: float = 0, is_causal: bool = False, scale: float | None = None,
) -> Tensor | None:  # fmt: skip
    mask = None if attn_mask is None else array_of(attn_mask)
    sees_nothing = mask is not None and (~mask if mask.dtype == bool else np.isneginf(mask)).all(-1).any()
    if dropout_p or sees_nothing:
        return None
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(np.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    if attn_mask is not None:
        scores = where(attn_mask, scores, -math.inf) if attn_mask.dtype == bool else scores + attn_mask
    return F.softmax(scores, -1) @ value


# Comparing and choosing. The choices are PyTorch's own, so that a tie goes the same way.

for _name in "eq", "ne", "lt", "le", "gt", "ge":
    OF_ANY_DTYPE[_name] = _of_two(getattr(operator, _name))


def _choice(x: Tensor, chosen: torch.Tensor, dim: int | None) -> Tensor:
    indices = numbers_in(chosen).copy()
    return apply(more_ops.discrete, x, function=lambda x, axis: indices, axis=dim if x.ndim else None)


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
    values = _gather(call, input, dim, indices if keepdim else indices.unsqueeze(dim))
    return values if keepdim else values.squeeze(dim), indices


@translates(OF_FLOATS, "topk")
def _topk(call: TorchCall, input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not input.ndim:
        return None
    indices = _choice(input, call.results[1], dim)
    return _gather(call, input, dim, indices), indices


# Moving elements about. Where the arguments only spell out a shape, it is read off PyTorch's result.


@translates(OF_ANY_DTYPE, "detach data deepcopy tensor")
def _detach(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor | None:
    return _cast(call, input).detach() if isinstance(input, Tensor) else None


@translates(OF_ANY_DTYPE, "new_tensor")
def _new_tensor(call: TorchCall, input: Tensor, data: Any, **options: Any) -> Tensor | None:
    return _detach(call, data)  # type: ignore[no-any-return]


@translates(OF_ANY_DTYPE, "clone contiguous to type type_as float double long int bool cpu cuda as_tensor")
def _copy(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor | None:
    return apply(more_ops.cast, input, dtype=numbers_in(call.results[0]).dtype) if isinstance(input, Tensor) else None


@translates(OF_ANY_DTYPE, "view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze")
def _reshape(call: TorchCall, input: Tensor, *others: Any, **options: Any) -> Tensor | None:
    same_dtype = call.results[0].dtype == call.inputs[0].dtype  # view(dtype) reads the bits anew
    return input.reshape(tuple(call.results[0].shape)) if same_dtype else None


@translates(OF_ANY_DTYPE, "expand expand_as broadcast_to")
def _expand(call: TorchCall, input: Tensor, *others: Any, **options: Any) -> Tensor:
    return input.expand(tuple(call.results[0].shape))


@translates(OF_ANY_DTYPE, "copy fill")
def _overwrite(call: TorchCall, input: Tensor, src: Tensor | float, non_blocking: bool = False) -> Tensor:
    if not isinstance(src, Tensor):
        return wrap(numbers_in(call.results[0]).copy())
    src = apply(more_ops.cast, src, dtype=input.dtype)
    return src if src.shape == input.shape else src.expand(input.shape)


@translates(OF_ANY_DTYPE, "zero zeros ones constant uniform normal bernoulli exponential random")
def _fill_anew(call: TorchCall, *others: Any, **options: Any) -> Tensor | None:
    """These write numbers that owe nothing to the old ones."""
    return wrap(numbers_in(call.results[0]).copy()) if call.in_place and len(call.inputs) == 1 else None


@translates(OF_ANY_DTYPE, "permute")
def _permute(call: TorchCall, input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    return input.permute(*axes or [dims])


@translates(OF_ANY_DTYPE, "transpose swapaxes swapdims")
def _transpose(call: TorchCall, input: Tensor, dim0: int, dim1: int) -> Tensor:
    return input.transpose(dim0, dim1)


OF_ANY_DTYPE["t"] = OF_ANY_DTYPE["T"] = _of_one(lambda x: x.T)
OF_ANY_DTYPE["mT"] = _of_one(lambda x: x.transpose(-2, -1))


@translates(OF_ANY_DTYPE, "cat concat concatenate")
def _cat(call: TorchCall, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([x for x in tensors if x.shape != (0,)] or tensors, dim if call.results[0].ndim > 1 else 0)


@translates(OF_ANY_DTYPE, "stack")
def _stack(call: TorchCall, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return stack(tensors, dim)


@translates(OF_ANY_DTYPE, "unbind")
def _unbind(call: TorchCall, input: Tensor, dim: int = 0) -> Sequence[Tensor]:
    return input.unbind(dim)


@translates(OF_ANY_DTYPE, "chunk")
def _chunk(call: TorchCall, input: Tensor, chunks: int, dim: int = 0) -> Sequence[Tensor]:
    return input.chunk(int(chunks), dim)


@translates(OF_ANY_DTYPE, "split split_with_sizes")
def _split(call: TorchCall, input: Tensor, split_size: Any, dim: int = 0) -> Sequence[Tensor]:
    return input.split([piece.shape[dim] for piece in call.results], dim)


@translates(OF_ANY_DTYPE, "narrow")
def _narrow(call: TorchCall, input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    return input.narrow(dim, int(start), int(length))


@translates(OF_ANY_DTYPE, "select")
def _select(call: TorchCall, input: Tensor, dim: int, index: Any) -> Tensor:
    return input[*[slice(None)] * (dim % input.ndim), int(index)]


@translates(OF_ANY_DTYPE, "index_select")
def _index_select(call: TorchCall, input: Tensor, dim: int, index: Tensor) -> Tensor | None:
    if not (input.ndim and index.ndim):
        return None
    return input[*[slice(None)] * (dim % input.ndim), index]


@translates(OF_ANY_DTYPE, "gather")
def _gather(call: TorchCall, input: Tensor, dim: int, index: Tensor) -> Any:
    if not (input.ndim and index.ndim and index.numel()):
        return None
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[dim] = index
    return input[tuple(key)]


@translates(OF_ANY_DTYPE, "getitem")
def _getitem(call: TorchCall, input: Tensor, key: Any) -> Tensor | None:
    parts = [_plain_index(part) for part in (key if isinstance(key, tuple) else [key])]
    return None if any(part is NotImplemented for part in parts) else input[tuple(parts)]


def _plain_index(part: Any) -> Any:
    """NotImplemented for the rare forms that PyTorch and NumPy read differently."""
    if isinstance(part, slice):
        return slice(*(None if end is None else int(end) for end in (part.start, part.stop, part.step)))
    if isinstance(part, (list, tuple, range)):
        return part if all(isinstance(item, (int, np.integer)) for item in part) else NotImplemented
    if isinstance(part, (Tensor, np.ndarray)):
        return NotImplemented if part.dtype == np.uint8 or (part.dtype == bool and not part.ndim) else part
    return NotImplemented if isinstance(part, bool) else part


@translates(OF_ANY_DTYPE, "flip repeat tile repeat_interleave roll movedim moveaxis diagonal masked_select")
def moved(call: TorchCall, input: Tensor, *others: Any, **options: Any) -> Tensor | None:
    """Number the input's elements, and let PyTorch show where they go."""
    if call.name == "repeat_interleave" and not (others or "repeats" in options):
        return None
    numbers = torch.arange(input.numel(), device=call.inputs[0].device).reshape(input.shape)
    landed = call.run_again([numbers, *call.inputs[1:]])[0]
    return apply(take, input, positions=numbers_in(landed).copy())


@translates(OF_FLOATS, "vstack hstack dstack column_stack pad pad_sequence tril triu diag diag_embed")
def _joined_or_padded(call: TorchCall, *args: Any, **options: Any) -> Tensor | None:
    """The same for several inputs. An element that stays as it was when the numbers change is padding."""
    inputs = tensors_in(args[:1])
    if len(inputs) != len(call.inputs):
        return None
    sizes = [x.numel() for x in inputs]
    pieces = torch.arange(sum(sizes), dtype=torch.float64).split(sizes)
    landed, shifted = (
        numbers_in(call.run_again([piece.reshape(x.shape) + shift for piece, x in zip(pieces, inputs)])[0])
        for shift in (0, 1)
    )
    is_padding = shifted != landed + 1
    parts = [x.flatten() for x in inputs]
    if is_padding.any():
        parts.append(wrap(numbers_in(call.results[0])[is_padding][0]).flatten())
    return apply(take, cat(parts), positions=np.where(is_padding, sum(sizes), landed).astype(int))
