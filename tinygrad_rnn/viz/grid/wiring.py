"""From the run's links to wires between boxes. Links into or out of one gap become one wire."""

from collections import defaultdict
from dataclasses import dataclass

from ...norms import joint_norm, norm
from ...tensors import Array
from ...tracing.run import Cell
from ..scene import Box
from .layout import Layout


@dataclass(eq=False)
class Wire:
    """What goes between two boxes. `norm` is None where no gradient is known or can go."""

    source: Box
    target: Box
    norm: float | None
    cut: bool = False
    note: str = ""
    y: float = 0  # of a lane or a rail
    zone: tuple[float, float] | None = None  # the heights between which a riser may slant; with none, it detours
    covered: tuple[bool, bool] = (False, False)  # whether another box lies above its source, and above its target


class Wiring:
    """`lanes` run along a row, `risers` enter a box from below, and `rails` run above the cells to a far step."""

    def __init__(self, layout: Layout, labelled: set[int]) -> None:
        """A step in `labelled` gets an input even if it was no tensor, as k in U[:, k] is not."""
        self.layout, self.run = layout, layout.run
        self.lanes: list[Wire] = []
        self.risers: list[Wire] = []
        self.rails: list[Wire] = []
        self.starts: dict[Box, str] = {}
        self.input_columns: set[int] = set()

        bundles: dict[object, list[int]] = defaultdict(list)
        for number, link in layout.links.items():
            way = "lane" if layout.is_lane(link) else link.kind
            bundles[layout.box(link.source), layout.box(link.target), link.state_name, way, link.passage].append(number)
        for numbers in bundles.values():
            self._add_links(numbers)
        fed = {link.target for link in layout.links.values() if link.kind in ("input", "fed back")}
        for cell in self.run.cells.values():
            if cell.column in layout.shown:
                self._add_starts(cell)
                if cell.inputs or (cell.column in labelled and cell.id not in fed):
                    self._add_input(cell)

    def _norm(self, numbers: list[int]) -> float | None:
        """What reaches one state adds up; several states' gradients count side by side."""
        grads = self.run.gradients.links if self.run.gradients else {}
        by_source: dict[str, Array] = {}
        for number in filter(grads.__contains__, numbers):
            source = self.run.links[number].source
            by_source[source] = by_source.get(source, 0) + grads[number]
        return joint_norm(by_source.values()) if by_source else None

    def _add_links(self, numbers: list[int]) -> None:
        layout, link = self.layout, self.run.links[numbers[0]]
        source, band = self.run.cells[link.source], layout.band_of(link.source)
        wire = Wire(layout.box(link.source), layout.box(link.target), self._norm(numbers), link.passage == "cut")
        if layout.is_lane(link):
            wire.note = link.state_name if len(layout.lanes[band.row]) > 1 else ""
            wire.y = layout.lane_y(band.row, link.state_name)
            self.lanes.append(wire)
            return
        if layout.is_far(link):
            wire.note, wire.y = "attention" if link.kind == "attention" else "context", layout.rails[wire.target.name]
            target_is_covered = link.target in self.run.cells and layout.is_covered(self.run.cells[link.target])
            wire.covered = layout.is_covered(source), target_is_covered
            self.rails.append(wire)
            return
        if layout.rises(link):
            ceiling = layout.layer_edges(band.depth + 1)[0] if link.target in self.run.cells else wire.target.bottom
            wire.zone = layout.layer_edges(band.depth)[1] + 14, ceiling - 44
        if link.kind in ("fed back", "query"):
            wire.note = link.kind
        elif link.state_name != next(iter(source.states)):
            wire.note = link.state_name
        # With no gradient to add up at the cell, what is fed back is best seen leaving the step's output.
        output = f"output_{source.column}"
        if link.kind == "fed back" and link.through_output_layer and wire.norm is None and output in self.run.outputs:
            wire.source = layout.box(output)
        self.risers.append(wire)

    def _add_starts(self, cell: Cell) -> None:
        layout, band, box = self.layout, self.layout.band_of(cell), self.layout.cell_box(cell)
        grads, sizes = self.run.gradients.starts[cell.id] if self.run.gradients else {}, layout.sizes
        x = box.right + sizes.to_the_start if band.reverse else box.left - sizes.to_the_start
        for i, name in enumerate(cell.starts):
            y = layout.lane_y(band.row, name)
            start = Box(f"start_{band.row}_{cell.column}_{i}", x, y, sizes.start_size, sizes.start_size)
            self.starts[start] = name
            self.lanes.append(Wire(start, box, norm(grads[name]) if name in grads else None, y=y))

    def _add_input(self, cell: Cell) -> None:
        layout, layer = self.layout, self.layout.band_of(cell).depth
        self.input_columns.add(cell.column)
        grads = self.run.gradients.inputs[cell.id] if self.run.gradients else ()
        wire = Wire(layout.input_box(cell.column), layout.cell_box(cell), joint_norm(grads) if grads else None)
        if layer == layout.layers[0]:
            wire.zone = wire.source.top + 14, layout.layer_edges(layer)[0] - 42
        self.risers.append(wire)
