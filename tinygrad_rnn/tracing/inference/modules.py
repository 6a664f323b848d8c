"""Users' modules that are cells: those that are called again on their own last output."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from ...tensors.watchers import Call
from ..cells import Cell, inputs_of
from ..facts import facts_of
from ..lineage import most_repeats
from ..tape import Tape


def recurrent_modules(tape: Tape, outermost: list[Cell], cells: list[Cell]) -> list[Cell]:
    """A module that gets its output back untouched is the surer guess, and of two such, the inner one.
    Next come those whose output only meets ops without weights, such as a mask, and of those the outer."""
    calls_of: dict[object, list[Cell]] = defaultdict(list)
    cell_set = set(cells)
    for block in outermost:
        _collect(block, cell_set, calls_of)
    candidates = [blocks for blocks in calls_of.values() if len(blocks) > 1 and _could_be_cells(tape, blocks)]
    if not candidates:
        return []
    inner_first = sorted(candidates, key=lambda blocks: len(blocks[0].span))
    taken = {call for cell in cells for call in tape.calls_in(cell)}
    chosen: list[Cell] = []
    for order, is_light in (inner_first, _only_moves), (inner_first[::-1], _has_no_matrix):
        for blocks in order:
            own = {call for block in blocks for call in tape.calls_in(block)}
            if own.isdisjoint(taken) and _reads_itself(tape, blocks, taken, is_light):
                chosen += blocks
                taken |= own
    return chosen


def _collect(block: Cell, cells: set[Cell], calls_of: dict[object, list[Cell]]) -> bool:
    """Note the module calls that neither hold a cell nor lie in one. Returns whether `block` holds one."""
    if block in cells:
        return True
    holds_a_cell = [_collect(child, cells, calls_of) for child in block.inner]
    if block.kind == "module" and not any(holds_a_cell):
        calls_of[block.owner].append(block)
    return any(holds_a_cell)


def _could_be_cells(tape: Tape, blocks: list[Cell]) -> bool:
    """A module with a loop inside runs a chunk, and not a step."""
    calls = tape.calls_in(blocks[-1])
    has_weights = any(map(tape.is_weight, inputs_of(calls))) or any(facts_of(call).is_product for call in calls)
    return has_weights and not any(most_repeats(tape, tape.calls_in(block))[0] for block in blocks)


def _reads_itself(tape: Tape, blocks: list[Cell], taken: set[Call], is_light: Callable[[Call], bool]) -> bool:
    def read_from_before(block: Cell, after: Cell) -> Iterator[bool]:
        own = set(tape.calls_in(block))
        between = {call for call in tape.calls[block.span.stop : after.span.start] if call not in taken}
        ports = inputs_of(tape.calls_in(after))
        glue = tape.behind(ports, lambda call: call in between and is_light(call))
        return (tape.producer.get(value) in own for value in [*ports, *inputs_of(glue)])

    return any(any(read_from_before(block, after)) for block, after in pairwise(blocks))


def _only_moves(call: Call) -> bool:
    return facts_of(call).rearranges


def _has_no_matrix(call: Call) -> bool:
    return facts_of(call).cuts or (call.vjp is not None and not facts_of(call).is_product)
