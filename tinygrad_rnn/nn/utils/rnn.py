"""Sequences of several lengths as one batch. Give the batch to a layer with `lengths=`."""

from collections.abc import Sequence

from ...creation import full
from ...functions import cat, stack
from ...tensors import Tensor
from ...tensors.missing import advise
from .. import advice

__all__ = ["pad_sequence"]


def pad_sequence(sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0) -> Tensor:
    """Sequences (length, …), padded at their ends, as one tensor: (T, batch, …), or (batch, T, …)."""
    steps = max(map(len, sequences), default=0)
    padded = [cat([x, full((steps - len(x), *x.shape[1:]), padding_value, dtype=x.dtype)]) for x in sequences]
    return stack(padded, 0 if batch_first else 1)


advise(__name__, advice.PACKING)
