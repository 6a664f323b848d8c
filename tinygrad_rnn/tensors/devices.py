"""PyTorch's corner cases: devices. There is one, the CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class device:
    """`device("cpu")`. Any other device is an error."""

    type: str

    def __post_init__(self) -> None:
        check_device(self.type)
        object.__setattr__(self, "type", "cpu")

    def __str__(self) -> str:
        return self.type


def check_device(wanted: Any) -> None:
    """Accept None and the CPU."""
    if wanted is not None and str(wanted) not in ("cpu", "cpu:0"):
        raise ValueError(f'tinygrad_rnn runs on the CPU alone, not on {str(wanted)!r}. Use "cpu".')


def dtype_among(*arguments: Any) -> Any:
    """`.to()` takes a device, a dtype or both. Check the device, and return the dtype, or None."""
    dtype = None
    for argument in arguments:
        if _names_a_device(argument):
            check_device(argument)
        elif argument is not None:
            dtype = argument
    return dtype


def _names_a_device(argument: Any) -> bool:
    if not isinstance(argument, str):
        return isinstance(argument, (device, int))
    try:
        np.dtype(argument)
    except TypeError:
        return True
    return False
