"""Which computed values each element is a copy of. A value is the same after a stack, a slice or a detach."""

import math
from bisect import bisect
from collections.abc import Container, Hashable, Mapping
from operator import attrgetter

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .facts import facts_of
from .tape import Tape


class Origins:
    """For the calls in `turn_of`, and those between them that are not `barred`. `cores` are the built-in cells'."""

    def __init__(self, tape: Tape, turn_of: Mapping[Call, int], barred: Container[Call], cores: Container[Call]):
        self.tape, self.turn_of, self.cores = tape, turn_of, cores
        self._finishes: dict[Hashable, bool] = {}  # as in the first turn, since the last has no next one to read it
        own = list(turn_of)
        start, end = (bisect(tape.calls, call.order, key=attrgetter("order")) for call in (own[0], own[-1]))
        calls = [call for call in tape.calls[start - 1 : end] if call in turn_of or call not in barred]
        self._follow(calls, set())
        if assembling := set(filter(None, map(self._assembles_what_it_reads, own))):
            self._follow(calls, assembling)

    def of(self, value: Value) -> list[Value]:
        ids = self._ids.get(value, 0)
        return [self._computed[i - 1] for i in ([ids] if isinstance(ids, int) else np.unique(ids).tolist()) if i]

    def is_exact_copy(self, value: Value) -> bool:
        return isinstance(self._ids[value], int) and value not in self._changed

    def _follow(self, calls: list[Call], assembling: set[Hashable]) -> None:
        self.moves: set[Call] = set()
        self._computed: list[Value] = []
        self._ids: dict[Value, int | Array] = {}  # 1 + a position in `_computed`; 0 for an element from elsewhere
        self._changed: set[Value] = set()  # between the turns, as by a mask outside `tr.step`
        for call in calls:
            is_a_move = facts_of(call).rearranges and call not in self.cores and self._kind(call) not in assembling
            if is_a_move and not self._shapes_a_result(call):
                self._move(call)
            elif packed := self._masked_as_a_whole(call):
                self.moves.add(call)
                self._ids[call.results[0]] = self._ids[packed]
                self._changed.update(call.results)
            elif call.vjp is not None and call in self.turn_of:
                for value in call.results:
                    self._computed.append(value)
                    self._ids[value] = len(self._computed)
            elif call.vjp is not None and (latest := max(np.max(self._ids.get(x, 0), initial=0) for x in call.inputs)):
                self._ids.update(dict.fromkeys(call.results, int(latest)))
                self._changed.update(call.results)

    def _masked_as_a_whole(self, call: Call) -> Value | None:
        """Several values in one tensor, such as a stacked layer's state, stay apart under a mask."""
        if not facts_of(call).live or len(call.inputs) == 1:
            return None
        own = [value for value in call.inputs if value in self.tape.from_weights or self.of(value)]
        is_a_mask = len(own) == 1 and own[0].shape == call.results[0].shape
        return own[0] if is_a_mask and not isinstance(self._ids.get(own[0], 0), int) else None

    def _kind(self, call: Call) -> Hashable:
        return self.tape.sites[call].place, call.op

    def _assembles_what_it_reads(self, call: Call) -> Hashable:
        """The join, if an earlier turn put blocks together and this op reads across them. They are then one value."""
        for value in () if call in self.moves else call.inputs:
            if isinstance(self._ids.get(value, 0), int):
                continue
            blocks, join = [self.tape.producer[block] for block in self.of(value)], self.tape.producer[value]
            while not facts_of(join).joins:
                join = self.tape.producer[self._masked_as_a_whole(join) or join.inputs[0]]
            turns = {None if block in self.cores else self.turn_of[block] for block in blocks}
            is_one_turns_work = join in self.turn_of and turns == {self.turn_of[join]}
            if len(blocks) > 1 and is_one_turns_work and self.turn_of[join] != self.turn_of[call]:
                return self._kind(join)
        return None

    def _shapes_a_result(self, call: Call) -> bool:
        """Whether this move splits a result of its own turn, or only finishes it, as the `.T` of `(W @ h.T).T` does."""
        tape, turn_of, facts = self.tape, self.turn_of, facts_of(call)
        producer = tape.producer.get(call.inputs[0])
        is_a_result = producer in turn_of and producer not in self.moves and producer not in self.cores
        if producer is None or not is_a_result or turn_of[producer] != turn_of.get(call):
            return False
        if facts.cuts or facts.joins:
            return facts.fills
        source, (result, *others) = call.inputs[0], call.results
        if others or math.prod(result.shape) < math.prod(source.shape):
            return True
        readers = tape.readers[result]
        is_packed_up = all(facts_of(one).joins and turn_of.get(one) == turn_of[call] for one in readers)
        finishes = len(tape.readers[source]) == 1 and not (readers and is_packed_up)
        return self._finishes.setdefault(self._kind(call), finishes)

    def _move(self, call: Call) -> None:
        self.moves.add(call)
        count = len(call.inputs) if facts_of(call).joins else 1  # any further inputs are indices
        ids = [self._ids.get(value, 0) for value in call.inputs[:count]]
        if all(isinstance(one, int) and one == ids[0] for one in ids) or facts_of(call).elementwise:
            moved = [ids[0]] * len(call.results)
        else:
            assert call.function is not None
            arrays = [np.broadcast_to(one, value.shape) for one, value in zip(ids, call.inputs)]
            result, _ = call.function(*arrays, *call.arrays[count:], **call.options)
            results = result if isinstance(result, tuple) else [result]
            moved = [x if x.size and x.min() < x.max() else int(x.max(initial=0)) for x in results]
        self._ids.update(zip(call.results, moved))
        if not self._changed.isdisjoint(call.inputs):
            self._changed.update(call.results)
