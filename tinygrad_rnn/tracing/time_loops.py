"""Telling a time loop from a loop over layers, and from a solver's sub-steps."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import groupby

import numpy as np

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call
from .cells import Cell, inputs_of
from .facts import facts_of
from .handover import Handover
from .states import States
from .tape import Tape, downstream

NO_INPUT, ONE_NUMBER, NEW_INPUT = range(3)  # what a turn reads that the one before it did not


def is_over_layers(tape: Tape, turns: Sequence[list[Call]], cores: Container[Call]) -> bool:
    """Whether the weights change: in every turn, most of the matrices are used in no other."""
    matrices = [_matrices_in(tape, calls, cores) for calls in turns]
    uses = Counter(matrix for own in matrices for matrix in own)
    return bool(uses) and all(2 * sum(uses[matrix] > 1 for matrix in own) < len(own) for own in matrices if own)


def _matrices_in(tape: Tape, calls: list[Call], cores: Container[Call]) -> set[Hashable]:
    """The weights of two axes or more that the turn's products read. W[0] and W[1] are different ones."""
    made_of: dict[Value, set[Hashable]] = {
        x: {x} for x in inputs_of(calls) if len(x.shape) > 1 and tape.weight_behind(x)
    }
    found: set[Hashable] = set()
    for call in calls:
        read = set[Hashable]().union(*(made_of.get(value, ()) for value in call.inputs))
        if facts_of(call).is_product or call in cores:
            found |= read
        elif read:
            own: set[Hashable] = {(one, repr(call.options)) for one in read} if facts_of(call).picks else read
            made_of.update(dict.fromkeys(call.results, own))
    return found


def by_weights(
    tape: Tape, cores: Container[Call], turns: Sequence[list[Call]], steps: Sequence[Step] = ()
) -> list[list[int]]:
    """The positions of the turns, in groups that read the same weights. Marks of untied steps go by their t."""
    read = [_weights_read(tape, calls, cores) for calls in turns]
    times: dict[Value, set[int]] = defaultdict(set)
    repeats = [len(list(same)) for _, same in groupby(step.t for step in steps)]
    t_changes = len(repeats) > 1
    rows = min(repeats[:2]) if t_changes else 1  # marks that share each t, whatever their weights
    for i, values in enumerate(read):
        for value in values:  # what several marks read at a single t is that step's input
            times[value].add(steps[i].t if t_changes else i)
    groups: list[tuple[set[Value], list[int]]] = []
    for i, values in enumerate(read):
        shared = {value for value in values if len(times[value]) > 1}
        fitting = [group for group in groups if _are_alike(group[0], shared)]
        if steps:
            fitting = [group for group in fitting if steps[group[1][-1]].layer == steps[i].layer]
            following = [group for group in fitting if abs(steps[group[1][-1]].t - steps[i].t) == 1]
            fitting = following or (fitting if shared and i >= rows else [])
        if not (fitting and (shared or steps)):
            groups.append((set(), []))
            fitting = groups[-1:]
        fitting[0][0].update(shared)
        fitting[0][1].append(i)
    return [group for _, group in groups]


def _weights_read(tape: Tape, calls: list[Call], cores: Container[Call]) -> set[Value]:
    """The weights and fixed matrices: those of the built-in cells alone, if there are any."""
    own = [call for call in calls if call in cores] or calls
    factors = {value for call in own if facts_of(call).is_product for value in call.inputs}
    found = set(filter(None, map(tape.weight_behind, inputs_of(own))))
    return found or {value for value in inputs_of(own) if value in factors and tape.data[value].any()}


def _are_alike(first: set[Value], second: set[Value]) -> bool:
    """A first step may lack a weight, and a last one may use another."""
    return first == second or (bool(first and second) and (first < second or second < first))


def new_input(states: States, not_new: Container[Value] = ()) -> int:
    """What the last turn reads on its way to its state, other than weights, that the turn before it did not."""
    tape, handover, (before, last) = states.tape, states.handover, states.handover.turns[-2:]
    known = {_what_is_read(call, value) for call in before for value in call.inputs}
    constants = [tape.data[value] for value in inputs_of(before) if value not in tape.producer]
    found = NO_INPUT
    for call in tape.behind(states.values_of(-1), set(last).__contains__):
        for value in call.inputs:
            is_own = tape.producer.get(value) in handover.turn_of or handover.origins.of(value)
            is_a_weight = value in tape.parameters and not facts_of(call).picks
            if is_own or is_a_weight or value.is_noise or value in not_new or _what_is_read(call, value) in known:
                continue
            array = tape.data[value]
            if value in tape.producer or facts_of(call).picks or array.dtype.kind != "f":
                return NEW_INPUT
            if array.size and not any(np.array_equal(array, constant) for constant in constants):
                found = max(found, ONE_NUMBER if array.min() == array.max() else NEW_INPUT)  # a time, or a flag
    return found


def _what_is_read(call: Call, value: Value) -> Hashable:
    return value, repr(call.options) if facts_of(call).picks else None


def made_from_earlier(tape: Tape, executions: Sequence[Handover]) -> set[Value]:
    """What comes from earlier executions of a loop. It is no new input to a later one."""
    return downstream(tape.calls, [value for one in executions for call in one.turn_of for value in call.results])


def goes_backward(tape: Tape, cells: Sequence[Cell]) -> bool:
    """Whether a loop takes its inputs from the last to the first."""
    reading = Counter(value for cell in cells for value in inputs_of(cell.turn))
    items = {
        value for value, turns in reading.items() if turns == 1 and _appeared(tape, value) < cells[0].turn[0].order
    }
    positions = [dict(_positions(tape, cell, items)) for cell in cells]
    series = [[own[key] for own in positions] for key in positions[0] if all(key in own for own in positions)]
    changing = [one for one in series if len(set(one)) == len(cells) > 1]
    return bool(changing) and all(one == sorted(one, reverse=True) for one in changing)


def _positions(tape: Tape, cell: Cell, items: Container[Value]) -> Iterator[tuple[Hashable, tuple[int, ...]]]:
    """For each read of a sequence: the index, as in `xs[t]`, or else when the item first appeared, before the loop."""
    for call in tape.behind(cell.carried.values(), set(cell.turn).__contains__):
        for i, value in enumerate(call.inputs):
            key = tape.sites[call].place, call.op, i
            if "key" in call.options and i == 0 and value not in tape.parameters:
                starts = [part.start if isinstance(part, slice) else part for part in call.options["key"]]
                yield key, tuple(int(start) for start in starts if isinstance(start, (int, np.integer)))
            elif value in items:
                yield key, (_appeared(tape, value), value.index)


def _appeared(tape: Tape, value: Value) -> int:
    return (tape.producer.get(value) or tape.readers[value][0]).order
