"""The patterns of an op that states nothing, such as a user's: its VJP at the real values shows them.

A gradient that is put on some elements of the result comes back only to the elements that reach them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..autograd.graph import unbroadcast
from ..tensors import Array
from ..tensors.watchers import Call
from .patterns import Pattern, along_leading_axes, grouped, only_where, positions

MAX_PROBES = 4096


def by_axes(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """One group for each index into the axes that the op keeps apart, as it usually does time and batch."""
    with_gradient = [i for i in asked if _has_gradient(call, i)]
    yield from along_leading_axes(call, [i for i in asked if i not in with_gradient])
    for result, value in enumerate(call.results):
        if value.dtype.kind != "f":
            yield from (pattern for pattern in along_leading_axes(call, with_gradient) if pattern.result == result)
        elif with_gradient:
            for i, axes in _axes_kept_apart(call, result, with_gradient).items():
                reads, writes = positions(call.inputs[i].shape), positions(value.shape)
                yield Pattern(i, grouped(reads, list(axes.values())), grouped(writes, list(axes)), result)


def by_elements(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """The same, looking inside the groups: one probe for each element of a group, in all groups at once."""
    probes: dict[tuple[int, bytes], dict[int, Array]] = {}
    for pattern in by_axes(call, asked):
        result = call.results[pattern.result]
        if not (_has_gradient(call, pattern.input) and result.dtype.kind == "f"):
            yield pattern
            continue
        if pattern.writes.shape[1] > MAX_PROBES:
            raise ValueError(
                f"{call.op} mixes steps over more than {MAX_PROBES:,} elements, too many to follow. "
                "Write it from built-in ops, or trace a shorter run."
            )
        yield pattern._replace(masked=True)
        for writes in pattern.writes.T:
            if (key := (pattern.result, writes.tobytes())) not in probes:
                probes[key] = _reached_from(call, pattern.result, np.isin(positions(result.shape), writes), asked)
            live = probes[key][pattern.input].ravel()[pattern.reads]
            yield only_where(live, pattern._replace(writes=writes[:, None]))


def _has_gradient(call: Call, i: int) -> bool:
    return call.vjp is not None and call.inputs[i].dtype.kind == "f"


def _axes_kept_apart(call: Call, result: int, asked: Sequence[int]) -> dict[int, dict[int, int]]:
    """For each input, the result's axes along which index n reads only index n of one of the input's axes.

    Any two indices differ in some binary digit, so probing by digits tells all of them apart.
    """
    shape = call.results[result].shape
    found: dict[int, dict[int, int]] = {i: {} for i in asked}
    for axis, size in enumerate(shape):
        candidates = {
            i: [own for own, n in enumerate(call.inputs[i].shape) if n == size and own not in found[i].values()]
            for i in asked
        }
        if size < 2 or not any(candidates.values()):
            continue
        for digit in range((size - 1).bit_length()):
            has_digit = np.arange(size) & 2**digit != 0
            for chosen in has_digit, ~has_digit:
                reached = _reached_from(call, result, np.expand_dims(chosen, _others(axis, len(shape))), asked)
                for i, axes in candidates.items():
                    candidates[i] = [own for own in axes if not np.compress(~chosen, reached[i], own).any()]
        for i, axes in candidates.items():
            if axes:
                found[i][axis] = axis if axis in axes else axes[0]
    return found


def _others(axis: int, ndim: int) -> tuple[int, ...]:
    return tuple(other for other in range(ndim) if other != axis)


@np.errstate(all="ignore")
def _reached_from(call: Call, result: int, chosen: Array, asked: Sequence[int]) -> dict[int, Array]:
    """For each input, where a gradient on the chosen elements arrives. A NaN may be 0 · ∞, so it shows nothing."""
    value = call.results[result]
    uneven = np.random.default_rng(0).uniform(1, 2, value.shape)  # equal gradients would cancel in a softmax
    grads = call.pull_back({result: np.asarray(uneven * chosen, value.dtype)})
    reached = {}
    for i in asked:
        shape = call.inputs[i].shape
        arrived = np.zeros(shape) if grads[i] is None else np.abs(np.asarray(grads[i])) > 0
        reached[i] = unbroadcast(np.asarray(arrived), shape, call.op) > 0
    return reached
