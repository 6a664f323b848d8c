"""For speed, a long layer is recorded with each step as one or two fused ops. This puts its equations back.

The grid and its gradients need only what goes into and out of a cell. Gates, and a cell opened up, need the rest.
"""

import copy
from collections import defaultdict
from dataclasses import replace

from ..autograd.scope import grad_enabled, setting
from ..nests import tensors_in, with_tensors
from ..tensors.scope import current_step
from ..tensors.watchers import Call, Recorder, tensor_at
from .cells import Cell
from .tape import Tape


def unfused_tape(tape: Tape) -> Tape:
    """A copy of the tape, as if each of those steps had run as its equations."""
    fused = {cell.span.start: cell for cell in tape.equations}
    full = copy.copy(tape)
    full.calls, full.equations, full.sites = [], {}, {}
    moved_to = {0: 0}  # from a position between the tape's calls to the same place in the copy
    position = 0
    while position < len(tape.calls):
        cell = fused.get(position)
        calls = _equations_of(tape, cell) if cell else [copy.copy(tape.calls[position])]
        for call in calls:
            call.order = tape.calls[0].order + len(full.calls)
            full.sites[call] = tape.sites[tape.calls[position]]
            full.calls.append(call)
        position = cell.span.stop if cell else position + 1
        moved_to[position] = len(full.calls)

    full.position = {call: position for position, call in enumerate(full.calls)}
    full.marked = [replace(b, span=range(moved_to[b.span.start], moved_to[b.span.stop])) for b in tape.marked]
    full.producer, full.data, full.readers = dict(tape.producer), dict(tape.data), defaultdict(list)
    for call in [*tape.earlier.values(), *full.calls]:
        for value in call.inputs:
            full.readers[value].append(call)
        full.producer.update(dict.fromkeys(call.results, call))
        for value, array in [*zip(call.inputs, call.arrays), *zip(call.results, call.result_arrays)]:
            full.data.setdefault(value, array)
    return full


def _equations_of(tape: Tape, cell: Cell) -> list[Call]:
    """Run the step again on the values that it read. Its new state stays the one that the run went on with."""
    first, step = tape.calls[cell.span.start], tape.equations[cell]
    arguments = with_tensors(step.args, list(map(tensor_at, first.inputs, first.arrays)))
    recorder = Recorder()
    with recorder.watching(alone=True), setting(grad_enabled, first.tracked), setting(current_step, first.step):
        state = step.func(*arguments, **step.keywords)
    original = dict(zip((x.value for x in tensors_in(state)), cell.computed.values()))
    for call in recorder.calls:
        call.inputs = [original.get(value, value) for value in call.inputs]
        call.results = [original.get(value, value) for value in call.results]
    return recorder.calls
