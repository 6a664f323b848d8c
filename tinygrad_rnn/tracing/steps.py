"""Finding the steps of a run. docs/traces.md states the rule.

First come the steps that are declared. Then the turns of the user's time loops, from the innermost. What is left are
steps made with no loop: calls of one function, or of a built-in cell.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import groupby

from ..tensors.watchers import Call
from .building import CellBuilder, refuse_if_mixed_in
from .cells import inputs_of
from .declared import Declared
from .facts import facts_of
from .handover import Handover
from .loops import Turn
from .states import States
from .tape import Tape, downstream
from .time_loops import (
    by_weights,
    has_targets_later,
    is_over_layers,
    makes_a_weight,
    new_input,
    seen_before,
    starts_at_a_cut,
)

Execution = list[Turn]  # of a loop: its turns


class Steps:
    """`cells.chains` is what was found. `marks` and `turns` have the calls of each declared step, and of each turn."""

    def __init__(self, tape: Tape) -> None:
        self.tape, self.cells = tape, CellBuilder(tape)
        self.marks = Declared(self.cells).marks
        self.turns: dict[Turn, list[Call]] = defaultdict(list)
        for call in (call for call in tape.calls if call not in self.cells.cell_of):
            for turn in tape.sites[call].turn.and_outer():
                self.turns[turn].append(call)
        self._executions: dict[object, Execution] = defaultdict(list)
        for turn in (turn for turn in self.turns if turn.loop is not None):
            self._executions[turn.loop].append(turn)

        self._around_steps: set[Turn] = set()
        # Beside other steps, a loop with no weight makes data or is a solver, unless they continue its state.
        self._is_alone, self._warm_up = False, set[Call]()
        self._find_steps()
        starts = {value for chain in self.cells.chains for value in chain.cells[0].before.values()}
        self._is_alone = not self.cells.chains
        self._warm_up = set(tape.behind(starts - tape.from_weights, lambda call: True))
        if self._is_alone or self._warm_up:
            self._find_steps()
        self.cells.chains.sort(key=lambda chain: chain.order)

    def _find_steps(self) -> None:
        self._time_loops()
        self._repeated_calls()
        self._lone_built_in_cells()

    def _counts(self, states: States) -> bool:
        return self._is_alone or states.learns() or not self._warm_up.isdisjoint(states.handover.turns[-1])

    def _time_loops(self) -> None:
        cells, by_source = self.cells, defaultdict[Hashable, list[Execution]](list)
        around_marks = {turn.loop for cell in cells.all() if cell.turn for turn in cells.around(cell)}
        for loop, turns in self._executions.items():
            if loop not in around_marks and self.turns[turns[0]][0] not in cells.settled:
                by_source[turns[0].source].append(turns)
        innermost_first = sorted(by_source.values(), key=lambda loop: -len(list(loop[0][0].and_outer())))
        for executions in innermost_first:
            self._around_steps = {turn for chain in cells.chains for turn in cells.around(chain.cells[0])}
            found = [(turns, states) for turns in executions if (states := self._states_of(turns))]
            if not found or self._are_sub_steps(found) or (not self._is_alone and makes_a_weight(found[0][1])):
                continue
            for turns, states in found:
                cells.readings.append(states)
                if turns[0] in self._around_steps:
                    self._slow_steps(turns, states)
                else:
                    cells.add_chains([cells.cells_of_a_turn(own, states) for own in map(self._free, turns) if own])
            self._single_steps([turns[0] for turns in executions if len(turns) == 1])
        self._single_steps([turns[0] for executions in innermost_first for turns in executions if len(turns) == 1])

    def _slow_steps(self, turns: Execution, states: States) -> None:
        """Each is placed by itself, among the steps of its inner loops. Work on their outputs stays theirs."""
        cells = self.cells
        for turn in (turn for turn in turns if self._free(turn)):
            calls = self._free(turn)
            read = [self.tape.producer[value] for value in inputs_of(calls) if value in self.tape.producer]
            inner = [call for call in read if call in cells.cell_of and turn in cells.around(cells.cell_of[call])]
            for chain in cells.add_chains([cells.cells_of_a_turn(calls, states)]):
                chain.is_slow = True
            theirs = downstream(self._free(turn), [value for call in inner for value in call.results])
            calls[:] = [call for call in calls if theirs.isdisjoint(call.results)]  # it is each new cell's `turn`

    def _single_steps(self, turns: list[Turn]) -> None:
        """A loop's only turn, or a call before or after a loop, is a step if the same code made steps elsewhere."""
        for calls in (self.turns[turn] for turn in turns):
            if self.cells.settled.isdisjoint(calls) and (states := self.cells.reading_like(calls)):
                self.cells.add_chains([self.cells.cells_of_a_turn(calls, states)])

    def _free(self, turn: Turn) -> list[Call]:
        return [call for call in self.turns[turn] if call not in self.cells.cell_of]

    def _states_of(self, turns: Execution) -> States | None:
        """None if this cannot be a time loop."""
        tape, cells = self.tape, self.cells
        own = [calls for calls in map(self._free, turns) if calls]
        if len(own) < 2 or is_over_layers(tape, own, cells.cores):
            return None
        states = States(Handover(tape, own, cells.cell_of, cells.cores), cells.cell_of)
        if not states.cells:
            return None
        if turns[0] in self._around_steps:
            # Around steps, a loop over layers or chunks may carry a residual, or an average.
            return states if any(map(states.has_recurrent_weights, states.cells)) else None
        has_weights = any(facts_of(call).is_product or any(map(tape.weight_behind, call.inputs)) for call in own[-1])
        return states if self._counts(states) and (self._is_alone or has_weights or new_input(states)) else None

    def _are_sub_steps(self, executions: list[tuple[Execution, States]]) -> bool:
        """Whether this loop reads less new input than a time loop around it, or none and nobody reads its turns."""
        (first_turn, *_), first = executions[0]
        for outer in list(first_turn.and_outer())[1:]:
            if outer.loop is None or (around := self._states_of(self._executions[outer.loop])) is None:
                continue
            turn_of = {states: around.handover.turn_of.get(states.handover.turns[0][0]) for _, states in executions}
            inside = [states for states, t in turn_of.items() if t is not None]
            later = [states for states in inside if turn_of[states] != 0]
            seen = seen_before(around, [states.handover for states in inside]) if later else ()
            if max(new_input(states, seen, with_targets=True) for states in later or [first]) < new_input(around):
                return not (first.runs_free() or has_targets_later(self.tape, [one.handover for one in inside]))
            if not (new_input(first, with_targets=True) or first.has_outputs() or any(map(starts_at_a_cut, later))):
                return True
        return False

    def _repeated_calls(self) -> None:
        cells, functions = self.cells, defaultdict[Hashable, list[list[Call]]](list)
        around_cells = {turn.source for cell in cells.all() for turn in cells.around(cell)}
        self._single_steps([turn for turn in self.turns if turn.loop is None and turn.source in around_cells])
        for turn, calls in self.turns.items():
            is_recursive = any(outer.source == turn.source for outer in list(turn.and_outer())[1:])
            if turn.loop is None and not is_recursive and turn.source not in around_cells:
                functions[turn.source].append(calls)
        for candidates in sorted(functions.values(), key=lambda calls: -len(calls[0])):  # outer functions first
            for turns in self._unsettled_by_weights(candidates):
                has_a_matrix = any(facts_of(call).is_product or call in cells.cores for call in turns[-1])
                if len(turns) > 1 and (has_a_matrix or not cells.chains):  # beside others, it may be a shared norm
                    states = cells.read(turns, cells.settled | cells.cores.keys())
                    if states.cells and self._counts(states):
                        cells.add_chains([cells.cells_of_a_turn(calls, states) for calls in turns])

    def _lone_built_in_cells(self) -> None:
        cells = self.cells
        chains_before = partial(bisect, sorted(chain.cells[0].order for chain in cells.chains))
        for turns in self._unsettled_by_weights([core.calls for core in dict.fromkeys(cells.cores.values())]):
            for _, in_a_row in groupby(turns, lambda calls: chains_before(calls[0].order)):
                cores = [cells.cores[calls[0]] for calls in in_a_row]
                for core in cores:
                    later = [c for x in core.before.values() for c in self.tape.readers[x] if c not in cells.cores]
                    refuse_if_mixed_in([c for c in later if c.order > core.order], core.before.values())
                cells.add_chains([{0: cells.core_alone(core)} for core in cores])

    def _unsettled_by_weights(self, turns: list[list[Call]]) -> list[list[list[Call]]]:
        free = [calls for calls in turns if self.cells.settled.isdisjoint(calls)]
        return by_weights(self.tape, self.cells.cores, free)
