"""Making the cells of a step, once its calls and its state are known, and joining them into chains."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call
from .cells import DECLARE, Ambiguous, Cell, Chain
from .directions import goes_backward
from .facts import facts_of
from .handover import NO_PART, Handover, Names, Old, Part
from .loops import Turn
from .members import give_calls, innermost_function
from .states import States, name_for
from .tape import Tape


class CellBuilder:
    def __init__(self, tape: Tape) -> None:
        self.tape, self.chains = tape, list[Chain]()
        self.cell_of: dict[Call, Cell] = {}
        self.cores: dict[Call, Cell] = {}  # the built-in cells
        self.settled: set[Call] = set()  # the calls of the steps found so far
        self.recurrent: set[Call] = set()  # calls that count as reading the cell's state, though it may not show
        self.readings: list[States] = []  # of the loops found so far

    def read(self, turns: list[list[Call]], barred: set[Call], is_marked: bool = False) -> States:
        states = States(Handover(self.tape, turns, barred, self.cores), self.cell_of, is_marked)
        if states.cells:
            self.readings.append(states)
        return states

    def reading_like(self, calls: list[Call]) -> States | None:
        """A single turn shows nothing, but the same code may have run for longer elsewhere."""
        for states in self.readings:
            if set(states.parts) <= states.handover.new_values(states.handover.keys(calls)).keys():
                return states
        return None

    def cells_of_a_turn(self, calls: list[Call], states: States) -> dict[Hashable, Cell]:
        """Each under a key that is the same for its whole row."""
        handover, cells = states.handover, dict[Hashable, Cell]()
        keys = handover.keys(calls)
        new, old = handover.new_values(keys), handover.old_values(keys)
        recurrent = {call for call in calls if keys[call] in handover.recurrent}
        given = {core: handover.of_core[keys[core.calls[0]]] for core in self.cores_in(calls)}
        for row, parts in enumerate(states.cells):
            self.recurrent = recurrent if not old or states.are_one_of_a_stack(parts) else set()
            if values := {part: value for part, value in new.items() if part in parts}:
                cells[row] = self._cell(calls, states.names(row, values), values, old, given)
        for core in (core for core in given if core.calls[0] not in self.cell_of):  # it is never given its own state
            cells[keys[core.calls[0]]] = self.core_alone(core, calls)
        if len(handover.turns) == 1 or calls[0] not in handover.turn_of:  # no next turn shows what this one hands on
            known = set(handover.keys(handover.turns[-1]).values()) if len(handover.turns) > 1 else set()
            others = [call for call in calls if call not in self.cell_of and keys[call] not in known]
            refuse_if_mixed_in(others, [value for cell in cells.values() for value in cell.before.values()])
        if states.cells and not cells and any(self.tape.may_reach_the_loss(call) for call in calls if call.vjp):
            if calls[0] is handover.turns[-1][0]:
                self._refuse_a_new_branch(handover)
            cells[None] = Cell(turn=calls)
        self.settled.update(calls)
        return cells

    def _refuse_a_new_branch(self, handover: Handover) -> None:
        """No later turn shows whether code that only the last turn runs makes a state."""
        seen = {self.tape.sites[call].place for calls in handover.turns[:-1] for call in calls}
        for call in (call for call in handover.turns[-1] if self.tape.sites[call].place not in seen and call.vjp):
            if any(x in handover.part_of and x.shape == call.results[0].shape for x in call.inputs):
                raise Ambiguous(f"The last turn takes the state through code that no other turn runs. {DECLARE}")

    def _cell(
        self, turn: list[Call], names: Names, values: dict[Part, Value], old: Old, given: dict[Cell, Names]
    ) -> Cell:
        """The cell that makes these values. If it lies around built-in cells, it takes their names for its state."""
        cell, free = Cell([], turn[0].step, turn=turn), [call for call in turn if call not in self.cell_of]
        if any(self.tape.producer[value] in self.cell_of for value in values.values()):
            raise Ambiguous(f"The parts of this loop's state do not come apart into cells. {DECLARE}")
        leading = self.cores_in(self.tape.behind(values.values(), set(free).__contains__))
        made = {value: part for part, value in values.items()}
        own = {core: {*given[core].values(), *map(made.get, core.computed.values())} for core in leading}
        if cores := [core for core in leading if not own[core].isdisjoint(values)]:
            cores += [core for core in leading if core not in cores and len(given[core]) < len(core.before)]
            parts = {name: given[cores[0]].get(name, made.get(x, NO_PART)) for name, x in cores[-1].computed.items()}
            for part in (part for part in values if part not in parts.values()):
                parts[name_for(values[part], f"s{len(parts)}", parts)] = part
        else:
            parts, cell.has_output = names, "h" in names
            read = [old[part][-1] for part in values if part in old]
            free = innermost_function(self.tape, [x for x in free if x not in self.cores], values.values(), read)
        cell.computed = cell.carried = {name: values.get(p) or cores[-1].computed[name] for name, p in parts.items()}
        self.complete(cell, free, old, parts, cores)
        return cell

    def core_alone(self, core: Cell, turn: list[Call] | None = None) -> Cell:
        cell = copy.copy(core)
        cell.turn = turn or []
        self.finish(cell, core.calls, [], [core])
        return cell

    def complete(self, cell: Cell, calls: list[Call], old: Old, parts: Names, cores: list[Cell]) -> None:
        """Give a cell of the user's its calls, and find its old state among their inputs."""
        candidates = {name: old.get(part, []) for name, part in parts.items()}
        for name, value in cores[0].before.items() if cores else ():
            candidates[name] = [*candidates.get(name, ()), value]
        self.finish(cell, calls, [value for values in candidates.values() for value in values], cores)
        is_alone = set(parts.values()) <= {NO_PART} and not cores  # no other turn shows where the state is read
        for name, value in cell.computed.items():
            found = [x for x in candidates.get(name, ()) if x in cell.inputs]
            alike = [x for x in cell.inputs if x.shape == value.shape and not self.tape.weight_behind(x)]
            if found or (is_alone and len(alike) == len(cell.computed) == 1):
                cell.before = cell.before | {name: (found or alike)[0]}
                cell.copies = cell.copies | {x for x in found if x is not found[0] and x not in self.tape.producer}

    def finish(self, cell: Cell, calls: list[Call], old: list[Value], cores: list[Cell]) -> None:
        give_calls(self.tape, cell, calls, old, cores, self.recurrent)
        if len(cores) == 1:
            cell.core = cores[0]
            cell.x = cell.x or (cores[0].x if cores[0].x in cell.inputs else None)
        self.cell_of.update(dict.fromkeys(cell.calls, cell))
        self.settled.update(calls)

    def add_chains(self, turns: list[dict[Hashable, Cell]], steps: Sequence[Step] = ()) -> list[Chain]:
        """One for each row, given the cells of each turn. With `steps`, the user has numbered the turns."""
        rows: dict[Hashable, list[Cell]] = defaultdict(list)
        for t, by_row in enumerate(turns if steps else filter(None, turns)):
            for row, cell in by_row.items():
                cell.t = steps[t].t if steps else t
                rows[row if cell.calls else None].append(cell)
        idle = rows.pop(None, [])
        is_backward = not steps and all(c[0].turn and goes_backward(self.tape, c) for c in rows.values())
        for cells in sorted(rows.values(), key=lambda cells: self._height(cells[0])):
            is_a_loop = bool(cells[0].turn) and not steps
            end = max(own[-1].calls[-1].order + 1 for own in rows.values())
            chain = Chain(cells, end if is_a_loop else cells[0].order, depth_of(cells[0]), is_numbered=bool(steps))
            chain.reverse = cells[0].t > cells[-1].t or (len(cells) == 1 and (cells[0].core or cells[0]).reverse)
            chain.idle, idle = idle, []  # the lowest row places them
            if is_backward:
                chain.turn_round()
            self.chains.append(chain)
        return self.chains[len(self.chains) - len(rows) :]

    def _height(self, cell: Cell) -> tuple[int, int]:
        """How many cells of its turn it reads, and then when it, or the built-in cell in it, ends."""
        calls = self.tape.behind(cell.carried.values(), set(cell.turn).__contains__)
        return len({self.cell_of.get(call, cell) for call in calls}), (cell.core or cell).calls[-1].order

    def cores_in(self, calls: Iterable[Call]) -> list[Cell]:
        return list({self.cores[call]: None for call in calls if call in self.cores})

    def all(self) -> list[Cell]:
        return [cell for chain in self.chains for cell in chain.cells]

    def around(self, cell: Cell) -> list[Turn]:
        """The turns and calls of the user's that the whole cell lies in."""
        last = set(self.tape.sites[cell.calls[-1]].turn.and_outer())
        return [turn for turn in self.tape.sites[cell.calls[0]].turn.and_outer() if turn in last]


def depth_of(cell: Cell) -> int:
    steps = [one.step for one in (cell, cell.core) if one and one.step]
    return max((step.layer for step in steps), default=0)


def refuse_if_mixed_in(calls: Iterable[Call], old: Iterable[Value]) -> None:
    """As by m * new + (1 − m) * old. In a longer loop, the next step shows which is the state."""
    old = set(old)
    if any(facts_of(call).elementwise and not old.isdisjoint(call.inputs) for call in calls):
        raise Ambiguous(f"A single step mixes its cell's result with the old state. {DECLARE}")
