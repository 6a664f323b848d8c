"""Weights that the run used, and that get a gradient of exactly 0 or none at all. Where it stops tells why."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..tensors import Array, Value
from ..tracing.cells import Layer
from ..tracing.facts import facts_of
from ..tracing.replay import passes_gradient, replay
from ..tracing.rows import as_table
from ..tracing.tape import downstream
from .batch import Batch
from .report import Finding, listed, name_and_shape, name_of, steps_in_words

# By cause: what happened, and what to try.
EXPLANATIONS = {
    "first step only": (
        "The loss reads this layer only at its first step, where the old state is still 0.",
        "Read the state that has seen the whole sequence. Of a bidirectional layer, out[-1] holds the reverse "
        "direction's first step, so use tr.cat([h_n[-2], h_n[-1]], -1). In one direction, run more than one step "
        "between cuts, and check batch_first: without it, an input of shape (1, T, features) is one step.",
    ),
    "state not passed": (
        "Every step starts from a state of 0, and not from the state that the step before it made.",
        "Hand each step's new state to the next, as in h = cell(x, h). Make the zeros once, before the loop.",
    ),
    "cut": (
        "Every path from there to the loss is cut, by a detach, no_grad, or a choice such as argmax.",
        "Remove the cut. If these weights are meant to stay as they are, say so with requires_grad_(False).",
    ),
    "unused": (
        "Nothing that was computed from there goes into the loss.",
        "Check that the loss reads the output that you mean: h_n[0] is the lowest layer's state, h_n[-1] the top's. "
        "Give an encoder's state to its decoder. A tensor that is made anew from .numpy() or .item() has no past.",
    ),
    "zero factor": (
        "There is a path to the loss, but a factor on it is 0, or their product is too small for the dtype.",
        "Fix any other finding first. Then look for a mask or an input that is all zeros, weights that start at 0, "
        "a ReLU on the output, or a softmax over one element.",
    ),
}


def weights_without_gradient(batch: Batch) -> Iterator[Finding]:
    layer_of = {weight: layer for layer in batch.structure.layers for weight in layer.weights}
    # Weight decay gives every weight a gradient, but teaches a cell nothing about the data.
    penalty = replay(batch.tape, batch.grid.losses.seeds_of([batch.grid.losses.rest]))

    groups: dict[tuple[Layer | None, str], dict[Value, str]] = defaultdict(dict)
    for weight in _trained_weights(batch):
        layer = layer_of.get(weight)
        if (batch.grads[weight] == (penalty[weight] if layer else 0)).all():
            cause, where = _cause(batch, weight, layer)
            # Under no_grad and unused, it only ran on the side, as a second model does in an evaluation.
            if cause != "unused" or any(map(passes_gradient, batch.tape.readers[weight])):
                groups[layer, cause][weight] = where

    for (layer, cause), weights in groups.items():
        names, (why, advice) = tuple(map(name_of, weights)), EXPLANATIONS[cause]
        if layer:
            what = f"{listed(names)}, in {batch.name(layer)} at {steps_in_words(layer.columns)}"
        else:
            what = f"{listed(map(name_and_shape, weights))}, outside the recurrent cells"
        message = f"No step's loss sends anything to {what}. {why}{next(iter(weights.values()))}"
        numbers = {"weights": len(weights), "elements": sum(float(np.prod(weight.shape)) for weight in weights)}
        depth, steps = (layer.depth, layer.columns) if layer else (None, None)
        yield Finding("no gradient", message, advice, numbers, depth, steps, names, cause)


def _trained_weights(batch: Batch) -> list[Value]:
    """Those that want a gradient. A bare tensor that a cell takes as its input or its state is no weight."""
    tape, cells = batch.tape, batch.structure.cells
    states = {value for cell in cells for value in cell.before.values()}
    moves = tape.behind(states, lambda call: facts_of(call).rearranges)  # as in h0.detach()[layer]
    given = {cell.x for cell in cells}.union(states, *(call.inputs for call in moves)) - tape.parameters
    return [v for v in list(tape.readers) if v.requires_grad and tape.is_weight(v) and v not in given]


def _cause(batch: Batch, weight: Value, layer: Layer | None) -> tuple[str, str]:
    """By the last op that gets a gradient, and passes none on towards the weight; and a sentence that names it."""
    grads, calls = batch.grads, [*batch.tape.earlier_calls(), *batch.tape.calls]
    from_weight = downstream(calls, [weight])
    for call in reversed(calls):
        towards = [x for x in call.inputs if x in from_weight]
        if not towards or any(grads[x].any() for x in towards) or not any(grads[y].any() for y in call.results):
            continue
        if not passes_gradient(call) or not any(x in grads for x in towards):
            return "cut", ""
        if facts_of(call).rearranges:  # as h_n[0] does, it leaves that part out
            continue
        if layer is None or not _reaches_only_first_steps(batch, layer):
            where = f" The last op to get a gradient and pass none this way is {call.op}.{batch.see_line(call)}"
            return "zero factor", where
        own = set(layer.cells)
        is_linked = any({link.source, link.target} <= own for link in batch.structure.links)
        return "first step only" if is_linked or len(own) == 1 else "state not passed", ""
    return "unused", ""


def _reaches_only_first_steps(batch: Batch, layer: Layer) -> bool:
    """Whether the gradient arrives only where a state is made from one of 0. In a padded batch, that differs by row."""
    structure, data = batch.structure, batch.tape.data
    reaches_a_first_step = False
    for cell in layer.cells:
        grads = [as_table(structure, cell, batch.grads[value]) for value in cell.computed.values()]
        old = [as_table(structure, cell, data[value]) for value in cell.before.values() if value in cell.inputs]
        new = [as_table(structure, cell, data[value]) for value in cell.computed.values()]
        has_a_row_of_zeros = (batch.unpadded(cell, data[cell.h]) == 0).all(1).any()  # as after a ReLU
        if has_a_row_of_zeros or _share_a_nonzero_row(grads, old):
            return False
        reaches_a_first_step |= _share_a_nonzero_row(grads, new)  # with weights of 0, every state is 0
    return reaches_a_first_step


def _share_a_nonzero_row(these: list[Array], those: list[Array]) -> bool:
    """Tables whose rows do not match count as one row each."""
    return any(
        (one.any(1) & other.any(1)).any() if len(one) == len(other) else one.any() and other.any()
        for one, other in product(these, those)
    )
