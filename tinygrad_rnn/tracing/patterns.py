"""Which elements of an op's inputs reach which elements of its results: one function for each kind of op.

Each takes a call and the inputs that are asked about, and works on the elements' flat positions.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..tensors import Array, Shape
from ..tensors.arrays import read_only
from ..tensors.watchers import Call


class Pattern(NamedTuple):
    """In each group, all of `reads` in one input reach all of `writes` in one result."""

    input: int
    reads: Array  # (groups, any number)
    writes: Array  # (groups, any number)
    result: int = 0
    masked: bool = False  # the path is there, but is multiplied by exactly 0, as under a mask


Patterns = Callable[[Call, Sequence[int]], Iterator[Pattern]]


@lru_cache(maxsize=16)
def positions(shape: Shape) -> Array:
    return read_only(np.arange(math.prod(shape)).reshape(shape))


def grouped(numbers: Array, axes: Sequence[int]) -> Array:
    """(groups, rest), with one group for each index into these axes."""
    groups = math.prod(numbers.shape[axis] for axis in axes)
    return np.moveaxis(numbers, axes, range(len(axes))).reshape(groups, numbers.size // max(groups, 1))


def only_where(live: Array, pattern: Pattern) -> Pattern:
    """The pattern without the reads that are not `live`. A dropped read repeats one that stays."""
    stand_in = np.take_along_axis(pattern.reads, live.argmax(1, keepdims=True), 1)
    groups = live.any(1)
    return pattern._replace(reads=np.where(live, pattern.reads, stand_in)[groups], writes=pattern.writes[groups])


def element_by_element(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    shape = call.results[0].shape
    for i in asked:
        reads = np.broadcast_to(positions(call.inputs[i].shape), shape)
        yield Pattern(i, reads.reshape(-1, 1), positions(shape).reshape(-1, 1))


def masked(live_elements: Callable[[Call, int], Array]) -> Patterns:
    """Element by element, but input i counts only where `live_elements(call, i)` is true."""

    def patterns(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
        for pattern in element_by_element(call, asked):
            live = np.broadcast_to(live_elements(call, pattern.input), call.results[0].shape).ravel()
            yield Pattern(pattern.input, pattern.reads[live], pattern.writes[live])
            yield Pattern(pattern.input, pattern.reads[~live], pattern.writes[~live], masked=True)

    return patterns


def moved(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """Run the op on the first input's positions, and see where they land. Further inputs are indices."""
    assert call.function is not None
    if 0 in asked:
        landed, _ = call.function(positions(call.inputs[0].shape), *call.arrays[1:], **call.options)
        for result, reads in enumerate(landed if isinstance(landed, tuple) else [landed]):
            yield Pattern(0, np.reshape(reads, (-1, 1)), positions(np.shape(reads)).reshape(-1, 1), result)
    yield from along_leading_axes(call, [i for i in asked if i > 0])


def joined(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """Number the elements of all the inputs in turn, and see where each lands, if it does."""
    assert call.function is not None
    starts = np.cumsum([0, *(array.size for array in call.arrays)])
    numbered = [start + positions(array.shape) for start, array in zip(starts, call.arrays)]
    origins = call.function(*numbered, **call.options)[0].ravel()
    in_order = np.argsort(origins, stable=True)
    by_input = np.split(in_order[:, None], np.searchsorted(origins[in_order], starts[1:]))
    for i in asked:
        yield Pattern(i, origins[by_input[i]] - starts[i], by_input[i])


def reduced(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    reads = positions(call.inputs[0].shape)
    dims = call.options.get("dims", call.options.get("axis"))
    gone = range(reads.ndim) if dims is None or not reads.ndim else np.atleast_1d(dims) % reads.ndim
    kept = [axis for axis in range(reads.ndim) if axis not in gone]
    yield Pattern(0, grouped(reads, kept), positions(call.results[0].shape).reshape(-1, 1))


def along_leading_axes(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """The first axes, as far as an input and a result agree on them, hold rows that never mix."""
    for i in asked:
        for result, value in enumerate(call.results):
            before, after, count = call.inputs[i].shape, value.shape, 0
            while count < min(len(before), len(after)) and before[count] == after[count]:
                count += 1
            rows = range(count)
            yield Pattern(i, grouped(positions(before), rows), grouped(positions(after), rows), result)


def row_by_row(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """A row of the first input makes a row of the result, and the other inputs are shared by all rows."""
    writes = positions(call.results[0].shape)
    rows = range(writes.ndim - 1)
    for i in asked:
        axes = rows if i == 0 else ()
        yield Pattern(i, grouped(positions(call.inputs[i].shape), axes), grouped(writes, axes))


def across_one_axis(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    axis = call.options.get("dim", call.options.get("axis", 0))
    reads, writes = positions(call.inputs[0].shape), positions(call.results[0].shape)
    yield Pattern(0, _by_other_axes(reads, axis), _by_other_axes(writes, axis))


def across_what_is_possible(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """In a log-softmax, an element of probability 0 reaches only itself."""
    possible = _by_other_axes(np.exp(call.result_arrays[0]) != 0, call.options["dim"])
    yield only_where(possible, next(across_one_axis(call, asked)))
    yield from element_by_element(call, asked)


def _by_other_axes(numbers: Array, dim: int) -> Array:
    return grouped(numbers, [axis for axis in range(numbers.ndim) if axis != dim % numbers.ndim])


def rows_and_columns(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """In a @ b, a row of a reaches its row of the result, and a column of b its column."""
    for i in asked:
        reads, _, writes = _as_left_factor(call, i)
        rows = range(writes.ndim - 1)
        yield Pattern(i, grouped(reads, rows), grouped(writes, rows))


def past_nonzero_factors(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """The same, less what the other factor's zeros hide, as causal attention hides the future."""
    for whole in rows_and_columns(call, asked):
        reads, other, writes = _as_left_factor(call, whole.input)
        if other.all():
            yield whole
            continue
        yield whole._replace(masked=True)
        for column in range(writes.shape[-1]):
            live = np.broadcast_to(other[..., None, :, column] != 0, reads.shape).reshape(whole.reads.shape)
            yield only_where(live, whole._replace(writes=whole.writes[:, column : column + 1]))


def _as_left_factor(call: Call, i: int) -> tuple[Array, Array, Array]:
    """Input i's positions, the other factor, and the result's positions, transposed if need be so that
    they read (…, m, k) @ (…, k, n) = (…, m, n)."""
    a, b = call.arrays
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    writes = positions((*batch, a.shape[-2], b.shape[-1]))
    reads, other, writes = (positions(a.shape), b, writes) if i == 0 else (positions(b.shape).mT, a.mT, writes.mT)
    return np.broadcast_to(reads, (*batch, *reads.shape[-2:])), other, writes
