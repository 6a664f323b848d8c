"""Finding the state of a hand-written loop, which `tr.step` does not declare.

The state is what a step hands to the next one, and the cell is the ops that lead to it. Whatever
else the step does, such as its output and its loss, is glue.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from ..autograd.graph import Value
from .cells import Cell
from .tape import Call, Tape, default_names, scaled


def continues(tape: Tape, cell: Cell, after: Cell) -> bool:
    """Whether `after` takes up where `cell` left off, with a weight in common, as the next chunk does."""
    read = {value for call in cell.calls for value in call.inputs if tape.maker.get(value) not in cell.calls}
    origins = _origins(tape, cell, after)
    return not read.isdisjoint(origins) and any(origins.values())


def infer_states(tape: Tape, cells: list[Cell]) -> None:
    """Set each cell's state, and leave it only the ops that lead there."""
    handed = [_handed_on(tape, cell, after) for cell, after in pairwise(cells)]
    handed.append(_counterparts(handed[-1], cells[-2], cells[-1]) if handed else [])

    # An output that is fed back is handed on too. Unlike a state, it reads nothing of the last step itself.
    states = list(handed)
    for i, cell in enumerate(cells[1:], 1):
        old = {port for port, sources in _origins(tape, cells[i - 1], cell).items() if sources & set(handed[i - 1])}
        states[i] = [
            value
            for value in handed[i]
            if any(old & set(call.inputs) for call in _leading_to(tape, cell, [value], handed[i]))
        ] or handed[i]
    if len(cells) > 1 and len(handed[0]) == len(handed[1]):
        states[0] = [first for first, second in zip(handed[0], handed[1]) if second in states[1]]

    for cell, values in zip(cells, states):
        values = (values or _likeliest_state(cell))[::-1]  # the output first: an LSTM computes c, and then h
        values.sort(key=lambda value: value.name != "h")
        names = [value.name or default for value, default in zip(values, default_names(len(values)))]
        names = names if len(set(names)) == len(names) else default_names(len(names))
        cell.computed = cell.carried = dict(zip(names, values))
        cell.calls = _leading_to(tape, cell, values)


def infer_incoming(tape: Tape, cells: list[Cell]) -> None:
    """The state that came in is the last step's. A first step reads its own where the second reads that."""
    for cell, after in pairwise(cells):
        if not after.before:
            origins = _origins(tape, cell, after)
            for name, value in cell.carried.items():
                ports = [port for port, sources in origins.items() if sources == {value}]
                if ports:  # the nearest: an output that is fed back comes from the state too
                    after.before[name] = min(ports, key=lambda port: tape.maker[port].order)
    if len(cells) > 1 and not cells[0].before:
        first, places = cells[0], _places(cells[0])
        for place, call in _places(cells[1]).items():
            for name, value in cells[1].before.items():
                for theirs, ours in zip(call.inputs, places[place].inputs if place in places else ()):
                    if theirs is value and ours.shape == value.shape and tape.maker.get(ours) not in first.calls:
                        first.before.setdefault(name, ours)


def _handed_on(tape: Tape, cell: Cell, after: Cell) -> list[Value]:
    """What `cell` made and `after` reads, less running totals of the rest, such as a loss."""
    origins = _origins(tape, cell, after)
    values = [v for call in cell.calls for v in call.results if any(v in sources for sources in origins.values())]

    def is_running_total(value: Value) -> bool:
        behind = {source for call in _leading_to(tape, cell, [value]) for source in call.inputs}
        ahead = {port for port, sources in origins.items() if value in sources}
        for call in after.calls:
            if not ahead.isdisjoint(call.inputs):
                if not _only_collects(call):
                    return False
                ahead.update(call.results)
        return not behind.isdisjoint(values)

    return [value for value in values if not is_running_total(value)]


def _only_collects(call: Call) -> bool:
    return call.op in ("add", "sub", "cat", "maximum") or scaled(call) is not None


def _likeliest_state(cell: Cell) -> list[Value]:
    """For a step that hands nothing on, such as the only one."""
    made = [(value, call.op) for call in cell.calls for value in call.results]
    return [max(reversed(made), key=lambda m: (m[0].name == "h", m[1] in ("tanh", "relu"), bool(m[0].shape)))[0]]


def _origins(tape: Tape, cell: Cell, after: Cell) -> dict[Value, set[Value]]:
    """Each value that `after` reads from outside, with those of `cell` that it came from."""
    own, theirs = set(cell.calls), set(after.calls)

    def between(call: Call) -> bool:
        return call not in own and call.order > cell.calls[0].order

    origins = {}
    for port in (value for call in after.calls for value in call.inputs if tape.maker.get(value) not in theirs):
        behind = [port, *(value for call in tape.behind([port], between) for value in call.inputs)]
        origins[port] = {value for value in behind if tape.maker.get(value) in own}
    return origins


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
    wanted = set(values)
    if [call.op for call in cell.calls] == [call.op for call in other.calls[: len(cell.calls)]]:
        pairs = list(zip(cell.calls, other.calls))  # a last step may do more at its end, such as the loss
    else:
        places = _places(other)
        pairs = [(call, places[place]) for place, call in reversed(_places(cell).items()) if place in places]
    return [theirs for a, b in pairs for ours, theirs in zip(a.results, b.results) if ours in wanted]


def _leading_to(tape: Tape, cell: Cell, values: list[Value], stops: Iterable[Value] = ()) -> list[Call]:
    """The cell's ops that these values came from, not looking behind `stops`."""
    allowed = set(cell.calls) - {tape.maker[stop] for stop in stops if stop not in values}
    return tape.behind(values, allowed.__contains__)
