"""Which cell's value reaches which element of a later tensor, through the glue.

The graph alone is too coarse for this: after `stack`, `Linear` and `cross_entropy`, every loss seems
to come from every step. So the glue's ops are run again on dummy numbers, with NaN in place of some
cells' values, and the NaN shows where each one goes. That works for any op, users' included.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import Any

import numpy as np

from ..autograd.arrays import Array
from ..autograd.graph import Value
from .cells import Cell
from .tape import MATRIX_PRODUCTS, Call, Tape


class Via(Flag):
    """What a path through the glue met."""

    NOTHING = 0
    DETACH = auto()
    CHOICE = auto()  # an argmax or the like, through which no gradient goes
    WEIGHT = auto()


Ends = dict[Value, frozenset[Via]]


class Reach:
    """Follows the glue back from the given `sinks`, to cells' values and to leaves."""

    def __init__(self, tape: Tape, owner: dict[Call, Cell], sinks: Iterable[Value]) -> None:
        self.tape, self.owner, self.sinks = tape, owner, set(sinks)
        self._ends: dict[Call, Ends] = {}
        self._dummies: dict[Call, list[Array]] = {}
        for call in tape.behind(self.sinks, lambda call: call not in owner):
            self._ends[call] = self._ends_behind(call)

    def cell_of(self, value: Value) -> Cell | None:
        call = self.tape.maker.get(value)
        return self.owner.get(call) if call else None

    def ends(self, value: Value) -> Ends:
        """The cells' values and the leaves that `value` came from, taken whole, and by what ways."""
        call = self.tape.maker.get(value)
        return self._ends[call] if call in self._ends and call else {value: frozenset([Via.NOTHING])}

    def _ends_behind(self, call: Call) -> Ends:
        met = {"detach": Via.DETACH, **dict.fromkeys(MATRIX_PRODUCTS, Via.WEIGHT)}.get(call.op, Via.NOTHING)
        met = Via.CHOICE if call.vjp is None else met
        if len(call.inputs) == 1 and not met:
            return self.ends(call.inputs[0])  # shared, or T of `stacked[t]` would cost T²
        ends: Ends = {}
        for value in call.inputs:
            for end, ways in self.ends(value).items():
                ends[end] = ends.get(end, frozenset()) | {way | met for way in ways}
        return ends

    def elements(self, groups: Iterable[Sequence[Value]]) -> dict[Value, dict[Value, Array]]:
        """For each sink, the cells' values that reach it, each with the flat positions that it reaches.

        A group is values that seldom mix, such as one layer's h at every step. An element that only
        one of them reaches spells that one's number in binary, so 2 log T passes do the work of T.
        """
        found: dict[Value, dict[Value, Array]] = defaultdict(dict)
        for group in groups:
            sources = [value for value in group if any(call in self._ends for call in self.tape.readers.get(value, ()))]
            ones: dict[Value, Any] = defaultdict(int)
            zeros: dict[Value, Any] = defaultdict(int)
            for bit in range(len(sources).bit_length()):
                for digit, spelled in enumerate((zeros, ones)):
                    chosen = [value for i, value in enumerate(sources) if i >> bit & 1 == digit]
                    for sink, mask in self._spread(chosen).items():
                        spelled[sink] = spelled[sink] | mask.ravel().astype(np.int32) << bit
            mixed = set()
            for sink, low in zeros.items():
                high = ones[sink] + np.zeros_like(low)
                if (low & high).any():
                    mixed.add(sink)
                    continue
                positions = np.flatnonzero(low | high)
                positions = positions[np.argsort(high[positions], kind="stable")]
                numbers, starts = np.unique(high[positions], return_index=True)
                found[sink].update(zip([sources[n] for n in numbers], np.split(positions, starts[1:])))
            suspects = set[Value]().union(*{id(ends): ends for ends in map(self.ends, mixed)}.values())
            for source in (value for value in sources if value in suspects):
                for sink, mask in self._spread([source]).items():
                    if sink in mixed:
                        found[sink][source] = np.flatnonzero(mask)
        for sink in self.sinks:
            if self.cell_of(sink):
                found[sink] = {sink: np.arange(np.prod(sink.shape, dtype=int))}
        return found

    def _spread(self, sources: list[Value]) -> dict[Value, Array]:
        """The sinks that these values reach, each with a mask of the elements reached."""
        masks: dict[Value, Array] = {}
        queue: list[tuple[int, Call]] = []
        queued: set[Call] = set()

        def mark(value: Value, mask: Array) -> None:
            masks[value] = mask
            for call in self.tape.readers.get(value, ()):
                if call in self._ends and call not in queued:
                    queued.add(call)
                    heapq.heappush(queue, (call.order, call))

        for source in sources:
            mark(source, np.ones(source.shape, bool))
        while queue:
            _, call = heapq.heappop(queue)
            for value, mask in zip(call.results, self._rerun(call, masks)):
                if mask.any():
                    mark(value, mask)
        return {value: mask for value, mask in masks.items() if value in self.sinks and not self.cell_of(value)}

    @np.errstate(all="ignore")
    def _rerun(self, call: Call, masks: dict[Value, Array]) -> list[Array]:
        marked = [value for value in call.inputs if value in masks]
        if call.function and all(value.dtype.kind == "f" for value in marked + call.results):
            if call not in self._dummies:  # the real numbers may hold NaNs of their own
                self._dummies[call] = [np.full_like(x, 0.5) if x.dtype.kind == "f" else x for x in call.arrays]
            arrays = [
                np.where(masks[value], np.nan, dummy) if value in masks else dummy
                for value, dummy in zip(call.inputs, self._dummies[call])
            ]
            try:
                result, _ = call.function(*arrays, **call.options)
                reached = [np.asarray(np.isnan(y)) for y in (result if isinstance(result, tuple) else [result])]
                if [mask.shape for mask in reached] == [value.shape for value in call.results]:
                    return reached
            except Exception:  # a user's op may refuse the dummies
                pass
        return [np.ones(value.shape, bool) for value in call.results]
