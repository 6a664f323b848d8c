"""The steps that `tr.unroll`, the built-in layers and `tr.step` declare."""

import copy
from collections import defaultdict
from collections.abc import Hashable
from itertools import groupby, pairwise

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call
from .building import CellBuilder, depth_of, refuse_if_mixed_in
from .cells import DECLARE, Ambiguous, Cell, Chain, steps_from
from .facts import facts_of
from .handover import NO_PART
from .states import States
from .tape import Tape
from .time_loops import are_alike, shared_weights


class Declared:
    """Gives their cells to the builder. `marks` has the calls of each step."""

    def __init__(self, cells: CellBuilder) -> None:
        self.cells, self.tape = cells, cells.tape
        self.marks: dict[Step, list[Call]] = defaultdict(list)
        for call in self.tape.calls:
            for step in steps_from(call.step):
                self.marks[step].append(call)
        unrolls = self._unrolls()
        unrolled = {cell.step for unroll in unrolls for cell in unroll}
        own_marks = self.marks.keys() - {cell.step for cell in self.tape.marked if cell.unroll}
        steps = _innermost([step for step in self.marks if step in unrolled or step in own_marks], self.tape)
        for unroll in unrolls:
            if chain := [cell for cell in unroll if cell.step in steps]:
                for cell in chain:
                    cells.finish(cell, cell.calls, list(cell.before.values()), cells.cores_in(cell.calls))
                cells.chains.append(Chain(chain, chain[0].order, depth_of(chain[0]), chain[0].reverse))
        self._marked_steps([step for step in self.marks if step in steps and step not in unrolled])

    def _unrolls(self) -> list[list[Cell]]:
        """The cells of each `tr.unroll` or built-in layer. The built-in cells go to the builder."""
        cores, unrolls = self.cells.cores, defaultdict[object, list[Cell]](list)
        for cell in (copy.copy(cell) for cell in self.tape.marked if cell.calls):
            if cell.unroll is None or cell.step is None:
                cores.update(dict.fromkeys(cell.calls, cell))
            else:
                cell.t = cell.step.t
                unrolls[cell.unroll].append(cell)
        long = {self._where(first) for first, *others in unrolls.values() if others}
        for unroll, (first, *_) in list(unrolls.items()):
            if self._where(first) not in long and (core := cores.get(first.calls[0])) and core.calls == first.calls:
                core.reverse = first.reverse  # a layer that is always given one step is a built-in cell like any other
                del unrolls[unroll]
        return list(unrolls.values())

    def _where(self, cell: Cell) -> Hashable:
        """The user's line, and the loop that it runs in."""
        site = self.tape.sites[cell.calls[0]]
        return site.place, next((turn.loop for turn in site.turn.and_outer() if turn.loop), cell.unroll)

    def _marked_steps(self, steps: list[Step]) -> None:
        in_marks = {call for step in steps for call in self.marks[step]} | set(self.cells.cell_of)
        groups = self._rows_of(steps)
        readings = [self.cells.read([self.marks[step] for step in group], in_marks, is_marked=True) for group in groups]
        found = {step: self._cells_of_a_mark(step, own) for group, own in zip(groups, readings) for step in group}
        taken = {(step.layer, step.t) for step in steps if found[step]}
        for group in groups:
            # A mark around something with no memory, such as an output layer, is a cell only where no other is.
            is_alone = len(group) == 1 and group[0].t == 0
            if not any(map(found.get, group)) and (is_alone or taken.isdisjoint((s.layer, s.t) for s in group)):
                found |= {step: {0: self._lone_cell(self.marks[step])} for step in group}
            for again in _until_t_repeats(group):
                self.cells.add_chains([found[step] for step in again], again)

    def _rows_of(self, steps: list[Step]) -> list[list[Step]]:
        """Marks belong together if they share a layer and weights. With no weights in common, they go by their t."""
        repeats = [len(list(same)) for _, same in groupby(step.t for step in steps)]
        rows = min(repeats[:2]) if len(repeats) > 1 else 1  # the marks that share each t
        times = [step.t if len(repeats) > 1 else i for i, step in enumerate(steps)]
        weights = shared_weights(self.tape, self.cells.cores, [self.marks[step] for step in steps], times)
        groups: list[tuple[set[Value], list[Step]]] = []
        for i, (step, shared) in enumerate(zip(steps, weights)):
            alike = [group for group in groups if are_alike(group[0], shared) and group[1][-1].layer == step.layer]
            fitting = [group for group in alike if abs(group[1][-1].t - step.t) == 1]
            if not fitting and not (alike and shared and i >= rows):
                groups.append((set(), []))
                fitting = groups[-1:]
            own_weights, own_steps = (fitting or alike)[0]
            own_weights.update(shared)
            own_steps.append(step)
        return [own for _, own in groups]

    def _cells_of_a_mark(self, step: Step, states: States) -> dict[Hashable, Cell]:
        calls = self.marks[step]
        states = states if len(states.handover.turns) > 1 else self.cells.reading_like(calls) or states
        if step not in self.tape.declared:
            return self.cells.cells_of_a_turn(calls, states)
        state = {name: self._before_its_cut(value) for name, value in self.tape.declared[step].items()}
        handover, keys = states.handover, states.handover.keys(calls)
        made = {value: part for part, value in handover.new_values(keys).items()}
        parts = {name: made.get((handover.origins.of(x) or [x])[0], NO_PART) for name, x in state.items()}
        cell = Cell([], step, computed=state, carried=state, turn=calls)
        self.cells.complete(cell, calls, handover.old_values(keys), parts, self.cells.cores_in(calls))
        return {0: cell}

    def _before_its_cut(self, value: Value) -> Value:
        call = self.tape.producer.get(value)
        return call.inputs[0] if call is not None and facts_of(call).cuts else value

    def _lone_cell(self, calls: list[Call]) -> Cell:
        """Nothing is handed on. So the state must be named h, or be the one activation, unmixed with the old state."""
        made = [value for call in calls for value in call.results]
        found = [value for value in made if value.name == "h"][-1:]
        if not found:
            found = [value for value in made if facts_of(self.tape.producer[value]).slope]
            if len(found) != 1:
                raise Ambiguous(f"A marked step hands nothing to a next one, so its state is not known. {DECLARE}")
            multiplied = {value for call in calls if facts_of(call).is_product for value in call.inputs}
            refuse_if_mixed_in(calls, [x for x in multiplied if x.shape == found[0].shape])
        cell = Cell([], calls[0].step, computed={"h": found[0]}, carried={"h": found[0]}, turn=calls)
        self.cells.complete(cell, calls, {}, {}, [])
        return cell


def _innermost(steps: list[Step], tape: Tape) -> set[Step]:
    """Of steps inside steps, the innermost count, unless an outer one declares its state."""
    chosen = set(steps)
    for step in steps:
        around = list(steps_from(step.outer))
        chosen.difference_update([step] if any(outer in tape.declared for outer in around) else around)
    return chosen


def _until_t_repeats(steps: list[Step]) -> list[list[Step]]:
    """A loop begins again when its t repeats."""
    loops: list[dict[int, Step]] = []
    for step in steps:
        if not loops or step.t in loops[-1]:
            loops.append({})
        loops[-1][step.t] = step
    for earlier, later in pairwise(loops):
        if min(earlier) < min(later):
            raise Ambiguous(
                f"Step {min(later)} is marked twice, as by windows that overlap, and the grid has one place for it. "
                "Trace one window, or number each window from 0: `with tr.step(t - start):`."
            )
    return [list(loop.values()) for loop in loops]
