"""Loops with no `tr.step`, over a built-in cell or a user's module: their order, direction and extent."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise

from ...tensors import Value
from ...tensors.watchers import Call
from ..cells import Cell, Loop, inputs_of
from ..facts import facts_of
from ..tape import Tape
from .places import places

NOT_YET = -1  # the step of a cell whose loop is still to be numbered
Read = tuple[Value, int]  # a value, and its place in a sequence


def loops_of_unmarked_cells(tape: Tape, blocks: list[Cell], all_cells: list[Cell]) -> list[Loop]:
    """A call continues the loop whose last cell, of the same module, gave it its state."""
    if not blocks:
        return []
    cell_of = {call: cell for cell in all_cells for call in cell.calls}
    loops: list[Loop] = []
    ending_in: dict[Cell | None, Loop] = {}
    for block in sorted(blocks, key=lambda block: block.span.start):
        loop = ending_in.pop(_previous(tape, block, cell_of), None)
        if loop is None:
            loops.append(loop := Loop([], block.step.layer if block.step else 0))
        block.t = NOT_YET
        loop.cells.append(block)
        ending_in[block] = loop
    fed_at: dict[Value, int] = {}
    for loop in loops:
        _number_the_steps(tape, loop, cell_of, fed_at)
        _take_in_what_finishes_the_state(tape, loop, cell_of)
    return loops


def _state_ports(block: Cell) -> list[Value]:
    return list(block.before.values()) or inputs_of(block.calls)


def _previous(tape: Tape, block: Cell, cell_of: Mapping[Call, Cell]) -> Cell | None:
    """Look back from the state, nearest first."""
    waiting, seen = deque(_state_ports(block)), set[Call]()
    while waiting:
        call = tape.producer.get(waiting.popleft())
        if call is None or call in seen:
            continue
        seen.add(call)
        if call not in cell_of:
            waiting += call.inputs[::-1] if facts_of(call).rearranges else call.inputs
        elif cell_of[call].owner is block.owner:
            return cell_of[call]
    return None


def _number_the_steps(tape: Tape, loop: Loop, cell_of: Mapping[Call, Cell], fed_at: dict[Value, int]) -> None:
    """A loop runs in reverse if it takes its inputs from the last to the first."""
    count = len(loop.cells)
    inputs = [[cell.x] if cell.x else inputs_of(cell.calls) for cell in loop.cells]
    owner = loop.cells[0].owner
    read_by_cell: list[set[Read]] = []
    for values in inputs:
        read_by_cell.append({read for value in values for read in _steps_read(tape, value, owner, cell_of, fed_at)})
    # What every step reads, such as a memory, says nothing of their order.
    read_by_all = set.intersection(*read_by_cell) if count > 1 else set()
    found = [{step for _, step in reads - read_by_all} for reads in read_by_cell]
    if all(cell.step for cell in loop.cells) and len({cell.step.t for cell in loop.cells if cell.step}) == count:
        found = [{cell.step.t} for cell in loop.cells if cell.step]

    def goes_by(change: int) -> bool:
        return any(all(first + change * i in steps for i, steps in enumerate(found)) for first in found[0])

    loop.reverse = count > 1 and goes_by(-1) and not goes_by(1)
    for i, (cell, values) in enumerate(zip(loop.cells, inputs)):
        cell.t = count - 1 - i if loop.reverse else i
        for value in values:
            producer = tape.producer.get(value)
            if (
                producer is None or producer not in cell_of or cell_of[producer].owner is not owner
            ):  # not its own old state
                fed_at.setdefault(value, cell.t)


def _steps_read(
    tape: Tape, start: Value, owner: object, cell_of: Mapping[Call, Cell], fed_at: dict[Value, int]
) -> set[Read]:
    """The place in a sequence that the value was taken from, as by `xs[t]` or `xs[:, t]`, or in a lower layer."""
    steps: set[Read] = set()
    cells: set[Read] = set()
    stack, seen = [start], {start}
    while stack and len(seen) < 100:  # an input is fetched in a few ops
        value = stack.pop()
        call = tape.producer.get(value)
        if value in fed_at:
            steps.add((value, fed_at[value]))
        elif call in cell_of and call is not None:
            if cell_of[call].owner is not owner and cell_of[call].t != NOT_YET:
                cells.add((value, cell_of[call].t))
        elif call is not None and (picked := _places_picked(tape, call, value)):
            steps |= {(value, place) for place in picked}
        elif call is not None:
            stack += [older for older in call.inputs if older not in seen]
            seen.update(call.inputs)
    return set() if len({step for _, step in cells}) > 1 else steps | cells  # attention reads every step


def _places_picked(tape: Tape, call: Call, result: Value) -> set[int]:
    if not facts_of(call).picks or call.inputs[0] in tape.parameters:
        return set()
    if call.several_results is not None:
        return {result.index}
    starts = [part.start if isinstance(part, slice) else part for part in call.options["key"]]
    return {int(start) for start in starts if hasattr(start, "__index__") and not isinstance(start, type)}


def _take_in_what_finishes_the_state(tape: Tape, loop: Loop, cell_of: dict[Call, Cell]) -> None:
    """A mask or a norm between two calls is part of the earlier step, if it follows the last call too."""
    stops = [cell.span.start for cell in loop.cells[1:]]
    if not stops:
        return

    def free_calls(cell: Cell, stop: int) -> list[Call]:
        return [call for call in tape.calls[cell.span.stop : stop] if call not in cell_of]

    finishing = [
        _leading_on(tape, cell, after, free_calls(cell, stop), cell_of)
        for (cell, after), stop in zip(pairwise(loop.cells), stops)
    ]
    if not finishing[-1]:
        return
    last, before_last = loop.cells[-1], loop.cells[-2]
    earlier = places(tape, free_calls(before_last, stops[-1]))
    room = 2 * (last.span.start - before_last.span.start)  # the last pass is about as long as the one before
    at_the_end = {place: call for call, place in places(tape, free_calls(last, last.span.stop + room)).items()}
    if all(earlier[call] in at_the_end for call in finishing[-1]):
        finishing.append([at_the_end[earlier[call]] for call in finishing[-1]])
        for cell, calls in zip(loop.cells, finishing):
            cell.calls += calls
            cell_of.update(dict.fromkeys(calls, cell))


def _leading_on(tape: Tape, cell: Cell, after: Cell, free: list[Call], cell_of: Mapping[Call, Cell]) -> list[Call]:
    """The ops from one call's results to the next one's state, without mere moves and cuts at their end."""
    allowed, made = set(free), {value for call in cell.calls for value in call.results}
    leading: set[Call] = set()
    for value in _state_ports(after):
        while (call := tape.producer.get(value)) and call in allowed and facts_of(call).rearranges:
            if len(call.inputs) > 1:
                break
            value = call.inputs[0]
        calls = tape.behind([value], allowed.__contains__)
        ports = inputs_of(calls)
        producers = [cell_of.get(tape.producer[port], cell) for port in ports if port in tape.producer]
        does_work = not all(facts_of(call).rearranges for call in calls)
        if does_work and not made.isdisjoint(ports) and all(producer.owner is cell.owner for producer in producers):
            leading.update(call for call in calls if not (facts_of(call).picks and call.inputs[0] not in made))
    return [call for call in free if call in leading]
