"""Telling a time loop from a loop over layers, and from a solver's sub-steps."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from itertools import groupby, pairwise

import numpy as np

from ..tensors import Array, Value
from ..tensors.scope import Step
from ..tensors.watchers import Call
from .cells import inputs_of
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


def new_input(states: States, seen: Container[Hashable] = (), with_targets: bool = False) -> int:
    """What any turn reads that no earlier one did, other than weights: on its way to its state or, `with_targets`, at
    all. A first turn often differs from the rest, so the second counts only if there is no third."""
    tape, turns, found = states.tape, states.handover.turns, NO_INPUT
    known = set[Hashable]()
    for t, (before, calls) in enumerate(pairwise(turns), 1):
        known.update(_what_is_read(call, value) for call in before for value in call.inputs)
        if t == 1 and len(turns) > 2:
            continue
        constants, fetched = [tape.data[value] for value in inputs_of(before) if value not in tape.producer], set()
        for call in calls if with_targets else tape.behind(states.values_of(t), set(calls).__contains__):
            facts = facts_of(call)
            for value in call.inputs:
                read, array = _what_is_read(call, value), tape.data[value]
                is_known = read in known or read in seen or value in seen or _is_no_input(states, call, value)
                is_a_constant = value not in tape.producer and not facts.picks and array.dtype.kind == "f"
                if is_known and value not in fetched:
                    continue
                if is_a_constant and (not array.size or any(np.array_equal(array, other) for other in constants)):
                    continue
                if facts.rearranges and not facts.joins:
                    fetched.update(call.results)
                elif _is_one_number(array, is_a_constant) and any(part.shape for part in states.values_of(t)):
                    found = ONE_NUMBER  # a time, or a flag
                else:
                    return NEW_INPUT
    return found


def _is_one_number(array: Array, is_a_constant: bool) -> bool:
    return array.dtype.kind == "f" and (not array.ndim or (is_a_constant and array.min() == array.max()))


def _is_no_input(states: States, call: Call, value: Value) -> bool:
    is_own = states.tape.producer.get(value) in states.handover.turn_of or bool(states.handover.origins.of(value))
    return is_own or value.is_noise or (value in states.tape.parameters and not facts_of(call).picks)


def _what_is_read(call: Call, value: Value) -> Hashable:
    return value, repr(call.options) if facts_of(call).picks else None


def seen_before(around: States, executions: Sequence[Handover]) -> set[Hashable]:
    """No new input to an inner loop: what it has made itself. If the outer loop does more than continue it, by taking
    its results through a matrix, then nor is what the outer loop's first turn read."""
    tape, (first, *_, last) = around.tape, around.handover.turns
    inner = {call for one in executions for call in one.turn_of}
    made = downstream(tape.calls, [value for call in inner for value in call.results])
    outer = [call for call in tape.behind(around.values_of(-1), set(last).__contains__) if call not in inner]
    if any(facts_of(call).is_product and not made.isdisjoint(call.inputs) for call in outer):
        return {*made, *(_what_is_read(call, value) for call in first for value in call.inputs)}
    return {*made}
