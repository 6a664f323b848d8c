"""A trace checks its own sums before it reports them, and refuses to answer if one is off."""

import math
from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from ..norms import norm
from ..tensors import Array, Value
from .cells import Ambiguous, Cell
from .facts import facts_of
from .flow import Flow, Target
from .grid import Grid, Structure
from .opening import line_of, recurrent_weight
from .replay import Totals


def audit_steps(structure: Structure) -> None:
    """Lines beside a loop may be one more step, or may not: those that make its first state with one of its weights,
    and those that take a state through its recurrent weight."""
    tape, lineage = structure.tape, structure.lineage
    outside = {call: None for call in lineage.outside if call not in structure.step_of}
    for layer in (layer for layer in structure.layers if not (layer.cells[0].step or layer.cells[0].core)):
        middle = layer.cells[len(layer.cells) // 2]
        own, recurrent = set(map(tape.weight_behind, middle.inputs)), {recurrent_weight(structure, middle)}
        is_under_no_grad = not middle.calls[-1].tracked
        starts = set(tape.behind([x for cell in layer.cells for x in cell.before.values()], outside.__contains__))
        for call in (call for call in outside if facts_of(call).is_product and (call.tracked or is_under_no_grad)):
            suspects = recurrent if any(map(lineage.comes_from_cells, call.inputs)) else own if call in starts else ()
            if any(weight and weight in suspects for weight in map(tape.weight_behind, call.inputs)):
                raise Ambiguous(
                    f"A loop's weight is also used outside it ({line_of(tape.sites[call]) or call.op}), which may be "
                    "one more step. Put `with tr.step(t):` around every step, and around that line if it is one."
                )


@np.errstate(all="ignore")
def audited(flow: Flow) -> Flow:
    """Every gradient that reaches a cell has a link, and the links into a value add up to its gradient.

    Each target's gradient gets a random weight, so that one that came by the wrong link shows too.
    """
    structure, random = flow.structure, np.random.default_rng(0)
    parts = [part for part in flow.grid.losses.parts if part in flow.parts]
    targets: list[Target] = [*structure.cells, *parts]
    scale = dict(zip(targets, random.uniform(1, 2, len(targets)).tolist()))
    seeds = flow.grid.losses.seeds_of(parts, scale.__getitem__)
    for cell, sent in list(flow.sent.items()):
        for value in cell.inputs:
            if value in sent and value not in structure.producing_cell and structure.lineage.comes_from_cells(value):
                seeds[value] = seeds.get(value, 0) + scale[cell] * sent[value]
    arrived, drawn, sizes = flow.to_the_cells(seeds), Totals(), dict[Value, float]()
    for link, grad in flow.along_links.items():
        is_direct = isinstance(link.target, Cell) and link.inputs == [link.value]
        if link.passage == "open" and not is_direct:
            if isinstance(link.target, Cell) and link.value in link.inputs:
                grad = grad - flow.sent[link.target][link.value]
            drawn.add(link.value, scale[link.target] * grad)
            sizes[link.value] = sizes.get(link.value, 0) + norm(grad)
    for value in [value for value in {*arrived.of, *drawn.of} if value in structure.producing_cell]:
        if structure.tape.producer[value].tracked and not _is_close(drawn[value], arrived[value], sizes.get(value, 0)):
            _refuse(f"The arrows into step {structure.producing_cell[value].column} do not add up to its gradient")
    return flow


@np.errstate(all="ignore")
def audit_shares(flow: Flow, weight: Value, shares: Iterable[Array]) -> None:
    """Σ dW_t + rest = dW."""
    shares, uses = list(shares), flow.structure.tape.readers[weight]
    # Where the terms cancel, as they do for a bias before a softmax, all that is left is their rounding.
    terms = sum(norm(flow.totals[value]) for call in uses for value in call.results)
    size = sum(map(norm, shares)) + math.sqrt(np.finfo(weight.dtype).eps) * terms
    if not _is_close(sum(shares, np.zeros(weight.shape)), flow.totals[weight], size):
        _refuse(f"The steps' shares do not add up to the gradient of {weight.name or 'this weight'}")


@np.errstate(all="ignore")
def audit_losses(grid: Grid) -> None:
    """Σ L_t + rest = L."""
    losses, data = grid.losses, grid.structure.tape.data
    if losses.seeds and all(value in data for value in losses.seeds):
        whole = sum(float(np.vdot(seed, data[value])) for value, seed in losses.seeds.items())
        total = sum(losses.value(part) for part in [*losses.parts, losses.rest])
        size = sum(float(np.vdot(abs(factor), abs(data[term]))) for term, factor in losses.factors.items())
        if math.isfinite(size) and abs(total - whole) > 1e-3 * size:
            _refuse(f"The steps' losses add up to {total:.6g}, and the loss is {whole:.6g}")


def _is_close(found: Array, expected: Array, size: float) -> bool:
    """Within rounding of terms of this size. Where a number is not finite, there is nothing to compare."""
    gap, limits = norm(found - expected), np.finfo(expected.dtype)
    tolerance = math.sqrt(limits.eps) * 10
    return not math.isfinite(gap) or gap <= tolerance * max(size, norm(expected)) + 1e4 * float(limits.tiny)


def _refuse(what: str) -> NoReturn:
    raise ValueError(f"{what}, so the trace gives no answer. If a @tr.op is involved, check it with testing.gradcheck.")
