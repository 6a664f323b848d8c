"""What each turn of a loop hands to a later one, and how each such part depends on the others.

An op is known again at the next turn by its place in the program. So all the turns fold into one small graph, with a
node for each part that is handed on.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from enum import IntFlag, auto
from itertools import count
from typing import NamedTuple

from ..tensors import Value
from ..tensors.watchers import Call
from .cells import Cell
from .facts import facts_of
from .origins import Origins
from .tape import Tape

Part = int
NO_PART = -1
Names = dict[str, Part]
Old = dict[Part, list[Value]]  # what one turn reads as each part
Key = tuple[Hashable, int]  # an op at a place in the program, and how many such came before it in its turn


class Met(IntFlag):
    """What a path through a turn meets. Adding and choosing count as nothing."""

    NOTHING = 0
    CONSTANT_FACTOR = auto()
    MATRIX = auto()
    BUILT_IN_CELL = auto()
    SOFTMAX = auto()
    OTHER = auto()


class Path(NamedTuple):
    start: Part
    is_old: bool  # whether it starts from an earlier turn's value, and not from this turn's
    met: Met


class Handover:
    """`turns` are the calls of each turn. No value is followed through a call in `barred` that lies between them."""

    def __init__(self, tape: Tape, turns: Sequence[list[Call]], barred: Container[Call], cores: Mapping[Call, Cell]):
        self.tape, self.turns, self.cores = tape, turns, cores
        self.turn_of = {call: t for t, calls in enumerate(turns) for call in calls}
        self.origins = Origins(tape, self.turn_of, barred, cores)
        self._is_written_out = _are_written_out(tape, turns[-2:])  # then the op and its rank must do for its place
        self.made_at: dict[Hashable, Part] = {}
        self.read_at: dict[Hashable, Part] = {}  # where a turn reads the latest value of a part
        self.paths_into: dict[Part, set[Path]] = defaultdict(set)
        self.recurrent: set[Key] = set()  # the ops that read an earlier turn's value, however indirectly
        self.of_core: dict[Key, Names] = defaultdict(dict)  # the parts that each built-in cell is given

        keys = [self.keys(calls) for calls in turns]
        self._find_parts(keys)
        self.values = [self.new_values(own) for own in keys] if self.made_at else []
        self.part_of = {value: part for values in self.values for part, value in values.items()}
        self._find_reads(keys)
        last_of_each_form = {tuple(keys[t].values()): t for t in range(len(self.values))}
        for t in last_of_each_form.values():
            self._follow(t, keys[t])

    def keys(self, calls: list[Call]) -> dict[Call, Key]:
        ranks, keys = defaultdict[Hashable, Iterator[int]](count), dict[Call, Key]()
        for call in calls:
            kind = None if self._is_written_out else self.tape.sites[call].place, call.op
            keys[call] = kind, next(ranks[kind])
        return keys

    def new_values(self, keys: dict[Call, Key]) -> dict[Part, Value]:
        """The value that a turn makes for each part, in the order they are made."""
        return {self.made_at[key]: value for value, key in _keys_of_results(keys).items() if key in self.made_at}

    def old_values(self, keys: dict[Call, Key]) -> Old:
        """What a turn reads at the places where each part is read. In a first turn, that is the start."""
        old: Old = {}
        for call, key in keys.items():
            for i, value in enumerate(call.inputs):
                if (key, i) in self.read_at:
                    old.setdefault(self.read_at[key, i], []).append(value)
        return old

    def _earlier(self, value: Value, t: int) -> list[Value]:
        return [origin for origin in self.origins.of(value) if self.turn_of[self.tape.producer[origin]] < t]

    def _find_parts(self, keys: list[dict[Call, Key]]) -> None:
        """Values are one part if they are made at one place or, as a first turn's may be, read at one place."""
        made = {value: key for own in keys for value, key in _keys_of_results(own).items()}
        read: dict[Hashable, Part] = {}
        for t in reversed(range(1, len(self.turns))):
            for call in (call for call in self.turns[t] if call not in self.origins.moves and call.vjp):
                for i, value in enumerate(call.inputs):
                    origins = self._earlier(value, t)
                    for origin in origins:
                        known = read.get((keys[t][call], i)) if len(origins) == 1 else None
                        part = self.made_at.setdefault(made[origin], len(self.made_at) if known is None else known)
                        if len(origins) == 1:
                            read.setdefault((keys[t][call], i), part)
                        if known is not None and known != part:  # two branches make it
                            for parts in self.made_at, read:
                                parts.update({key: known for key in parts if parts[key] == part})

    def _find_reads(self, keys: list[dict[Call, Key]]) -> None:
        """An exact copy of a part counts if there is one, and otherwise anything that is made of it."""
        latest: dict[Part, Value] = {}
        exact: dict[Hashable, Part] = {}
        inexact: dict[Hashable, Part] = {}
        for t, values in enumerate(self.values):
            for call in self.turns[t]:
                for i, value in enumerate(call.inputs):
                    for origin in self._earlier(value, t):
                        if latest.get(part := self.part_of.get(origin, NO_PART)) is origin:
                            (exact if self.origins.is_exact_copy(value) else inexact)[keys[t][call], i] = part
            latest |= values
        self.read_at = {key: part for key, part in inexact.items() if part not in exact.values()} | exact

    def _follow(self, t: int, keys: dict[Call, Key]) -> None:
        paths: dict[Value, set[Path]] = {}

        def paths_to(value: Value) -> set[Path]:
            found: set[Path] = set()
            for origin in self.origins.of(value):
                if origin in paths:
                    found |= paths[origin]
                elif origin in self.part_of:
                    found.add(Path(self.part_of[origin], True, Met.NOTHING))
            return found

        for call in (call for call in self.turns[t] if call not in self.origins.moves and call.vjp):
            core = self.cores.get(call)
            for name, value in core.before.items() if core and call is core.calls[0] else ():
                given = {path.start for path in paths_to(value) if Met.MATRIX not in path.met}
                if len(given := given or {path.start for path in paths_to(value) if path.is_old}) == 1:
                    self.of_core[keys[call]][name] = given.pop()
            incoming = [paths_to(value) for value in call.inputs]
            met = [self._met(call, i, incoming) for i in range(len(incoming))]
            arriving = {path._replace(met=path.met | met[i]) for i, own in enumerate(incoming) for path in own}
            if any(path.is_old for path in arriving):
                self.recurrent.add(keys[call])
            for value in call.results:
                paths[value] = arriving
                if value in self.part_of:
                    self.paths_into[self.part_of[value]] |= arriving
                    paths[value] = {Path(self.part_of[value], False, Met.NOTHING)}

    def _met(self, call: Call, i: int, incoming: list[set[Path]]) -> Met:
        if call in self.cores:
            return Met.MATRIX | Met.BUILT_IN_CELL
        facts = facts_of(call)
        if not incoming[i] or facts.collects:
            return Met.NOTHING
        if facts.is_product and not any(incoming[:i] + incoming[i + 1 :]):
            return Met.MATRIX
        if facts.scales and not (incoming[1 - i] or call.inputs[1 - i] in self.tape.from_weights):
            return Met.CONSTANT_FACTOR
        return Met.SOFTMAX if facts.is_softmax else Met.OTHER


def _are_written_out(tape: Tape, turns: Sequence[list[Call]]) -> bool:
    """Whether they share no code. Two branches of one loop must also end in the same op."""
    places = [{tape.sites[call].place for call in calls} for calls in turns]
    if not places[0].isdisjoint(places[-1]):
        return False
    first, last = turns[0], turns[-1]
    around_first, around_last = (set(tape.sites[calls[0]].turn.and_outer()) for calls in (first, last))
    left = {turn.loop for turn in around_first - around_last if turn.loop}
    are_branches = any(turn.loop in left for turn in around_last - around_first)
    return not are_branches or first[-1].op == last[-1].op


def _keys_of_results(keys: dict[Call, Key]) -> dict[Value, Hashable]:
    """The last of a kind is known as the last, since an inner loop may turn more often in another step."""
    last = dict(keys.values())
    return {
        value: (kind, -1 if rank == last[kind] else rank, value.index)
        for call, (kind, rank) in keys.items()
        for value in call.results
    }
