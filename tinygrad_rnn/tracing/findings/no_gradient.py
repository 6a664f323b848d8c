"""Weights that the run used, and that get a gradient of exactly 0 or none at all."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...autograd.graph import Value
from ..blocks import Strip
from ..losses import Part
from ..replay import Totals, passes_gradient, replay
from ..structure import Grid
from .report import Finding, layer_in_words, listed, name_of, steps_in_words, steps_of

# By cause: what happened, and what to try.
EXPLANATIONS = {
    "first step only": (
        "The loss reads this layer only at its first step, where the old state is still 0.",
        "Read the state that has seen the whole sequence. Of a bidirectional layer, out[-1] holds the reverse "
        "direction's first step, so use tr.cat([h_n[-2], h_n[-1]], -1). In one direction, run more than one step "
        "between cuts.",
    ),
    "cut": (
        "Every way from there to the loss is cut, by a detach, no_grad, or a choice such as argmax.",
        "Remove the cut. If these weights are meant to stay as they are, say so with requires_grad_(False).",
    ),
    "unused": (
        "Nothing that was computed from there goes into the loss.",
        "Check that the loss reads the output that you mean: h_n[0] is the lowest layer's state, h_n[-1] the top's.",
    ),
    "zero factor": (
        "There is a way to the loss, but a factor on it is 0, or their product is too small for the dtype.",
        "Mend any other finding first. Then look for a mask, an input or a later weight that is all zeros.",
    ),
}


def weights_without_gradient(grid: Grid, whole: Totals) -> Iterator[Finding]:
    structure, tape = grid.structure, grid.structure.tape
    strip_of = {weight: strip for strip in structure.strips for weight in strip.weights}
    # Weight decay gives every weight a gradient, but teaches a cell nothing about the data.
    penalty = replay(tape, grid.losses.seeds_of([grid.losses.rest]))

    groups: dict[tuple[Strip | None, str], list[Value]] = defaultdict(list)
    for weight in _trained_weights(grid):
        strip = strip_of.get(weight)
        if (whole[weight] == (penalty[weight] if strip else 0)).all() and (cause := _cause(grid, whole, weight, strip)):
            groups[strip, cause].append(weight)

    for (strip, cause), weights in groups.items():
        names, (why, advice) = tuple(map(name_of, weights)), EXPLANATIONS[cause]
        steps = steps_of(strip.cells) if strip else None
        place = f", in {layer_in_words(structure, strip)} at {steps_in_words(steps)}" if strip and steps else ""
        yield Finding(
            "no gradient",
            f"No step's loss sends anything to {listed(names)}{place}. {why}",
            advice,
            {"weights": len(weights), "elements": sum(int(np.prod(weight.shape)) for weight in weights)},
            strip.layer if strip else None,
            steps,
            names,
            cause,
        )


def _trained_weights(grid: Grid) -> list[Value]:
    """Those that want a gradient. A bare tensor that a cell takes as its input or its state is no weight."""
    tape = grid.structure.tape
    given = {value for cell in grid.structure.cells for value in [cell.x, *cell.before.values()]} - tape.parameters
    return [v for v in list(tape.readers) if v.requires_grad and v not in tape.maker and v not in given]


def _cause(grid: Grid, whole: Totals, weight: Value, strip: Strip | None) -> str | None:
    """None for a weight that only ran under no_grad, on the side, as a second model's does in an evaluation."""
    tape = grid.structure.tape
    if strip is not None:
        if not _leads_to_a_loss(grid, strip, through_cuts=True):
            return "unused"
        if not _leads_to_a_loss(grid, strip, through_cuts=False):
            return "cut"
        reached = [cell for cell in strip.cells if any(whole[value].any() for value in cell.computed.values())]
        old_states = [tape.data[v] for cell in reached for v in cell.before.values() if v in cell.ports]
        return "first step only" if reached and not any(map(np.any, old_states)) else "zero factor"
    if weight in whole:
        return "zero factor"
    if not set(tape.behind(grid.losses.seeds, lambda call: True)).isdisjoint(tape.readers[weight]):
        return "cut"
    return "unused" if any(map(passes_gradient, tape.readers[weight])) else None


def _leads_to_a_loss(grid: Grid, strip: Strip, through_cuts: bool) -> bool:
    """By the grid's links, which see that h_n[0] leaves out the other layers, where the graph of ops does not."""
    targets = defaultdict(set)
    for edge in grid.edges:
        if through_cuts or edge.passage == "open":
            targets[grid.structure.strip_of[edge.source]].add(edge.target)
    reached, waiting = {strip}, [strip]
    while waiting:
        for target in targets[waiting.pop()]:
            if isinstance(target, Part):
                return True
            if (above := grid.structure.strip_of[target]) not in reached:
                reached.add(above)
                waiting.append(above)
    return False
