"""From the grid's links to wires between boxes. Links into or out of one gap become one wire."""

import math
from collections import defaultdict

from ..norms import norm
from ..tracing.cells import Cell
from ..tracing.flow import Flow
from ..tracing.grid import Link
from ..tracing.reach import Via
from ..tracing.tape import MATRIX_PRODUCTS
from .arrows import Riser, Wire
from .dot import Box
from .layout import Layout


class Wiring:
    """`lanes` run along a row, each at its height; `risers` enter a box from below."""

    def __init__(self, layout: Layout, flow: Flow | None, labelled: set[int]) -> None:
        """A step in `labelled` gets an input even if it was no tensor, as k in U[:, k] is not."""
        self.layout, self.grid, self.flow = layout, layout.grid, flow
        self.lanes: list[tuple[Wire, float]] = []
        self.risers: list[Riser] = []
        self.starts: dict[Box, str] = {}
        self.input_columns: set[int] = set()
        self.output_boxes = {output: layout.output_box(output) for output in self.grid.outputs}
        self._output_at = {output.column: output for output in self.grid.outputs}

        bundles: dict[tuple[Box, Box, str, bool], list[Link]] = defaultdict(list)
        for link in self.grid.links:
            target = layout.cell_box(link.target) if isinstance(link.target, Cell) else self.output_boxes[link.target]
            if link.source.column in layout.shown or link.target.column in layout.shown:
                bundles[layout.cell_box(link.source), target, link.lane, link.as_state].append(link)
        for (source, target, _, _), links in bundles.items():
            self._add_link(source, target, links)
        fed = {link.target for link in self.grid.links if not link.as_state}
        for cell in self.grid.cells:
            if cell.column in layout.shown:
                self._add_what_no_cell_made(cell, has_input=cell.column in labelled and cell not in fed)

    def _add_link(self, source: Box, target: Box, links: list[Link]) -> None:
        layout, link = self.layout, links[0]
        norms = [self.flow.link_norms[link] for link in links if link in self.flow.link_norms] if self.flow else []
        size, cut = math.hypot(*norms) if norms else None, Via.DETACH in link.via and Via.CHOICE not in link.via
        row = layout.row_of(link.source)
        if layout.is_lane(link):
            name = link.lane if len(layout.lanes[row]) > 1 else ""
            self.lanes.append((Wire(source, target, size, cut, name), layout.lane_y(row, link.lane)))
            return
        riser = Riser(source, target, size, cut)
        if layout.rises_straight(link):
            above = isinstance(link.target, Cell)
            ceiling = layout.layer_edges(layout.layers[row] + 1)[0] if above else target.bottom
            riser.zone = layout.layer_edges(layout.layers[row])[1] + 14, ceiling - 44
        if self._is_fed_back(link):
            riser.source, riser.note = self.output_boxes[self._output_at[link.source.column]], "fed back"
        self.risers.append(riser)

    def _is_fed_back(self, link: Link) -> bool:
        """Whether a later cell's input comes through the same readout as this step's output."""
        output = self._output_at.get(link.source.column)
        if not (output and isinstance(link.target, Cell) and link.target.column > link.source.column):
            return False
        shared = self.grid.glue_behind(link.ports) & self.grid.glue_behind(output.parts)
        return any(call.op in MATRIX_PRODUCTS for call in shared)

    def _add_what_no_cell_made(self, cell: Cell, has_input: bool) -> None:
        layout, band, box = self.layout, self.grid.band_of[cell], self.layout.cell_box(cell)
        reach, inputs = self.grid.reach, self.grid.inputs(cell)
        for i, (name, value) in enumerate(self.grid.initial_state(cell).items()):
            x, y = box.right + 84 if band.reverse else box.left - 84, layout.lane_y(band.row, name)
            start = Box(f"start_{band.row}_{cell.column}_{i}", x, y, 40, 40)
            self.starts[start] = name
            size = norm(self.flow.sent[cell][value]) if self.flow and value not in inputs else None
            self.lanes.append((Wire(start, box, size), y))
        if inputs or has_input:
            self.input_columns.add(cell.column)
            own = [x for x in inputs if x.requires_grad and not any(map(reach.cell_of, reach.ends(x)))]
            norms = [norm(self.flow.sent[cell][x]) for x in own] if self.flow else []
            source, lowest = layout.input_box(cell.column), band.layer == layout.layers[0]
            zone = (source.top + 14, layout.layer_edges(band.layer)[0] - 42) if lowest else None
            self.risers.append(Riser(source, box, math.hypot(*norms) if norms else None, zone=zone))
