"""Sorting the tape's ops into cells, one per step of each layer, and the glue between them.

`unroll` says what each step's state is. A hand-written loop does not, so there it is read off the
edges: the state is what a step hands to the next one, and the cell is the ops that lead to it.
Whatever else the step does, such as its output and its loss, is glue.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from ..autograd.graph import Value
from ..autograd.scope import Step
from .tape import Call, Tape, default_names


@dataclass(eq=False)
class Cell:
    step: Step
    calls: list[Call]
    computed: dict[str, Value] = field(default_factory=dict)  # the new state by name, the output first
    carried: dict[str, Value] = field(default_factory=dict)  # the same, after padded rows are held
    before: dict[str, Value] = field(default_factory=dict)  # the state that came in
    x: Value | None = None
    ports: list[Value] = field(default_factory=list)  # everything that it reads from outside
    column: int = 0

    def lane(self, value: Value) -> str:
        """The name of the part of the state that `value` is, or else that of the output."""
        names = [name for state in (self.carried, self.computed) for name, v in state.items() if v is value]
        return names[0] if names else next(iter(self.computed))


@dataclass(eq=False)
class Run:
    """One call of `unroll`, or one pass of a hand-written loop. Its cells are in the order they ran."""

    cells: list[Cell]
    reverse: bool = False
    marked_by_hand: bool = False


def find_runs(tape: Tape) -> list[Run]:
    """In the order they began."""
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

    latest: dict[int, Cell] = {}
    for run in runs:
        if run.marked_by_hand:
            run.reverse = run.cells[0].step.t > run.cells[-1].step.t
            _infer_states(tape, run.cells, latest.get(run.cells[0].step.layer))
            latest[run.cells[0].step.layer] = run.cells[-1]
    for run in runs:
        for cell in run.cells if run.marked_by_hand else ():
            cell.calls = _leading_to(tape, cell, cell.computed.values())
        _infer_incoming(tape, run.cells)
        for cell in run.cells:
            own = set(cell.calls)
            read = [value for call in cell.calls for value in call.inputs if tape.maker.get(value) not in own]
            cell.ports = list(dict.fromkeys(read))
    return runs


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


def _infer_states(tape: Tape, cells: list[Cell], earlier: Cell | None) -> None:
    handed = [_handed_on(tape, cell, after) for cell, after in pairwise(cells)]
    if handed:
        handed.append(_counterparts(handed[-1], cells[-2], cells[-1]))
    else:
        handed.append(_counterparts(earlier.computed.values(), earlier, cells[0]) if earlier else [])

    # An output that is fed back is handed on too. Unlike a state, it reads nothing of the last step itself.
    states = list(handed)
    for i, cell in enumerate(cells[1:], 1):
        from_before = {port for port, sources in _origins(tape, cells[i - 1], cell) if sources & set(handed[i - 1])}
        states[i] = [
            value
            for value in handed[i]
            if any(from_before & set(call.inputs) for call in _leading_to(tape, cell, [value], set(handed[i])))
        ] or handed[i]
    if len(cells) > 1 and len(handed[0]) == len(handed[1]):
        states[0] = [first for first, second in zip(handed[0], handed[1]) if second in states[1]]

    for cell, values in zip(cells, states):
        made = [value for call in cell.calls for value in call.results]
        called_h = [value for value in made if value.name == "h"][-1:]
        values = values or called_h or [value for value in made if value.shape][-1:] or made[-1:]
        values = values[::-1]  # the output first: an LSTM computes c, and then h
        values.sort(key=lambda value: value.name != "h")
        names = [value.name or default for value, default in zip(values, default_names(len(values)))]
        names = names if len(set(names)) == len(names) else default_names(len(names))
        cell.computed = cell.carried = dict(zip(names, values))


def _handed_on(tape: Tape, cell: Cell, after: Cell) -> list[Value]:
    """What `cell` made and `after` reads, less running totals such as a loss, which are only added to."""
    read = set[Value]().union(*(sources for _, sources in _origins(tape, cell, after)))
    values = [value for call in cell.calls for value in call.results if value in read]
    return [v for v in values if any(call.op not in ("add", "sub") for call in tape.readers[v])] or values


def _origins(tape: Tape, cell: Cell, after: Cell) -> list[tuple[Value, set[Value]]]:
    """Each value that `after` reads from outside, with those of `cell` that it came from."""
    own, theirs = set(cell.calls), set(after.calls)

    def between(call: Call) -> bool:
        return call not in own and call.order > cell.calls[0].order

    origins = []
    for port in dict.fromkeys(v for call in after.calls for v in call.inputs if tape.maker.get(v) not in theirs):
        behind = [port, *(value for call in behind_calls(tape, [port], between) for value in call.inputs)]
        origins.append((port, {value for value in behind if tape.maker.get(value) in own}))
    return origins


def _infer_incoming(tape: Tape, cells: list[Cell]) -> None:
    """The state that came in is the last step's. A first step reads its own where the second reads that."""
    for cell, after in pairwise(cells):
        if not after.before:
            origins = _origins(tape, cell, after)
            for name, value in cell.carried.items():
                ports = [port for port, sources in origins if sources == {value} and port.shape == value.shape]
                if ports:
                    after.before[name] = min(ports, key=lambda port: getattr(tape.maker.get(port), "order", 0))
    if len(cells) > 1 and not cells[0].before:
        first, places = cells[0], _places(cells[0])
        own = set(first.calls)
        for place, call in _places(cells[1]).items():
            for name, value in cells[1].before.items():
                for theirs, ours in zip(call.inputs, places[place].inputs if place in places else ()):
                    if theirs is value and ours.shape == value.shape and tape.maker.get(ours) not in own:
                        first.before.setdefault(name, ours)


def _places(cell: Cell) -> dict[tuple[str, int], Call]:
    """Each op by its name and rank from the end, since it is at the start that a first step may differ."""
    seen: Counter[str] = Counter()
    places = {}
    for call in reversed(cell.calls):
        seen[call.op] += 1
        places[call.op, seen[call.op]] = call
    return places


def _counterparts(values: Iterable[Value], cell: Cell, other: Cell) -> list[Value]:
    """The values that `other` made at the places where `cell` made these."""
    wanted, places = set(values), _places(other)
    return [
        theirs
        for place, call in reversed(_places(cell).items())
        for ours, theirs in zip(call.results, places[place].results if place in places else ())
        if ours in wanted
    ]


def _leading_to(tape: Tape, cell: Cell, values: Iterable[Value], stops: Iterable[Value] = ()) -> list[Call]:
    """The cell's ops that these values came from, not looking behind `stops`."""
    values = list(values)
    allowed = set(cell.calls) - {tape.maker[stop] for stop in stops if stop not in values}
    return behind_calls(tape, values, allowed.__contains__)


def behind_calls(tape: Tape, values: Iterable[Value], through: Callable[[Call], bool]) -> list[Call]:
    """The calls that these values came from, oldest first, going only where `through` allows."""
    found: set[Call] = set()
    stack = list(values)
    while stack:
        call = tape.maker.get(stack.pop())
        if call is not None and call not in found and through(call):
            found.add(call)
            stack += call.inputs
    return sorted(found, key=lambda call: call.order)


def _before_detach(tape: Tape, value: Value, step: Step) -> Value:
    call = tape.maker.get(value)
    return call.inputs[0] if call and call.op == "detach" and call.step is step else value
