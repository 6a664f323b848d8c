"""Moving elements about. Where the arguments only spell out a shape, it is read off PyTorch's result."""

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
from .table import OF_ANY_DTYPE, OF_FLOATS, in_result_dtype, of_one, translates


@translates(OF_ANY_DTYPE, "detach data deepcopy tensor")
def _detach(call: TorchCall, input: Any, *others: Any, **options: Any) -> Tensor | None:
    return in_result_dtype(call, input).detach() if isinstance(input, Tensor) else None


@translates(OF_ANY_DTYPE, "new_tensor")
def _new_tensor(call: TorchCall, input: Tensor, data: Any, **options: Any) -> Tensor | None:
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
def _permute(call: TorchCall, input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    return input.permute(*axes or [dims])


@translates(OF_ANY_DTYPE, "transpose swapaxes swapdims")
def _transpose(call: TorchCall, input: Tensor, dim0: int, dim1: int) -> Tensor:
    return input.transpose(dim0, dim1)


OF_ANY_DTYPE["t"] = OF_ANY_DTYPE["T"] = of_one(lambda x: x.T)
OF_ANY_DTYPE["mT"] = of_one(lambda x: x.transpose(-2, -1))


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
def gather(call: TorchCall, input: Tensor, dim: int, index: Tensor) -> Any:
    """`torch.gather`, as indexing."""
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
