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
    replaced = {call: [copy.copy(call)] for call in tape.calls}
    for cell in tape.equations:
        replaced.update({call: [] for call in cell.calls})
        replaced[cell.calls[0]] = _equations_of(tape, cell)
    full = copy.copy(tape)
    full.calls, full.equations, full.sites, full.readers = [], {}, {}, defaultdict(list)
    full.producer, full.data = dict(tape.producer), dict(tape.data)
    full.marked = [replace(cell, calls=[x for call in cell.calls for x in replaced[call]]) for cell in tape.marked]
    for call in tape.earlier.values():
        for value in call.inputs:
            full.readers[value].append(call)
    for original, calls in replaced.items():
        for call in calls:
            call.order = tape.calls[0].order + len(full.calls)
            full.add(call, tape.sites[original])
            for value, array in zip(call.inputs, call.arrays):
                full.data.setdefault(value, array)
    return full


def _equations_of(tape: Tape, cell: Cell) -> list[Call]:
    """Run the step again on the values that it read. Its new state stays the one that the run went on with."""
    first, step = cell.calls[0], tape.equations[cell]
    arguments = with_tensors(step.args, list(map(tensor_at, first.inputs, first.arrays)))
    recorder = Recorder()
    with recorder.watching(alone=True), setting(grad_enabled, first.tracked), setting(current_step, first.step):
        state = step.func(*arguments, **step.keywords)
    original = dict(zip((x.value for x in tensors_in(state)), cell.computed.values()))
    for call in recorder.calls:
        call.inputs = [original.get(value, value) for value in call.inputs]
        call.results = [original.get(value, value) for value in call.results]
    return recorder.calls
