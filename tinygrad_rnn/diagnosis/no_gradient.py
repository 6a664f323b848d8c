"""Weights that the run used, and that get a gradient of exactly 0 or none at all."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.cells import Layer
from ..tracing.facts import facts_of
from ..tracing.grid import Grid, Structure
from ..tracing.losses import Output
from ..tracing.replay import Totals, passes_gradient, replay
from ..tracing.rows import as_table
from ..tracing.tape import downstream
from .report import Finding, layer_in_words, listed, name_and_shape, name_of, see_line, steps_in_words, steps_of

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


def weights_without_gradient(grid: Grid, whole: Totals) -> Iterator[Finding]:
    structure, tape = grid.structure, grid.structure.tape
    layer_of = {weight: layer for layer in structure.layers for weight in layer.weights}
    # Weight decay gives every weight a gradient, but teaches a cell nothing about the data.
    penalty = replay(tape, grid.losses.seeds_of([grid.losses.rest]))

    groups: dict[tuple[Layer | None, str], list[Value]] = defaultdict(list)
    for weight in _trained_weights(grid):
        layer = layer_of.get(weight)
        if (whole[weight] == (penalty[weight] if layer else 0)).all() and (cause := _cause(grid, whole, weight, layer)):
            groups[layer, cause].append(weight)

    for (layer, cause), weights in groups.items():
        names, (why, advice) = tuple(map(name_of, weights)), EXPLANATIONS[cause]
        steps = steps_of(layer.cells) if layer else None
        if layer and steps:
            what = f"{listed(names)}, in {layer_in_words(structure, layer)} at {steps_in_words(steps)}"
        else:
            what = f"{listed(map(name_and_shape, weights))}, outside the recurrent cells"
        if cause == "zero factor" and (call := _where_it_stops(structure, whole, weights)):
            why += f" The last op to get a gradient and pass none this way is {call.op}.{see_line(structure, call)}"
        yield Finding(
            "no gradient",
            f"No step's loss sends anything to {what}. {why}",
            advice,
            {"weights": len(weights), "elements": sum(int(np.prod(weight.shape)) for weight in weights)},
            layer.depth if layer else None,
            steps,
            names,
            cause,
        )


def _where_it_stops(structure: Structure, whole: Totals, weights: list[Value]) -> Call | None:
    """The last op that gets a gradient, and sends only zeros towards these weights."""
    calls = [*structure.tape.earlier_calls(), *structure.tape.calls]
    from_weights = downstream(calls, weights, passes_gradient)
    for call in filter(passes_gradient, reversed(calls)):
        towards = [whole[value].any() for value in call.inputs if value in from_weights]
        if towards and not any(towards) and not facts_of(call).rearranges and any(whole[y].any() for y in call.results):
            return call
    return None


def _trained_weights(grid: Grid) -> list[Value]:
    """Those that want a gradient. A bare tensor that a cell takes as its input or its state is no weight."""
    tape = grid.structure.tape
    states = {value for cell in grid.structure.cells for value in cell.before.values()}
    moves = tape.behind(states, lambda call: facts_of(call).rearranges)  # as in h0.detach()[layer]
    inputs = {cell.x for cell in grid.structure.cells}
    given = inputs.union(states, *(call.inputs for call in moves)) - tape.parameters
    return [v for v in list(tape.readers) if v.requires_grad and v not in tape.producer and v not in given]


def _cause(grid: Grid, whole: Totals, weight: Value, layer: Layer | None) -> str | None:
    """None for a weight that only ran under no_grad, on the side, as a second model's does in an evaluation."""
    tape = grid.structure.tape
    if layer is not None:
        if not _leads_to_a_loss(grid, layer, through_cuts=True):
            return "unused"
        if not _leads_to_a_loss(grid, layer, through_cuts=False):
            return "cut"
        if not _reaches_only_first_steps(grid.structure, whole, layer):
            return "zero factor"
        own = set(layer.cells)
        is_linked = any({link.source, link.target} <= own for link in grid.structure.links)
        return "first step only" if is_linked or len(own) == 1 else "state not passed"
    if weight in whole:
        return "zero factor"
    if not set(tape.behind(grid.losses.seeds, lambda call: True)).isdisjoint(tape.readers[weight]):
        return "cut"
    return "unused" if any(map(passes_gradient, tape.readers[weight])) else None


def _reaches_only_first_steps(structure: Structure, whole: Totals, layer: Layer) -> bool:
    """Whether the gradient arrives only where a state is made from one of 0. In a padded batch, that differs by row."""
    data = structure.tape.data
    reaches_a_first_step = False
    for cell in layer.cells:
        grads = [as_table(structure, cell, whole[value]) for value in cell.computed.values()]
        old = [as_table(structure, cell, data[value]) for value in cell.before.values() if value in cell.inputs]
        new = [as_table(structure, cell, data[value]) for value in cell.computed.values()]
        if _share_a_nonzero_row(grads, old):
            return False
        if _share_a_nonzero_row(grads, new):  # with weights of 0, every state is 0, and none is the first
            reaches_a_first_step = True
    return reaches_a_first_step


def _share_a_nonzero_row(these: list[Array], those: list[Array]) -> bool:
    """Tables whose rows do not match count as one row each."""
    return any(
        (one.any(1) & other.any(1)).any() if len(one) == len(other) else one.any() and other.any()
        for one, other in product(these, those)
    )


def _leads_to_a_loss(grid: Grid, layer: Layer, through_cuts: bool) -> bool:
    """By the grid's links, which see that h_n[0] leaves out the other layers, where the graph of ops does not."""
    targets = defaultdict(set)
    for link in grid.links:
        if through_cuts or link.passage == "open":
            targets[grid.structure.layer_of[link.source]].add(link.target)
    reached, waiting = {layer}, [layer]
    while waiting:
        for target in targets[waiting.pop()]:
            if isinstance(target, Output):
                return True
            if (above := grid.structure.layer_of[target]) not in reached:
                reached.add(above)
                waiting.append(above)
    return False
