"""Which blocks of the tape are cells, which loops they form, and which ops belong to each.

What was declared is taken as it is. The rest is left to `inference/`.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call
from .cells import Cell, Loop, inputs_of
from .facts import facts_of
from .inference.marked import chains_of_marked_steps
from .inference.modules import recurrent_modules
from .inference.states import infer_states
from .inference.unmarked import loops_of_unmarked_cells
from .tape import Tape


@dataclass
class Found:
    loops: list[Loop] = field(default_factory=list)  # in the order they began
    chains: list[list[Cell]] = field(default_factory=list)  # cells that do the same work, across chunks too
    around: list[tuple[Cell, list[Cell]]] = field(default_factory=list)  # other blocks and their cells, inner first
    doubts: list[str] = field(default_factory=list)


def find_cells(tape: Tape) -> Found:
    found, outermost = Found(), _nested(tape)
    cells = [cell for block in outermost for cell in _cells_in(tape, block)]
    cells = sorted([*cells, *recurrent_modules(tape, outermost, cells)], key=lambda cell: cell.span.start)
    _give_calls(tape, cells)
    by_kind: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        by_kind[cell.kind].append(cell)

    unrolled: dict[object, Loop] = {}
    for cell in by_kind["unroll"]:
        assert cell.step is not None
        cell.t = cell.step.t
        unrolled.setdefault(cell.owner, Loop([], cell.step.layer, cell.reverse)).cells.append(cell)
    chains = [[loop] for loop in unrolled.values()]
    undeclared = chains_of_marked_steps(tape, by_kind["step"], cells)
    undeclared += [[loop] for loop in loops_of_unmarked_cells(tape, by_kind["cell"] + by_kind["module"], cells)]
    chains += infer_states(tape, undeclared, cells, found.doubts)

    found.loops = _without_evaluations(tape, [loop for chain in chains for loop in chain])
    found.loops.sort(key=lambda loop: loop.cells[0].span.start)
    kept = set(found.loops)
    found.chains = [[cell for loop in chain if loop in kept for cell in loop.cells] for chain in chains]
    chosen = {cell for loop in found.loops for cell in loop.cells}
    for cell in chosen:
        _keep_what_leads_to_the_state(tape, cell)
    for block in outermost:
        _note_surroundings(block, chosen, found)
    return found


def _nested(tape: Tape) -> list[Cell]:
    """The outermost blocks, each with those inside it. All are copies, as the tape may be read again later."""
    marked = [Cell(**{**vars(block), "inner": []}) for block in tape.marked if block.span]
    of_unroll = {block.step for block in tape.marked if block.kind == "unroll"}
    spans: dict[Step, range] = {}
    for i, call in enumerate(tape.calls):
        step = call.step
        while step is not None:
            if step not in of_unroll:
                spans[step] = range(spans[step].start if step in spans else i, i + 1)
            step = step.outer
    by_hand = [Cell("step", span, step) for step, span in spans.items()]

    def outer_first(block: Cell) -> tuple[int, int, int, bool]:
        depth, step = 0, block.step
        while step is not None:
            depth, step = depth + 1, step.outer
        return block.span.start, -block.span.stop, depth, block.kind in ("cell", "module")

    outermost: list[Cell] = []
    open_blocks: list[Cell] = []
    for block in sorted([*by_hand, *reversed(marked)], key=outer_first):  # of two equal marks, the outer ended last
        while open_blocks and open_blocks[-1].span.stop <= block.span.start:
            open_blocks.pop()
        (open_blocks[-1].inner if open_blocks else outermost).append(block)
        open_blocks.append(block)
    return outermost


def _cells_in(tape: Tape, block: Cell) -> list[Cell]:
    """A declared step is a cell. Otherwise the innermost steps are, unless one holds several built-in cells."""
    if block.kind == "cell":
        block.core = block
        return [block]
    inner = [cell for child in block.inner for cell in _cells_in(tape, child)]
    if block.kind == "module":
        return inner
    if block.step in tape.declared and block.kind == "step":
        block.computed = block.carried = tape.declared[block.step]
    elif any(cell.kind != "cell" for cell in inner) or (block.kind == "step" and len({c.owner for c in inner}) > 1):
        return inner
    if inner and inner[-1].kind == "cell" and len({cell.owner for cell in inner}) == 1:
        block.core = inner[-1]
    return [block]


def _give_calls(tape: Tape, cells: list[Cell]) -> None:
    """Each cell gets the ops of its span, less those that only fetch its input or cut its state."""
    for cell in cells:
        cell.calls = tape.calls_in(cell)
    picks = Counter(_what_is_picked(call) for cell in cells for call in cell.calls if facts_of(call).picks)
    for cell in cells:
        made: set[Value] = set()
        given = {cell.x, *cell.before.values()}
        own = []
        for call in cell.calls:
            facts, source = facts_of(call), call.inputs[0] if call.inputs else None
            if source in made or not (facts.cuts or facts.picks):
                belongs = True
            else:  # part of a state, or of a weight as in W[:H] or E[token], is the cell's work
                same_part = len(call.inputs) == 1 and source not in tape.producer and picks[_what_is_picked(call)] > 1
                belongs = facts.picks and (source in given or source in tape.parameters or same_part)
            if belongs:
                own.append(call)
                made.update(call.results)
        cell.calls = own


def _what_is_picked(call: Call) -> tuple[Value, str]:
    return call.inputs[0], repr(call.options)


def _keep_what_leads_to_the_state(tape: Tape, cell: Cell) -> None:
    own = set(cell.calls)
    cell.computed = {name: _before_its_cut(tape, value, own) for name, value in cell.computed.items()}
    cell.carried = {name: _before_its_cut(tape, value, own) for name, value in cell.carried.items()}
    state = [*cell.computed.values(), *cell.carried.values()]
    leading = tape.behind(state, own.__contains__)
    own = set(leading)
    # What the rest of the run also reads, such as an embedded input, is no part of the cell unless it took work.
    read_outside = [
        value
        for call in leading
        for value in call.results
        if not own.issuperset(tape.readers[value]) and value not in state
    ]
    for value in read_outside:
        calls = tape.behind([value], own.__contains__)
        makes_state = any(result in state for call in calls for result in call.results)
        if not makes_state and not any(_works_on_a_state(tape, call, cell) for call in calls):
            own.difference_update(calls)
    cell.beside = [call for call in cell.calls if call not in own]
    cell.calls = [call for call in leading if call in own]
    cell.inputs = inputs_of(cell.calls)
    core = cell.core
    if core is not None and core is not cell:
        cell.formula = core.formula


def _works_on_a_state(tape: Tape, call: Call, cell: Cell) -> bool:
    if facts_of(call).rearranges:
        return False
    shapes = {value.shape for value in cell.computed.values()}
    own = set(cell.calls)
    ports = inputs_of([*tape.behind(call.inputs, own.__contains__), call])
    if cell.before:
        return any(port in cell.before.values() for port in ports)
    return any(port.shape in shapes and not tape.is_weight(port) and port.dtype.kind == "f" for port in ports)


def _before_its_cut(tape: Tape, value: Value, own: set[Call]) -> Value:
    call = tape.producer.get(value)
    return call.inputs[0] if call is not None and call in own and facts_of(call).cuts else value


def _without_evaluations(tape: Tape, loops: list[Loop]) -> list[Loop]:
    """Beside a backward(), a loop under no_grad that leads to no loss would look like a vanished gradient."""
    loops = [loop for loop in loops if loop.cells]
    untracked = [loop for loop in loops if not any(call.tracked for cell in loop.cells for call in cell.calls)]
    if not untracked or not (seeds := tape.seeds()):
        return loops
    needed = set(tape.behind(seeds, lambda call: True))
    unneeded = {loop for loop in untracked if all(needed.isdisjoint(cell.calls) for cell in loop.cells)}
    return [loop for loop in loops if loop not in unneeded]


def _note_surroundings(block: Cell, chosen: set[Cell], found: Found) -> list[Cell]:
    if block in chosen:
        return [block]
    cells = [cell for child in block.inner for cell in _note_surroundings(child, chosen, found)]
    if cells:
        found.around.append((block, cells))
    return cells
