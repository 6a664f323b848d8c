"""A torch tensor's memory: the numbers in it, and where each element lies, which shows what two tensors share."""

from typing import NamedTuple

import numpy as np
import torch

from ..tensors import Array
from ..tensors.storage import Window
from .calls import CannotFollow

_DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)


def check_readable(tensor: torch.Tensor) -> None:
    """Refuse a tensor that NumPy has nothing like."""
    if tensor.dtype not in _DTYPES:
        raise CannotFollow(
            f"it works in {tensor.dtype}, and a trace holds float32, float64, integers and booleans. "
            "Trace the model in one of those, outside autocast."
        )
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise CannotFollow("it works on a sparse tensor with a gradient, or a nested or meta one. Give it a dense one.")


def numbers_in(tensor: torch.Tensor) -> Array:
    """Its numbers, from any device. On the CPU they are not copied, so copy what you keep."""
    check_readable(tensor)
    return np.from_dlpack(tensor.detach().resolve_neg().cpu())  # .numpy() would forbid the user to resize it


def holds(tensor: torch.Tensor, array: Array) -> bool:
    """Whether these are exactly the tensor's numbers."""
    numbers = numbers_in(tensor)
    if numbers.dtype != array.dtype:
        return False
    return np.array_equal(numbers, array) or np.array_equal(numbers, array, equal_nan=True)  # the first is quicker


class Layout(NamedTuple):
    """Which memory a tensor lies in, and where."""

    storage: tuple[str, int]
    window: Window

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        """The tensor's, as it is now."""
        storage = str(tensor.device), tensor.untyped_storage().data_ptr()
        return cls(storage, Window(tuple(tensor.shape), tensor.stride(), tensor.storage_offset()))
