"""From the run's links to wires between boxes. Links into or out of one gap become one wire."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal

from ...tracing.run import Cell, Link, Run
from ..scene import Box, Point
from .boxes import Layout

Path = tuple[Point, ...]


@dataclass(eq=False)
class Wire:
    """It runs along a row, rises to the box above, makes a detour through a gutter, or takes a rail to a far step."""

    way: Literal["along", "rising", "detour", "far"]
    source: Box
    target: Box
    links: list[int] = field(default_factory=list)  # their numbers in the run
    cell: Cell | None = None  # with no link, the cell whose input it carries, or whose initial state
    start: str | None = None  # that state's name
    slant: tuple[float, float] = (0, 0)  # the heights between which it may slant, as it rises
    middle: Path = ()
    forward: Path = ()  # on one side of the middle
    back: Path = ()  # on the other


class Wiring:
    def __init__(self, layout: Layout, run: Run, labelled: Container[int]) -> None:
        """`run` is the layout's, or the same with other cuts.

        A step in `labelled` gets an input even if it was no tensor, as k in U[:, k] is not.
        """
        self.layout, self.slots, self.sizes, self.run = layout, layout.slots, layout.sizes, run
        self.wires: list[Wire] = []
        links = {number: run.links[number] for number in self.slots.links}
        bundles: dict[object, list[int]] = defaultdict(list)
        for number, link in links.items():
            way = "along" if self.slots.runs_along_a_row(link) else link.kind
            bundles[layout.box(link.source), layout.box(link.target), link.state_name, way, link.passage].append(number)
        for numbers in bundles.values():
            self._add_links(links[numbers[0]], numbers)
        fed = {link.target for link in links.values() if link.kind in ("input", "fed back")}
        for cell in (cell for cell in run.cells.values() if cell.column in self.slots.shown):
            for name in cell.starts:
                start = layout.start_box(cell, name)
                self._add_along(Wire("along", start, layout.cell_box(cell), cell=cell, start=name), cell, name)
            if cell.inputs or (cell.column in labelled and cell.id not in fed):
                self._add_input(cell)

        upward = self.going("rising", "detour")
        leaves, enters = self._ports(upward, leaving=True), self._ports(upward, leaving=False)
        for wire in upward:
            self._route_upward(wire, leaves[wire], enters[wire])
        busy = {wire.source for wire in upward}
        for wire in self.going("far"):
            self._route_far(wire, links[wire.links[0]], wire.source in busy)

    def going(self, *ways: str) -> list[Wire]:
        return [wire for wire in self.wires if wire.way in ways]

    def _add_links(self, link: Link, numbers: list[int]) -> None:
        layout, slots, cell = self.layout, self.slots, self.run.cells[link.source]
        source, target, depth = layout.box(link.source), layout.box(link.target), slots.layer_of(cell).depth
        if slots.runs_along_a_row(link):
            self._add_along(Wire("along", source, target, numbers), cell, link.state_name)
        elif slots.is_far(link):
            self.wires.append(Wire("far", source, target, numbers))
        elif slots.rises(link):
            ceiling = layout.edges(depth + 1)[0] if link.target in self.run.cells else target.bottom
            self.wires.append(
                Wire("rising", source, target, numbers, slant=self._slant(layout.edges(depth)[1], ceiling))
            )
        else:
            # With no gradient to add up at the cell, what is fed back is best seen leaving the step's output.
            output = f"output_{cell.column}"
            has_a_gradient = self.run.gradients and not self.run.gradients.links.keys().isdisjoint(numbers)
            has_room = self.sizes.gap > 1.5 * self.sizes.to_the_gutter
            if link.kind == "fed back" and link.through_output_layer and has_room and not has_a_gradient:
                source = layout.box(output) if output in self.run.outputs else source
            self.wires.append(Wire("detour", source, target, numbers))

    def _add_along(self, wire: Wire, cell: Cell, name: str) -> None:
        source, target, row = wire.source, wire.target, self.slots.layer_of(cell).row
        y, apart = self.layout.state_y(row, name), min(self.sizes.apart, self.layout.state_height(row) / 4)
        start, end = (source.right, target.left) if source.x < target.x else (source.left, target.right)
        wire.middle, wire.forward = ((start, y), (end, y)), ((start, y + apart), (end, y + apart))
        wire.back = (end, y - apart), (start, y - apart)
        self.wires.append(wire)

    def _add_input(self, cell: Cell) -> None:
        layout, depth = self.layout, self.slots.layer_of(cell).depth
        way: Literal["rising", "detour"] = "rising" if depth == self.slots.depths[0] else "detour"
        source = layout.input_box(cell.column)
        slant = self._slant(source.top, layout.edges(depth)[0])
        self.wires.append(Wire(way, source, layout.cell_box(cell), cell=cell, slant=slant))

    def _slant(self, floor: float, ceiling: float) -> tuple[float, float]:
        return floor + self.sizes.stub * 3 / 4, ceiling - self.sizes.room_for_a_number

    def _ports(self, wires: list[Wire], leaving: bool) -> dict[Wire, float]:
        """Spread the rising wires along each box's edge, in the order of their other ends. Detours keep to a corner."""
        rising: dict[Box, list[Wire]] = defaultdict(list)
        for wire in sorted(wires, key=lambda wire: (wire.target if leaving else wire.source).x):
            if wire.way == "rising":
                rising[wire.source if leaving else wire.target].append(wire)
        ports = {}
        for box, own in rising.items():
            pitch = min(self.sizes.port_pitch, box.width / len(own))
            ports.update({wire: box.x + pitch * (i - (len(own) - 1) / 2) for i, wire in enumerate(own)})
        for wire in wires:
            box = wire.source if leaving else wire.target
            side = -1 if not leaving and wire.source.x < wire.target.x else 1
            ports.setdefault(wire, box.x + side * self.sizes.corner if box in rising else box.x)
        return ports

    def _route_upward(self, wire: Wire, x0: float, x1: float) -> None:
        source, target, sizes = wire.source, wire.target, self.sizes
        is_beneath = target.y == self.layout.output_y and target.left < x0 < target.right
        side = 1 if target.x >= source.x or is_beneath else -1
        gutter = source.x + side * (source.width / 2 + sizes.to_the_gutter)
        if wire.way == "rising" and wire.cell:  # an input goes straight up to its cell
            x0 = x1
        elif wire.way == "rising" and is_beneath:  # and a cell straight up to its output
            x1 = x0
        elif is_beneath and gutter < target.right:
            x1 = gutter

        def path(shift: float) -> Path:
            """To the right of the middle by `shift`."""
            start, end = (x0 + shift, source.top), (x1 + shift, target.bottom)
            if wire.way == "rising":
                return (start, end) if x0 == x1 else (start, (start[0], wire.slant[0]), (end[0], wire.slant[1]), end)
            above, below = source.top + sizes.stub - side * shift / 2, target.bottom - sizes.stub - side * shift / 2
            x = gutter + (shift if above < below else -shift) / 2
            into = [(x, target.bottom)] if x1 == gutter else [(x, below), (end[0], below), end]
            return start, (start[0], above), (x, above), *into

        wire.middle, wire.forward, wire.back = path(0), path(-sizes.apart), path(sizes.apart)[::-1]

    def _route_far(self, wire: Wire, link: Link, is_busy: bool) -> None:
        """Up to the target's rail, across, and into the target. It goes round a box above, and aside of other wires."""
        source, target, cells, y = wire.source, wire.target, self.run.cells, self.layout.rail_y(wire.target)
        aside = self.sizes.to_the_gutter / 2
        if self.slots.is_covered(cells[link.source]):
            x = source.right + 0.8 * aside
            up = [(source.right, source.top - 6), (x, source.top - 6), (x, y)]
        else:
            x = source.right - 10 if is_busy else source.x - 20
            up = [(x, source.top), (x, y)]
        if link.target in cells and self.slots.is_covered(cells[link.target]):
            down = [(target.left - aside, y), (target.left - aside, target.top - 6), (target.left, target.top - 6)]
        else:
            down = [(target.left + 14, y), (target.left + 14, target.top if target.y < y else target.bottom)]
        wire.middle = wire.forward = (*up, *down)
        wire.back = wire.middle[::-1]
