"""What each step hands to the next, and what becomes of it there.

A role is one thing that is handed on, such as h, c, a running loss or an output that is fed back. Each step
has its own value in that role.
"""

from collections import defaultdict
from collections.abc import Container
from enum import Flag, auto
from typing import NamedTuple

from ...tensors import Value
from ...tensors.watchers import Call
from ..cells import Cell, inputs_of
from ..facts import facts_of
from ..tape import Tape
from .places import Place, places_in_each

Role = int


class Met(Flag):
    """What a way through a step meets. Adding, choosing and masking count as nothing."""

    NOTHING = 0
    DECAY = auto()  # a constant factor
    MATRIX = auto()
    OTHER = auto()


class Way(NamedTuple):
    role: Role
    old: bool  # from the last step's value, and not from this step's
    met: Met


class Roles:
    def __init__(self, tape: Tape, blocks: list[Cell], in_cells: Container[Call]) -> None:
        self.tape, self.blocks = tape, blocks
        self.places = places_in_each(tape, [block.calls for block in blocks])
        self.origins = [self._origins(i, in_cells) for i in range(len(blocks))]
        self.values = self._values_by_role()  # for each block
        self.ways_into: dict[Role, set[Way]] = defaultdict(set)
        self.of_core_state: dict[str, set[Role]] = defaultdict(set)  # what a built-in cell is given as each part
        role_of = {value: role for values in self.values for role, value in values.items()}
        for block, origins in zip(blocks, self.origins):
            self._follow(block, origins, role_of)

    def _origins(self, i: int, in_cells: Container[Call]) -> dict[Value, set[Value]]:
        """Each value that block i reads from outside, with those of the two blocks before that it came from."""
        recent = {call for block in self.blocks[max(i - 2, 0) : i] for call in block.calls}
        oldest = min((call.order for call in recent), default=None)
        origins = {}
        for port in inputs_of(self.blocks[i].calls) if oldest is not None else []:
            glue = self.tape.behind([port], lambda call: call not in in_cells and call.order > (oldest or 0))
            made = {value for value in [port, *inputs_of(glue)] if self.tape.producer.get(value) in recent}
            if floats := {value for value in made if value.dtype.kind == "f"}:
                origins[port] = floats
        return origins

    def _values_by_role(self) -> list[dict[Role, Value]]:
        """Values have one role if they are made at one place or, as a first step's may be, read at one place."""
        place_of = {call: place for places in self.places for call, place in places.items()}
        made_at: dict[tuple[Place, int], Role] = {}
        read_at: dict[tuple[Place, int], Role] = {}
        for block, origins in zip(self.blocks[::-1], self.origins[::-1]):
            for call in block.calls:
                for i, port in enumerate(call.inputs):
                    values = sorted(origins.get(port, ()), key=lambda value: self.tape.producer[value].order)
                    for value in values:
                        made, read = (place_of[self.tape.producer[value]], value.index), (place_of[call], i)
                        known = read_at.get(read) if len(values) == 1 else None
                        role = made_at.setdefault(made, len(made_at) if known is None else known)
                        if len(values) == 1:
                            read_at.setdefault(read, role)
        by_role: list[dict[Role, Value]] = [{} for _ in self.blocks]
        for block, values_here in zip(self.blocks, by_role):
            for call in block.calls:
                for value in call.results:
                    if (place_of[call], value.index) in made_at:
                        values_here[made_at[place_of[call], value.index]] = value
        self._fill_in_the_last(by_role)
        return by_role

    def _fill_in_the_last(self, by_role: list[dict[Role, Value]]) -> None:
        """With two steps, the first may be written differently, and no third shows what the second hands on."""
        if len(self.blocks) == 2:
            for role, first in by_role[0].items():
                made = [value for call in self.blocks[1].calls for value in call.results if value.shape == first.shape]
                alike = [value for value in made if self.tape.producer[value].op == self.tape.producer[first].op]
                if role not in by_role[1] and alike:
                    by_role[1][role] = alike[-1]

    def _follow(self, block: Cell, origins: dict[Value, set[Value]], role_of: dict[Value, Role]) -> None:
        ways: dict[Value, set[Way]] = defaultdict(set)
        for port, values in origins.items():
            ways[port] = {Way(role_of[value], True, Met.NOTHING) for value in values if value in role_of}
        for call in block.calls:
            arriving = {
                way._replace(met=way.met | _met(call, i, ways))
                for i, value in enumerate(call.inputs)
                for way in ways[value]
            }
            for value in call.results:
                ways[value] = arriving
                if value in role_of:
                    self.ways_into[role_of[value]] |= arriving
                    ways[value] = {Way(role_of[value], False, Met.NOTHING)}
        for name, value in block.core.before.items() if block.core else ():
            self.of_core_state[name] |= {way.role for way in ways[value] if way.old}


def _met(call: Call, i: int, ways: dict[Value, set[Way]]) -> Met:
    facts = facts_of(call)
    if facts.is_product:
        return Met.MATRIX
    if facts.scales:
        factor = call.inputs[1 - i]
        if not (factor.requires_grad or ways[factor]):
            return Met.NOTHING if factor.shape else Met.DECAY
    return Met.NOTHING if facts.collects else Met.OTHER
