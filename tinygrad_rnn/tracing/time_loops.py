"""Telling a time loop from a loop over layers, from a solver's sub-steps, and from a loop that makes a weight."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..tensors import Value
from ..tensors.watchers import Call
from .cells import Cell, inputs_of
from .dependence import Dependence
from .facts import facts_of
from .handover import Handover
from .labels import by_label
from .states import States
from .tape import Tape, downstream

NO_INPUT, ONE_NUMBER, NEW_INPUT = range(3)  # what a turn reads that the one before it did not


def is_over_layers(tape: Tape, turns: Sequence[list[Call]], cores: Container[Call]) -> bool:
    """Whether the weights change from turn to turn: most of the trained matrices or, if it has none, of the rest."""
    in_all = set(inputs_of(turns[0])).intersection(inputs_of(turns[-1]))
    fixed = {x for x in in_all if x not in tape.from_weights and tape.data[x].any()}
    products = [call for call in turns[-1] if facts_of(call).is_product]
    all_are_trained = all(any(map(tape.weight_behind, call.inputs)) for call in products)
    weights = [_matrices_in(tape, calls, cores, set() if all_are_trained else fixed) for calls in turns]
    if not any(weights) and all(others := [_other_weights_in(tape, calls) for calls in turns]):
        weights = [own | {x for x in fixed if x.shape} for own in others]
    if len(turns) == 2 and not weights[0]:  # a first step with no state has no recurrent matrix either
        return False
    uses = Counter(weight for own in weights for weight in own)
    return bool(uses) and all(2 * sum(uses[weight] > 1 for weight in own) < len(own) for own in weights if own)


def _other_weights_in(tape: Tape, calls: list[Call]) -> set[Hashable]:
    """The parameters that the turn reads, slices that scale its vectors, and plain matrices that it uses repeatedly."""
    factors = Counter(x for call in calls if facts_of(call).is_product for x in call.inputs if x not in tape.producer)
    scaling = [call for call in calls if facts_of(call).scales and all(x.shape for x in call.inputs)]
    slices = {x for call in scaling for x in call.inputs if tape.weight_behind(x) in tape.parameters}
    return {x for x in inputs_of(calls) if x in tape.parameters or x in slices or factors[x] > 1}


def _matrices_in(tape: Tape, calls: list[Call], cores: Container[Call], fixed: set[Value]) -> set[Hashable]:
    """The weights of two axes or more that the turn's products read. W[0] and W[1] are different ones.

    A plain tensor or a slice that is multiplied by a `fixed` matrix is an input, even if it has a gradient.
    """
    made_of: dict[Value, set[Hashable]] = {
        x: {x} for x in inputs_of(calls) if len(x.shape) > 1 and tape.weight_behind(x)
    }
    fixed = downstream(calls, fixed, lambda call: len(call.inputs) == 1 and not facts_of(call).picks)
    parameters = downstream(calls, tape.parameters.intersection(made_of), lambda call: not facts_of(call).picks)
    found: set[Hashable] = set()
    for call in calls:
        read = set[Hashable]().union(*(made_of.get(value, ()) for value in call.inputs))
        if facts_of(call).is_product or call in cores:
            is_an_input = not fixed.isdisjoint(call.inputs) and parameters.isdisjoint(call.inputs)
            found |= set() if is_an_input else read
        elif read:
            own: set[Hashable] = {(one, repr(call.options)) for one in read} if facts_of(call).picks else read
            made_of.update(dict.fromkeys(call.results, own))
    return found


def by_weights(tape: Tape, cores: Container[Call], turns: Sequence[list[Call]]) -> list[list[list[Call]]]:
    """The turns, in groups that read the same weights."""
    groups: list[tuple[set[Value], list[list[Call]]]] = []
    for calls, shared in zip(turns, shared_weights(tape, cores, turns, range(len(turns)))):
        group = next((group for group in groups if shared and are_alike(group[0], shared)), None)
        if group is None:
            groups.append(group := (set(), []))
        group[0].update(shared)
        group[1].append(calls)
    return [own for _, own in groups]


def shared_weights(
    tape: Tape, cores: Container[Call], turns: Sequence[list[Call]], times: Sequence[int]
) -> list[set[Value]]:
    """For each turn, those that are read at another time too. What is read at one time alone is that step's input."""
    read = [_weights_read(tape, calls, cores) for calls in turns]
    counts = Counter(value for value, _ in {(value, t) for values, t in zip(read, times) for value in values})
    return [{value for value in values if counts[value] > 1} for values in read]


def _weights_read(tape: Tape, calls: list[Call], cores: Container[Call]) -> set[Value]:
    """The weights and fixed matrices: those of the built-in cells alone, if there are any."""
    own = [call for call in calls if call in cores] or calls
    factors = {value for call in own if facts_of(call).is_product for value in call.inputs}
    found = set(filter(None, map(tape.weight_behind, inputs_of(own))))
    return found or {value for value in inputs_of(own) if value in factors and tape.data[value].any()}


