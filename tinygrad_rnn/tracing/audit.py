"""A trace checks its own sums before it reports them. Each function returns the doubts that it found."""

import math
from collections.abc import Iterable

import numpy as np

from ..norms import norm
from ..tensors import Array, Value
from .cells import Cell
from .flow import Flow, Target
from .grid import Grid
from .lineage import most_repeats
from .replay import Totals, passes_gradient

UNSURE = "so the trace cannot be trusted here. If a @tr.op is involved, check it with testing.gradcheck."


def audit_structure(grid: Grid) -> list[str]:
    return [*grid.structure.doubts, *_unmarked_loop(grid), *_mirrored_time(grid), *_parts_add_up(grid)]


@np.errstate(all="ignore")
def audit_flow(flow: Flow) -> list[str]:
    """Every gradient that reaches a cell has an link, and the links into a value add up to its gradient.

    Each target's gradient gets a random weight, so that one that came by the wrong link shows too.
    """
    structure, random = flow.structure, np.random.default_rng(0)
    parts = [part for part in flow.grid.losses.parts if part in flow.parts]
    targets: list[Target] = [*structure.cells, *parts]
    scale = dict(zip(targets, random.uniform(1, 2, len(targets)).tolist()))
    seeds = flow.grid.losses.seeds_of(parts, scale.__getitem__)
    for cell, sent in list(flow.sent.items()):
        for port in cell.inputs:
            if port in sent and port not in structure.producing_cell and structure.lineage.comes_from_cells(port):
                seeds[port] = seeds.get(port, 0) + scale[cell] * sent[port]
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
            return [
                f"The arrows into step {structure.producing_cell[value].column} do not add up to its gradient, {UNSURE}"
            ]
    return []


@np.errstate(all="ignore")
def audit_shares(flow: Flow, weight: Value, shares: Iterable[Array]) -> list[str]:
    """Σ dW_t + rest = dW."""
    shares = list(shares)
    if _is_close(sum(shares, np.zeros(weight.shape)), flow.totals[weight], sum(map(norm, shares))):
        return []
    return [f"The steps' shares do not add up to the gradient of {weight.name or 'this weight'}, {UNSURE}"]


def _is_close(found: Array, expected: Array, size: float) -> bool:
    """Within rounding of terms of this size. Where a number is not finite, there is nothing to compare."""
    gap, limits = norm(found - expected), np.finfo(expected.dtype)
    tolerance = math.sqrt(limits.eps) * 10
    return not math.isfinite(gap) or gap <= tolerance * max(size, norm(expected)) + 1e4 * float(limits.tiny)


@np.errstate(all="ignore")
def _parts_add_up(grid: Grid) -> list[str]:
    """Σ L_t + rest = L."""
    losses, data = grid.losses, grid.structure.tape.data
    if not losses.seeds or not all(value in data for value in losses.seeds):
        return []
    whole = sum(float(np.vdot(seed, data[value])) for value, seed in losses.seeds.items())
    parts = [losses.value(part) for part in [*losses.parts, losses.rest]]
    size = sum(float(np.vdot(abs(factor), abs(data[term]))) for term, factor in losses.factors.items())
    if not math.isfinite(size) or not abs(sum(parts) - whole) > 1e-3 * size:
        return []
    return [f"The steps' losses add up to {sum(parts):.6g}, and the loss is {whole:.6g}, {UNSURE}"]


def _unmarked_loop(grid: Grid) -> list[str]:
    repeats, matrix = most_repeats(grid.structure.tape, filter(passes_gradient, grid.structure.lineage.outside))
    if repeats < 2 or matrix is None:
        return []
    return [
        f"A loop over {matrix.name or f'a matrix of shape {matrix.shape}'} ran outside every step, so it is not drawn "
        "and its steps are not counted. Mark each with `with tr.step(t):`."
    ]


def _mirrored_time(grid: Grid) -> list[str]:
    """A layer that was given a flipped sequence, and whose outputs were flipped back, is drawn the wrong way round."""
    structure = grid.structure
    forward = [(strip.depth, strip.columns) for strip in structure.layers if not strip.reverse]
    if len(set(forward)) == len(forward):
        return []
    pairs = set()
    for value in [*grid.losses.factors, *(port for cell in structure.cells for port in cell.inputs)]:
        for label in np.unique(structure.dependence.of(value)).tolist():
            cells = {structure.producing_cell[source] for source in structure.dependence.labels.sources([label])}
            if len({structure.layer_of[cell] for cell in cells}) == len(cells) == 2:
                pairs.add(tuple(cell.column for cell in sorted(cells, key=lambda cell: structure.layer_of[cell].row)))
    if len(pairs) < 2 or len({sum(pair) for pair in pairs}) > 1:
        return []
    return [
        "Two layers are joined so that the first step of one meets the last of the other, and both are drawn from "
        "left to right. If one runs backward in time, use bidirectional=True, unroll(reverse=True) or tr.step(t)."
    ]
