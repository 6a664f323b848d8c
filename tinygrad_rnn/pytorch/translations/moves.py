"""Moving elements about. Where the arguments only give a shape, it is read off PyTorch's result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...functions import cat, stack
from ...nests import tensors_in
from ...tensors import Tensor, apply, ops, wrap
from ...tensors.ops import take
from ..calls import TorchCall
from ..memory import numbers_in
from .table import OF_ANY_DTYPE, OF_FLOATS, in_result_dtype, translates

OF_ANY_DTYPE.update(dict.fromkeys(["transpose", "swapaxes", "swapdims"], Tensor.transpose))
OF_ANY_DTYPE.update(flip=Tensor.flip)
OF_ANY_DTYPE.update(t=Tensor.t, T=lambda x: x.T, mT=lambda x: x.transpose(-2, -1), stack=stack, unbind=Tensor.unbind)


@translates(OF_ANY_DTYPE, "detach data deepcopy tensor")
def _detach(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor:
    result = call.results[0]
    if isinstance(input, Tensor):
        return in_result_dtype(call, input).detach()
    if (items := tensors_in(input)) and len(items) == result.numel():  # as in torch.tensor([logits.argmax()])
        return stack([in_result_dtype(call, item).reshape(()) for item in items]).reshape(*result.shape).detach()
    return wrap(numbers_in(result).copy())


@translates(OF_ANY_DTYPE, "new_tensor")
def _new_tensor(call: TorchCall, input: Tensor, data: Any, **options: Any) -> Tensor:
    return _detach(call, data)  # type: ignore[no-any-return]


@translates(OF_ANY_DTYPE, "clone contiguous to type type_as float double long int bool cpu cuda as_tensor")
def _copy(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor | None:
    return apply(ops.cast, input, dtype=numbers_in(call.results[0]).dtype) if isinstance(input, Tensor) else None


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
    src = apply(ops.cast, src, dtype=input.dtype)
    return src if src.shape == input.shape else src.expand(input.shape)


@translates(OF_ANY_DTYPE, "zero zeros ones constant uniform normal bernoulli exponential random")
def _fill_anew(call: TorchCall, *others: Any, **options: Any) -> Tensor | None:
    """These write numbers that owe nothing to the old ones."""
    return wrap(numbers_in(call.results[0]).copy()) if call.in_place and len(call.inputs) == 1 else None


@translates(OF_ANY_DTYPE, "permute")
def _permute(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    return input.permute(*axes or [dims])


@translates(OF_ANY_DTYPE, "cat concat concatenate")
def _cat(call: TorchCall, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([x for x in tensors if x.shape != (0,)] or tensors, dim if call.results[0].ndim > 1 else 0)


@translates(OF_ANY_DTYPE, "chunk")
def _chunk(input: Tensor, chunks: int, dim: int = 0) -> Sequence[Tensor]:
    return input.chunk(int(chunks), dim)


@translates(OF_ANY_DTYPE, "split split_with_sizes")
def _split(call: TorchCall, input: Tensor, split_size: Any, dim: int = 0) -> Sequence[Tensor]:
    return input.split([piece.shape[dim] for piece in call.results], dim)


@translates(OF_ANY_DTYPE, "narrow")
def _narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    return input.narrow(dim, int(start), int(length))


@translates(OF_ANY_DTYPE, "select index_select")
def _select(call: TorchCall, input: Tensor, dim: int, index: Any) -> Tensor | None:
    if call.name == "index_select" and not (input.ndim and index.ndim):
        return None
    return input[*[slice(None)] * (dim % input.ndim), int(index) if call.name == "select" else index]


@translates(OF_ANY_DTYPE, "gather")
def gather(input: Tensor, dim: int, index: Tensor) -> Any:
    """`torch.gather`, as indexing."""
    if not (input.ndim and index.ndim and index.numel()):
        return None
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[dim] = index
    return input[tuple(key)]


@translates(OF_ANY_DTYPE, "getitem")
def _getitem(input: Tensor, key: Any) -> Tensor | None:
    parts = [_plain_index(part) for part in (key if isinstance(key, tuple) else [key])]
    return None if any(part is NotImplemented for part in parts) else input[tuple(parts)]


@translates(OF_ANY_DTYPE, "setitem")
def _setitem(call: TorchCall, input: Tensor, key: Any, values: Any) -> Tensor:
    numbers = torch.arange(input.numel(), device=call.inputs[0].device).reshape(input.shape)
    positions = numbers_in(numbers[call.args[1]]).copy()
    if not isinstance(values, Tensor):
        values = wrap(np.array(numbers_in(call.results[0]).take(positions)))
    if values.ndim > positions.ndim:  # PyTorch drops leading axes of size 1
        values = values.reshape(values.shape[values.ndim - positions.ndim :])
    return apply(ops.put, input, values.to(input.dtype), positions=positions)


def _plain_index(part: Any) -> Any:
    """NotImplemented for the rare forms that PyTorch and NumPy read differently."""
    if isinstance(part, slice):
        return slice(*(None if end is None else int(end) for end in (part.start, part.stop, part.step)))
    if isinstance(part, (list, tuple, range)):
        return part if all(isinstance(item, (int, np.integer)) for item in part) else NotImplemented
    if isinstance(part, (Tensor, np.ndarray)):
        return NotImplemented if part.dtype == np.uint8 or (part.dtype == bool and not part.ndim) else part
    return NotImplemented if isinstance(part, bool) else part


@translates(OF_ANY_DTYPE, "repeat tile repeat_interleave roll movedim moveaxis diagonal masked_select")
@translates(OF_FLOATS, "vstack hstack dstack column_stack pad pad_sequence tril triu diag diag_embed")
def moved(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor | None:
    """Number the elements, and let PyTorch show where they go. What stays when the numbers change is padding."""
    inputs = tensors_in(input)
    rest = [x.cpu() for x in call.inputs[len(inputs) :]]
    has_only_counts = call.name == "repeat_interleave" and not (others or "repeats" in options)
    if has_only_counts or any(x.is_floating_point() for x in rest):
        return None
    sizes = [x.numel() for x in inputs]
    pieces = torch.arange(sum(sizes), dtype=torch.float64).split(sizes)
    numbers = [piece.reshape(x.shape) for piece, x in zip(pieces, inputs)]
    landed, shifted = (numbers_in(call.run_again([*(x + shift for x in numbers), *rest])[0]) for shift in (0, 1))
    if (is_padding := shifted - landed != 1).any():
        inputs.append(wrap(numbers_in(call.results[0])[is_padding][:1]))
    whole = inputs[0] if len(inputs) == 1 else cat([x.flatten() for x in inputs])
    return apply(take, whole, positions=np.where(is_padding, sum(sizes), landed).astype(int))
