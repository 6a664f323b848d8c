"""Sorting the tape's ops into cells, one per step of each layer, and the glue between them."""

from collections import Counter, defaultdict

from ..autograd.graph import Value
from ..autograd.scope import Step
from .cells import Cell, Run
from .loops import continues, infer_incoming, infer_states
from .tape import Call, Tape


def find_runs(tape: Tape) -> list[Run]:
    """In the order they began."""
    runs = _without_evaluations(tape, _stamped_runs(tape))
    chains: list[list[Cell]] = []  # hand-written runs, with chunks joined
    latest: dict[int, list[Cell]] = {}
    for run in runs:
        first = run.cells[0]
        if not run.marked_by_hand:
            infer_incoming(tape, run.cells)  # a first step that was given None made its own state
            continue
        run.reverse = first.step.t > run.cells[-1].step.t
        if first.step.layer not in latest or not continues(tape, latest[first.step.layer][-1], first):
            chains.append([])
            latest[first.step.layer] = chains[-1]
        latest[first.step.layer] += run.cells
    for chain in chains:
        infer_states(tape, chain)
        infer_incoming(tape, chain)

    for cell in (cell for run in runs for cell in run.cells):
        own = set(cell.calls)
        cell.ports = list({v: None for call in cell.calls for v in call.inputs if tape.maker.get(v) not in own})
    return runs


def _stamped_runs(tape: Tape) -> list[Run]:
    """A hand-written loop begins again when its t repeats."""
    runs: list[Run] = []
    open_runs: dict[object, tuple[Run, set[int]]] = {}
    for step, calls in _calls_by_step(tape).items():
        note, cell = tape.notes.get(step), Cell(step, calls)
        key = note.run if note else step.layer
        if key not in open_runs or step.t in open_runs[key][1]:
            runs.append(Run([], bool(note and note.reverse), marked_by_hand=note is None))
            open_runs[key] = runs[-1], set()
        open_runs[key][0].cells.append(cell)
        open_runs[key][1].add(step.t)
        if note:
            cell.x, cell.before, cell.carried = note.x, dict(note.before), note.carried
            cell.computed = {name: _before_detach(tape, value, step) for name, value in note.computed.items()}
    return runs


def _without_evaluations(tape: Tape, runs: list[Run]) -> list[Run]:
    """Beside a backward(), a run under no_grad that leads to no loss would look like a vanished gradient."""
    if not (seeds := tape.seeds()) or all(run.cells[0].calls[0].tracked for run in runs):
        return runs
    needed = set(tape.behind(seeds, lambda call: True))
    return [
        run
        for run in runs
        if run.cells[0].calls[0].tracked or any(not needed.isdisjoint(cell.calls) for cell in run.cells)
    ]


def _calls_by_step(tape: Tape) -> dict[Step, list[Call]]:
    """The ops of each innermost step, less those that only fetch its inputs or cut its state."""
    stamped = [(call, call.step) for call in tape.calls if call.step]
    outer = {step.outer for _, step in stamped}
    uses = Counter((call.inputs[0], repr(call.options)) for call, _ in stamped if call.op == "index")
    steps: dict[Step, list[Call]] = defaultdict(list)
    made_in: dict[Value, Step] = {}

    def belongs(call: Call, step: Step) -> bool:
        if call.op == "detach":
            read_here = any(reader.step is step for reader in tape.readers.get(call.results[0], ()))
            return read_here and made_in.get(call.inputs[0]) is step
        if call.op == "index":
            # x[t] fetches an input. Part of a state, or of a weight as in W[:H] or E[token], is the cell's work.
            source, note = call.inputs[0], tape.notes.get(step)
            given = note is not None and source in (note.x, *note.before.values())
            same_part = len(call.inputs) == 1 and source not in tape.maker and uses[source, repr(call.options)] > 1
            return given or same_part or source in made_in or source in tape.parameters
        return True

    for call, step in stamped:
        if step not in outer and belongs(call, step):
            steps[step].append(call)
            made_in.update(dict.fromkeys(call.results, step))
    return steps


def _before_detach(tape: Tape, value: Value, step: Step) -> Value:
    call = tape.maker.get(value)
    return call.inputs[0] if call and call.op == "detach" and call.step is step else value