def are_alike(first: set[Value], second: set[Value]) -> bool:
    """A first step may lack a weight, and a last one may use another."""
    return first == second or (bool(first and second) and (first < second or second < first))


def new_input(states: States, seen: Container[Hashable] = (), with_targets: bool = False) -> int:
    """The most that a turn reads and no earlier one did: on the path to its state or, `with_targets`, at all.

    A first turn often differs from the rest, so the second counts only if there is no third.
    """
    tape, turns, found = states.tape, states.handover.turns, NO_INPUT
    known = set[Hashable]()
    for t, (before, calls) in enumerate(pairwise(turns), 1):
        known.update(_what_is_read(call, value) for call in before for value in call.inputs)
        if t == 1 and len(turns) > 2:
            continue
        calls = calls if with_targets else tape.behind(states.values_of(t), set(calls).__contains__)
        for value in _new_values(states, calls, before, lambda read: read in known or read in seen):
            array = tape.data[value]
            is_uniform = not array.ndim or (value not in tape.producer and array.min() == array.max())
            if not (is_uniform and array.dtype.kind == "f" and any(part.shape for part in states.values_of(t))):
                return NEW_INPUT
            found = ONE_NUMBER  # a time, or a flag
    return found


def _new_values(
    states: States, calls: list[Call], before: list[Call], is_known: Callable[[Hashable], bool]
) -> Iterator[Value]:
    """What these calls compute with, other than weights, noise, what the loop has made, and what is known."""
    tape, handover, fetched = states.tape, states.handover, set[Value]()
    constants = [tape.data[value] for value in inputs_of(before) if value not in tape.producer]
    for call in calls:
        facts = facts_of(call)
        for value in call.inputs:
            is_own = tape.producer.get(value) in handover.turn_of or handover.origins.of(value)
            is_old = is_own or value.is_noise or is_known(value) or is_known(_what_is_read(call, value))
            if not (is_old or facts.picks or value in tape.producer):
                is_old = value in tape.parameters or any(np.array_equal(tape.data[value], x) for x in constants)
            if value in fetched or (not is_old and tape.data[value].size):
                if facts.rearranges and not facts.joins:
                    fetched.update(call.results)
                else:
                    yield value


def _what_is_read(call: Call, value: Value) -> Hashable:
    return value, repr(call.options) if facts_of(call).picks else None


def makes_a_weight(states: States) -> bool:
    """Whether it has no input or activation, and a later line multiplies one value after another by its result."""
    tape, last = states.tape, states.handover.turns[-1]
    if any(facts_of(call).flat for call in last) or new_input(states) == NEW_INPUT:
        return False
    made, factors = {value for call in last for value in call.results}, defaultdict[Hashable, set[bytes]](set)
    for call in (call for call in tape.calls if call.order > last[-1].order and not made.isdisjoint(call.inputs)):
        others = [x for x in call.inputs if x.shape and x not in made and not tape.weight_behind(x)]
        if not others:
            made.update(call.results)
        elif facts_of(call).is_product and others[0] in call.inputs[:2]:
            factors[tape.sites[call].place].add(tape.data[others[0]].tobytes())
    return any(len(own) > 1 for own in factors.values())


def has_targets_later(tape: Tape, executions: Sequence[Handover]) -> bool:
    """Whether the turns' outputs are scored after their loop, each against other numbers."""
    loops = [list(map(Cell, one.turns)) for one in executions]
    turn_of = {value: turn for turns in loops for turn in turns for call in turn.calls for value in call.results}
    later = [call for call in tape.calls if call.results[0] not in turn_of]
    dependence, targets = Dependence(tape, later, turn_of, {}), defaultdict[Cell, set[bytes]](set)
    for call in later:
        result = call.results[0]
        for value in call.inputs:
            is_data = not (value in tape.from_weights or value.is_noise or dependence.reads_cells(value))
            if is_data and value.shape and value.shape == result.shape and not facts_of(call).rearranges:
                numbers = tape.data[value].ravel()
                for label, elements in by_label(dependence.of(result), np.arange(numbers.size)):
                    if len(turns := dependence.cells(label)) == 1:
                        targets[next(iter(turns))].add(numbers[elements].tobytes())
    scored = [turns for turns in loops if all(turn in targets for turn in turns)]
    firsts = [targets[turns[0]] for turns in scored]
    are_fixed = len(firsts) > 1 and all(numbers == firsts[0] for numbers in firsts)  # the same in every execution
    return not are_fixed and any(targets[turn] != targets[turns[0]] for turns in scored for turn in turns)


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


def starts_at_a_cut(states: States) -> bool:
    """Whether this execution of a loop takes its first state from a detach, as a chunk does."""
    old = states.handover.old_values(states.handover.keys(states.handover.turns[0]))
    starts = [value for values in old.values() for value in values]
    return any(facts_of(call).cuts for call in states.tape.behind(starts, lambda call: facts_of(call).rearranges))
