"""The trace is a second run of the model. It counts only while its values and gradients are PyTorch's."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..norms import norm
from ..tensors import Array, Tensor, Value, wrap
from ..tracing.replay import replay
from ..tracing.tape import Tape
from .calls import CannotFollow
from .shadows import Shadow


def match_values(tape: Tape, ours: Tensor, theirs: Array, inputs: Iterable[Tensor] = ()) -> None:
    """Check that our result is PyTorch's but for rounding, and then give it PyTorch's very numbers.

    Rounding errors would otherwise grow from step to step, and in a chaotic network the two runs would part.
    """
    found = ours.array
    if (found.shape, found.dtype) != (theirs.shape, theirs.dtype):
        raise CannotFollow(_different(f"{found.dtype} {found.shape}, and PyTorch's {theirs.dtype} {theirs.shape}"))
    if np.array_equal(found, theirs):
        return
    gap = _largest(found.astype(float) - theirs)
    tolerance = _tolerance(theirs.dtype) if theirs.dtype.kind == "f" else 0
    # Where large inputs cancel, the rounding is of their size.
    if not any(gap <= tolerance * _largest(array) for array in [theirs, *(x.array for x in inputs)]):
        raise CannotFollow(_different(f"up to {gap:.3g} from PyTorch's"))
    ours._move_to(wrap(theirs := theirs.copy()))
    if call := tape.producer.get(value := ours.value):
        tape.data[value] = call.result_arrays[call.results.index(value)] = theirs


def differing_gradient(
    tape: Tape, seeds: dict[Value, Array], leaves: Sequence[Shadow], theirs: dict[Shadow, Array]
) -> str | None:
    """A sentence on the first leaf whose gradient over the tape is not PyTorch's, if there is one."""
    totals = replay(tape, seeds)
    # A gradient that is truly 0, as that of a bias before a softmax is, holds only the rounding of larger ones.
    sizes = [norm(totals[value]) for value in totals.of if value in tape.producer]
    largest = max(filter(math.isfinite, sizes), default=0)
    for leaf in leaves:
        found = totals[leaf.tensor.value]
        expected = theirs.get(leaf, np.zeros_like(found))
        rounding = 100 * float(np.finfo(found.dtype).eps) * largest
        gap = norm(found - expected)
        if math.isfinite(gap) and gap > _tolerance(found.dtype) * norm(expected) + rounding:
            return (
                f"the gradient of {leaf.tensor.name or f'a tensor of shape {found.shape}'} has norm {norm(found):.4g} "
                f"in the trace and {norm(expected):.4g} in PyTorch, {gap:.3g} apart."
            )
    return None


def _tolerance(dtype: np.dtype[np.floating]) -> float:
    """3e-3 in float32, which allows for a GPU's shorter products, and 1e-7 in float64."""
    return 10 * math.sqrt(np.finfo(dtype).eps)


def _largest(array: Array) -> float:
    """Where a number is not finite, there is nothing to compare."""
    return float(np.abs(array, dtype=float).max(initial=0, where=np.isfinite(array)))


def _different(how: str) -> str:
    return f"when the trace repeats it, its result is {how}. Write it with other ops."
