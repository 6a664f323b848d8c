"""Which of a step's ops make up a cell: those on the way to its state, less those that only fetch its input."""

from collections.abc import Collection, Container, Iterable

from ..tensors import Value
from ..tensors.watchers import Call
from .cells import Cell, inputs_of
from .facts import facts_of
from .tape import Tape, downstream


def give_calls(
    tape: Tape, cell: Cell, calls: list[Call], old: Collection[Value], cores: Iterable[Cell], recurrent: set[Call]
) -> None:
    """Choose among `calls`. `old` are the values that stand for its old state, and `cores` its built-in cells.

    What does not depend on the old state, and is not `recurrent`, counts only if nothing else reads it.
    """
    built_in = {call for core in cores for call in core.calls}
    if len(built_in) < len(calls):
        given = {value for core in cores for value in inputs_of(core.calls) if value not in core.before.values()}
        given, state = {cell.x} if cell.x else given, {*cell.computed.values(), *cell.carried.values()}
        from_the_state = downstream(calls, [*old, *(value for call in built_in | recurrent for value in call.results)])
        own, wanted, made = set[Call](), set(state), {value for call in calls for value in call.results}
        for call in reversed(calls):
            is_needed = not (wanted.isdisjoint(call.results) or _only_fetches(tape, call, old, made))
            is_private = all(x in state or own.issuperset(tape.readers[x]) for x in call.results)
            if call in built_in or (is_needed and (is_private or not from_the_state.isdisjoint(call.results))):
                own.add(call)
                wanted.update(value for value in call.inputs if value not in given)
        # An op between two of the cell's is the cell's too.
        after = downstream(calls, [value for call in own for value in call.results])
        between = tape.behind(state, {call for call in calls if not after.isdisjoint(call.results)}.__contains__)
        calls = sorted(own.union(between), key=lambda call: call.order)
    cell.calls, cell.inputs = calls, inputs_of(calls)


def _only_fetches(tape: Tape, call: Call, old: Container[Value], made: Container[Value]) -> bool:
    """As `xs[t]`, `x[i] = 1` and `argmax` do. A part of a weight, of the state or of a result is the cell's work."""
    source, facts = call.inputs[0], facts_of(call)
    is_packed = source not in old or (facts.picks and len(source.shape) > len(call.results[0].shape))
    unpacks_the_state = facts.rearranges and is_packed and any(x in old for x in call.results)
    fills_in_data = facts.fills and call.results[0] not in tape.from_weights and source not in old
    if call.vjp is None or unpacks_the_state or fills_in_data:
        return True
    if not facts.picks:
        return False
    while source in made:
        producer = tape.producer[source]
        if not facts_of(producer).rearranges or facts_of(producer).joins:
            return False
        source = producer.inputs[0]
    is_a_slice_of_the_state = source in old and len(source.shape) == len(call.results[0].shape)
    return not (is_a_slice_of_the_state or source in tape.parameters)


def innermost_function(tape: Tape, calls: list[Call], state: Collection[Value], old: Collection[Value]) -> list[Call]:
    """The calls of the innermost function or loop that goes from the old state to the new, by the recurrent matrix."""
    recurrent = downstream(calls, old, lambda call: call.vjp is not None)
    leading = tape.behind(state, set(calls).__contains__)
    products = [call for call in leading if facts_of(call).is_product and not recurrent.isdisjoint(call.inputs)]
    around = {call: set(tape.sites[call].turn.and_outer()) for call in calls}
    for turn in tape.sites[leading[-1]].turn.and_outer():
        inside = [call for call in calls if turn in around[call]]
        reads, makes = set(inputs_of(inside)), {value for call in inside for value in call.results}
        has_the_matrix = not products or not set(products).isdisjoint(inside)
        if makes.issuperset(state) and reads.issuperset(old) and has_the_matrix:
            return inside
    return calls
