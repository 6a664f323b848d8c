"""Placing cells in time and depth.

A loop that reads the first step of another as its own first input lies above it. One that reads anything later, or
takes over its state, comes after it. Loops with the same weights are chunks of one band, and follow each other.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..tensors import Value
from .cells import Cell, Layer, Loop
from .links import Link


def place(loops: list[Loop], weights: Mapping[Loop, list[Value]], edges: Mapping[Cell, Sequence[Link]]) -> list[Layer]:
    """Give each cell its column, and return the bands with their layers and rows."""
    strips: dict[object, Layer] = {}
    layer_of: dict[Cell, Layer] = {}
    below: dict[Layer, set[Layer]] = {}
    for loop in loops:
        cells = sorted(loop.cells, key=lambda cell: cell.t)
        layer = max(loop.layer, _layer_above_its_own_weights(cells, weights[loop], edges, layer_of))
        key = frozenset(weights[loop]), layer, loop.reverse
        strip = strips.setdefault(key, Layer(weights[loop], layer, loop.reverse))
        states = [edge.source for edge in edges[loop.cells[0]] if edge.as_state and edge.source in layer_of]
        inputs = [edge.source for edge in edges[cells[0]] if not edge.as_state and edge.source in layer_of]
        if not strip.cells:
            below[strip] = _strips_just_below(cells, inputs, states, edges, layer_of)

        first_t = cells[0].t if loop.numbered_by_user else 0
        earliest = [strip.columns.stop if strip.cells else first_t]
        earliest += [layer_of[source].columns.stop if not strip.cells else source.column + 1 for source in states]
        for source in inputs:
            if layer_of[source] in below[strip]:
                earliest.append(source.column)
            elif layer_of[source].depth >= loop.layer:
                earliest.append(source.column + 1)
        start = max(earliest)
        columns = [start + cell.t - cells[0].t for cell in cells]
        if not strip.cells:
            below[strip] = {other for other in below[strip] if other.columns.start == start}
        paces = [] if loop.numbered_by_user else _steps_that_set_the_pace(cells, edges, layer_of)
        if paces and not (strip.cells and paces[0].column < strip.columns.stop):
            columns, below[strip] = [source.column for source in paces], {layer_of[paces[0]]}
        if not strip.cells:
            strip.depth = max([layer, *(other.depth + 1 for other in below[strip])])
        for cell, column in zip(cells, columns):
            cell.column, layer_of[cell] = column, strip
        strip.cells += cells

    origin = min(cell.column for cell in layer_of)
    for cell in layer_of:
        cell.column -= origin
    _assign_rows(list(strips.values()))
    return list(strips.values())


def _strips_just_below(
    cells: list[Cell], inputs: list[Cell], states: list[Cell], edges: Mapping[Cell, Sequence[Link]],
    layer_of: Mapping[Cell, Layer],
) -> set[Layer]:  # fmt: skip
    """Those whose first cell, and no other, is an input of the first cell here, and of no later one."""
    read_later = {edge.source for cell in cells[1:2] for edge in edges[cell]}
    strips = {layer_of[source] for source in inputs} - {layer_of[source] for source in states}
    return {
        strip
        for strip in strips
        if {source for source in inputs if layer_of[source] is strip} == {strip.cells[0]}
        if len(strip.cells) > 1 or strip.cells[0] not in read_later
    }


def _steps_that_set_the_pace(
    cells: list[Cell], edges: Mapping[Cell, Sequence[Link]], layer_of: Mapping[Cell, Layer]
) -> list[Cell]:
    """For a slower layer, which reads every second step, say: the last cell that each of its own cells reads."""
    last_read = []
    for cell in cells:
        read = [edge.source for edge in edges[cell] if not edge.as_state and edge.source in layer_of]
        if not read:
            return []
        last_read.append(max(read, key=lambda source: source.column))
    strides = [later.column - earlier.column for earlier, later in pairwise(last_read)]
    return last_read if strides and min(strides) >= 1 and max(strides) > 1 else []


def _layer_above_its_own_weights(
    cells: list[Cell], weights: list[Value], edges: Mapping[Cell, Sequence[Link]], layer_of: Mapping[Cell, Layer]
) -> int:
    """One cell may be stacked on itself. Then each step reads the same step of the pass before."""
    if cells[0].x is None and any(edge.as_state for edge in edges[cells[0]]):
        return 0  # the next chunk of a cell that also reads h[t−2] looks much the same
    read = [{edge.source for edge in edges[cell] if not edge.as_state} for cell in cells[:2]]
    for source in read[0] if len(cells) > 1 else ():
        strip = layer_of.get(source)
        if strip and strip.weights == weights and strip.cells[0] is source and read[1] & set(strip.cells[1:2]):
            return strip.depth + 1
    return 0


def _assign_rows(strips: list[Layer]) -> None:
    """Bands of one layer and direction share a row where they do not overlap, as an encoder and decoder do."""
    rows: list[list[Layer]] = []
    for strip in sorted(strips, key=lambda strip: (strip.depth, strip.reverse)):
        free = [number for number, row in enumerate(rows) if all(_fit_together(strip, other) for other in row)]
        strip.row = free[0] if free else len(rows)
        if not free:
            rows.append([])
        rows[strip.row].append(strip)


def _fit_together(a: Layer, b: Layer) -> bool:
    apart = a.columns.start >= b.columns.stop or b.columns.start >= a.columns.stop
    return apart and (a.depth, a.reverse) == (b.depth, b.reverse)
