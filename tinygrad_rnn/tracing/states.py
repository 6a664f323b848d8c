"""The state: what a step hands to the next, apart from running totals and outputs that are fed back.

Parts that each carry on by themselves are different cells, and become rows of the grid.
"""

import math
from collections.abc import Callable, Collection, Container, Iterable
from functools import cached_property

from ..tensors import Value
from ..tensors.watchers import Call
from .cells import State, default_names
from .facts import facts_of
from .handover import Handover, Key, Met, Names, Part, Path
from .loops import Turn
from .tape import downstream


class States:
    """`cells` has the parts of each cell. `is_marked` says that the user has declared the turns to be steps."""

    def __init__(self, handover: Handover, in_cells: Container[Call], is_marked: bool = False) -> None:
        self.handover, self.tape, self.paths_into = handover, handover.tape, handover.paths_into
        self.example = {part: value for values in handover.values[::-1] for part, value in values.items()}
        parts = sorted(self.example, key=lambda part: self._when(part))
        recurrent = [part for part in parts if self._leads_to([part], [part], parts)]
        learning = [part for part in recurrent if self._can_learn(part, parts)]
        self.fed_back = [part for part in learning if self._is_fed_back(part)]
        self.parts = [part for part in learning if part not in self.fed_back]
        states = [part for part in self.parts if not self._is_a_total(part, in_cells)]
        states = [part for part in self.parts if part in states or self._leads_to([part], states, parts)]
        if is_marked and not states:  # then the total that reads no other is the state
            states = [part for part in recurrent if {path.start for path in self.paths_into[part]} == {part}][:1]
        self.parts, self.cells, self._names = states, list[list[Part]](), dict[int, Names]()
        for part in states:
            self._cell_for(part).append(part)

    def _cell_for(self, part: Part) -> list[Part]:
        """The latest that it belongs with, but none beneath a cell that it reads; or else a new one."""
        for cell in reversed(self.cells):
            if not self._are_apart(part, cell):
                return cell
            if any(path.start in cell and not path.is_old for path in self.paths_into[part]):
                break
        self.cells.append([])
        return self.cells[-1]

    def _when(self, part: Part) -> tuple[int, int]:
        """Its place in the order of the last turn that makes it."""
        values = next(values for values in reversed(self.handover.values) if part in values)
        return list(values).index(part), part

    def _leads_to(
        self, starts: Iterable[Part], ends: Collection[Part], within: Container[Part],
        by_a_matrix: bool = False, avoiding: Met = Met.NOTHING,
    ) -> bool:  # fmt: skip
        """Whether a chain of paths goes from these parts to those. Attention does not count as a matrix."""
        waiting, seen, starts = [(end, False) for end in ends], set(), set(starts)
        while waiting:
            part, has_matrix = waiting.pop()
            for path in (path for path in self.paths_into[part] if not path.met & avoiding):
                reached = path.start, has_matrix or _is_by_a_matrix(path)
                if path.start in starts and (reached[1] or not by_a_matrix):
                    return True
                if path.start in within and reached not in seen:
                    seen.add(reached)
                    waiting.append(reached)
        return False

    def has_recurrent_weights(self, cell: list[Part]) -> bool:
        return self._leads_to(cell, cell, cell, by_a_matrix=True)

    def _can_learn(self, part: Part, parts: list[Part]) -> bool:
        """A counter, or a sum of rewards, is no state: no gradient passes through it."""
        last = next(values[part] for values in reversed(self.handover.values) if part in values)
        return last in self.tape.from_weights or self._leads_to([part], [part], parts, by_a_matrix=True)

    def _is_fed_back(self, part: Part) -> bool:
        """An output is made from this step's state alone, through a matrix."""
        paths = self.paths_into[part]
        is_built_in = bool(self._built_in_cells([part]))
        return not (is_built_in or any(path.is_old for path in paths)) and any(Met.MATRIX in p.met for p in paths)

    def _built_in_cells(self, parts: list[Part]) -> set[Key]:
        """Those that are given one of these parts as their state."""
        return {key for key, given in self.handover.of_core.items() if not set(parts).isdisjoint(given.values())}

    def _only_adds(self, part: Part) -> bool:
        own = [path for path in self.paths_into[part] if path.start == part]
        return bool(own) and all(path.met in Met.CONSTANT_FACTOR for path in own)

    def _is_a_total(self, part: Part, in_cells: Container[Call]) -> bool:
        """It only adds to itself, and only its last value is used. If it decays, it must be a sum of states."""
        if not self._only_adds(part) or self._is_used(self.example[part]):
            return False
        paths = self.paths_into[part]
        if not any(path.met for path in paths if path.start == part) or any(path.start != part for path in paths):
            return True
        return any(call in in_cells for call in self.tape.behind([self.example[part]], lambda call: True))

    def _is_used(self, first: Value) -> bool:
        """Whether the loss depends on the first turn's value other than through the later ones, or by adding it."""
        waiting, seen = [first], {first}
        while waiting:
            value = waiting.pop()
            for call in self.tape.readers[value]:
                facts, results = facts_of(call), set(call.results) - seen - self.handover.part_of.keys()
                matters = call in self.tape.behind_the_loss or (not self.tape.behind_the_loss and first.shape)
                if not (results and call.vjp and matters):
                    continue
                others = [other for other in call.inputs if other is not value]
                if not (facts.collects or (facts.scales and others and self.tape.from_weights.isdisjoint(others))):
                    return True
                seen |= results
                waiting += results
        return False

    def _are_apart(self, part: Part, cell: list[Part]) -> bool:
        """Whether each has recurrent weights of its own, or the part is a layer above the cell."""
        if (own := self._built_in_cells([part])) and (theirs := self._built_in_cells(cell)):
            return own.isdisjoint(theirs)
        others = set(self.parts) - set(cell)
        not_its_own = Met.NOTHING if own else Met.BUILT_IN_CELL
        if self._leads_to([part], [part], others, True, not_its_own) and self.has_recurrent_weights(cell):
            return not (self._leads_to([part], cell, cell) and self.are_one_of_a_stack([*cell, part]))
        is_a_position = {path.met for path in self.paths_into[part] if path.start == part} == {Met.NOTHING}
        by_way_of = self.parts + self.fed_back if is_a_position else self.parts
        feeds_back = self._leads_to([part], cell, by_way_of, avoiding=Met.SOFTMAX)  # a query only chooses
        return self._leads_to(cell, [part], self.parts, True) and not feeds_back

    def are_one_of_a_stack(self, parts: list[Part]) -> bool:
        """Whether one call of a function makes them all, and it does not make the whole state."""
        made_in = self._made_in
        call, *others = {made_in.get(part) for part in parts}
        if call is None or call.loop or others:
            return False
        return any(call not in made_in[part].and_outer() for part in self.parts if part in made_in)

    @cached_property
    def _made_in(self) -> dict[Part, Turn]:
        """The innermost function call or loop turn that makes each part."""
        values = max(self.handover.values, key=len)
        return {part: self.tape.sites[self.tape.producer[value]].turn for part, value in values.items()}

    def learns(self) -> bool:
        return any(part in self.parts and x in self.tape.from_weights for x, part in self.handover.part_of.items())

    def values_of(self, turn: int) -> list[Value]:
        return [value for part, value in self.handover.values[turn].items() if part in self.parts]

    @cached_property
    def _recurrent(self) -> set[Call]:
        """The calls of the loop that lead to a state."""
        values = [value for value, part in self.handover.part_of.items() if part in self.parts]
        return set(self.tape.behind(values, self.handover.turn_of.__contains__))

    def _leaves_the_loop(self, value: Value) -> bool:
        return any(call.vjp and call not in self._recurrent for call in self.tape.readers[value])

    @cached_property
    def _read_outside(self) -> set[Part]:
        return {part for value, part in self.handover.part_of.items() if self._leaves_the_loop(value)}

    def has_outputs(self) -> bool:
        """Whether the first turn's state goes anywhere but to a later state."""
        made = downstream(self.handover.turns[0], self.values_of(0), self._recurrent.__contains__)
        return any(map(self._leaves_the_loop, made))

    def runs_free(self) -> bool:
        """Whether the first turn makes an output that the next takes as its input, as in a forecast."""
        first = self.handover.values[0]
        return any(self._leaves_the_loop(first[part]) for part in self.fed_back if part in first)

    def names(self, row: int, values: dict[Part, Value]) -> Names:
        """These parts of one cell by name. A turn that makes only some of them names them as a full turn does."""
        if row not in self._names:
            turns = [{part: own[part] for part in own if part in self.cells[row]} for own in self.handover.values]
            self._names[row] = self._named(max(reversed(turns), key=len))
        known = {name: part for name, part in self._names[row].items() if part in values}
        return known if len(known) == len(values) else self._named(values)

    def _named(self, values: dict[Part, Value]) -> Names:
        """The output h comes first. None is called h if nothing shows which that is."""

        def is_a_sum_of_outputs(part: Part) -> bool:
            return self._only_adds(part) and any(not p.is_old and Met.MATRIX in p.met for p in self.paths_into[part])

        def meets_a_recurrent_matrix(part: Part) -> bool:
            paths = [path for other in values for path in self.paths_into[other]]
            return any(path.start == part and path.is_old and _is_by_a_matrix(path) for path in paths)

        signs: list[Callable[[Part], object]] = [
            lambda part: values[part].name == "h",
            lambda part: not is_a_sum_of_outputs(part),
            meets_a_recurrent_matrix,
            self._read_outside.__contains__,
            lambda part: math.prod(values[part].shape),
        ]
        best = list(values)
        for sign in signs:
            if len(best) > 1:
                scores = {part: sign(part) for part in best}
                best = [part for part in best if scores[part] == max(scores.values())]  # type: ignore[type-var]
        in_order = [best[-1], *(part for part in reversed(values) if part != best[-1])]
        defaults = default_names(len(values)) if len(best) == 1 else [f"s{i}" for i in range(len(values))]
        names: Names = {}
        for part, default in zip(in_order, defaults):
            names[name_for(values[part], default, [*defaults, *names]) if default != "h" else "h"] = part
        return names


def name_for(value: Value, default: str, taken: Container[str] | State) -> str:
    return value.name if value.name and value.name not in taken else default


def _is_by_a_matrix(path: Path) -> bool:
    return Met.MATRIX in path.met and Met.SOFTMAX not in path.met
