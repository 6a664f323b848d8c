"""dW_t: what each step's use of a weight adds to its gradient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..autograd.graph import unbroadcast
from ..tensors import Array, Value
from ..tensors.arrays import as_rows
from ..tensors.watchers import Call
from .cells import Cell
from .facts import facts_of
from .flow import Flow
from .labels import Label, by_label
from .patterns import element_by_element
from .replay import Totals, passes_gradient, replay
from .timing import NO_STEP, Timing


@np.errstate(all="ignore")
def shares_by_step(flow: Flow, timing: Timing) -> dict[int, Array]:
    """The weight's gradient by column, for the steps that use it. What belongs to none is under NO_STEP."""
    tape, cell_of, weight = flow.structure.tape, flow.structure.cell_of, timing.forms[0]
    forms = set(timing.forms)
    sent: dict[int, Totals] = defaultdict(Totals)
    for form in timing.forms:
        for cell in {cell_of[call]: None for call in tape.readers[form] if call in cell_of}:
            sent[cell.column].add(form, flow.sent[cell][form])
        if form in flow.seeds:
            sent[NO_STEP].add(form, flow.seeds[form])
    for call, steps in timing.steps.items():
        upstream = {value.index: flow.totals[value] for value in call.results}
        for i, form in enumerate(call.inputs):
            if form in forms and form.dtype.kind == "f":
                for step, grad in _by_step(call, i, upstream, steps):
                    sent[step].add(form, grad)
    return {
        step: replay(tape, {form: totals[form] for form in list(totals.of)}, timing.shared.__contains__)[weight]
        for step, totals in sent.items()
    }


@np.errstate(all="ignore")
def share_of_a_cell(flow: Flow, cell: Cell, weights: Sequence[Value]) -> list[Array]:
    """What the cell's own ops add to each weight's gradient, directly or through a form of it such as W.T."""
    structure, sent = flow.structure, flow.sent[cell]
    given = [cell.x, *cell.before.values()]
    forms = [value for value in cell.inputs if value in structure.forms_of_weights and value not in given]
    if forms:
        seeds = {value: sent[value] for value in [*weights, *forms]}
        sent = replay(structure.tape, seeds, lambda call: passes_gradient(call) and call not in structure.cell_of)
    return [sent[weight] for weight in weights]


def _by_step(call: Call, i: int, upstream: dict[int, Array], steps: list[Label]) -> Iterator[tuple[int, Array]]:
    """The gradient of input i, split by the step that each element of the results belongs to."""
    facts, first = facts_of(call), steps[0]
    if isinstance(first, np.ndarray) and facts.elementwise:
        yield from _element_by_element(call, i, upstream[0], first)
    elif isinstance(first, np.ndarray) and _has_whole_rows(call, i, first):
        yield from _row_by_row(call, i, upstream[0], first)
    else:  # one VJP for each step, with the other steps' gradients set to 0
        for step in np.unique(np.concatenate([np.ravel(labels) for labels in steps])).tolist():
            own = {
                index: np.where(np.reshape(labels == step, g.shape if np.ndim(labels) else ()), g, 0)
                for (index, g), labels in zip(upstream.items(), steps)
            }
            if (grad := call.pull_back(own)[i]) is not None:
                yield step, unbroadcast(grad, call.inputs[i].shape, call.op)


def _element_by_element(call: Call, i: int, g: Array, steps: Array) -> Iterator[tuple[int, Array]]:
    """Such a VJP leaves its result in the broadcast shape, so one call of it serves all the steps."""
    grad = np.broadcast_to(call.pull_back({0: g})[i], g.shape).ravel()
    reads = next(element_by_element(call, [i])).reads.ravel()
    for step, elements in by_label(steps, np.arange(g.size)):
        yield step, np.bincount(reads[elements], grad[elements], call.arrays[i].size).reshape(call.inputs[i].shape)


def _has_whole_rows(call: Call, i: int, steps: Array) -> bool:
    facts, shape = facts_of(call), call.results[0].shape
    times_one_matrix = facts.is_product and len(call.inputs[1].shape) == 2 and len(call.inputs[0].shape) > 1
    if i == 0 or facts.is_probed or not (facts.shares_rows or times_one_matrix):
        return False
    rows = steps.reshape(-1, shape[-1])
    return bool((rows == rows[:, :1]).all())


def _row_by_row(call: Call, i: int, g: Array, steps: Array) -> Iterator[tuple[int, Array]]:
    """Run the op again on one step's rows at a time, so that the cost grows with T and not with T²."""
    assert call.function is not None
    first, g = call.arrays[0], as_rows(g)
    rows = as_rows(first) if first.dtype.kind == "f" else first.ravel()  # an id is a row by itself
    for step, own in by_label(steps[:: g.shape[1]], np.arange(len(g))):
        _, vjp = call.function(rows[own], *call.arrays[1:], **call.options)
        assert vjp is not None
        yield step, unbroadcast(vjp(g[own])[i], call.inputs[i].shape, call.op)
