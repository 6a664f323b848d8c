"""Where each box of the grid goes."""

from typing import NamedTuple

from ...tracing.run import Cell, Output
from ..scene import Box
from .slots import Slots


class Sizes(NamedTuple):
    """The defaults are those of a figure."""

    cell_width: float = 96
    cell_height: float = 66
    height_for_a_state: float = 46  # a cell is at least this high for each part of its state
    column_width: float = 96  # that of an output
    gap: float = 74  # between two columns
    stagger: float = 52  # two directions sit this far to either side of their step, so that wires pass between
    room_for_a_cut: float = 56
    room_for_a_start: float = 112
    to_the_start: float = 84  # from a first cell to the centre of its initial state
    start_width: float = 40
    edge: float = 24
    input_height: float = 36
    output_height: float = 44
    between_layers: float = 72
    between_directions: float = 58
    between_pairs: float = 112  # between two layers, if any has two directions
    rail_pitch: float = 38  # far links run on rails above the cells, one for each target

    apart: float = 7  # from the middle of a wire to its value's arrow, and to its gradient's
    port_pitch: float = 46  # between two wires on one edge of a box
    corner: float = 31  # from the middle of an edge to where a detour meets it
    stub: float = 18  # a wire leaves and enters a box upright, for this far
    room_for_a_number: float = 44  # beneath a box, before a wire may slant
    to_the_gutter: float = 30  # from a box to the line of a detour


class Layout:
    """The inputs' centres lie at y = 0, and the first column's at x = 0, until it is moved."""

    def __init__(self, slots: Slots, sizes: Sizes) -> None:
        self.slots, self.run, self.sizes = slots, slots.run, sizes
        self._place_columns()
        self._place_rows()

    def _place_columns(self) -> None:
        slots, sizes = self.slots, self.sizes
        self.x = [0.0]
        for slot in range(1, len(slots.slots)):
            room = sizes.room_for_a_start + 18 if slot in slots.start_before else sizes.gap
            room += sizes.room_for_a_cut if slot in slots.cut_before else 0
            self.x.append(self.x[-1] + sizes.column_width + room)
        on_the_right = sizes.to_the_gutter + sizes.stub if slots.has_detours else sizes.edge
        on_the_right = sizes.room_for_a_start if len(slots.slots) in slots.start_before else on_the_right
        self.left = -sizes.column_width / 2 - (sizes.room_for_a_start if 0 in slots.start_before else sizes.edge)
        self.right = self.x[-1] + sizes.column_width / 2 + on_the_right

    def _place_rows(self) -> None:
        slots, sizes = self.slots, self.sizes
        self.heights = [
            max(sizes.cell_height, sizes.height_for_a_state * len(own)) for own in slots.state_names.values()
        ]
        self.input_y, self.y, top = 0.0, list[float](), sizes.input_height / 2
        for row, height in enumerate(self.heights):
            if row > 0 and slots.depths[row] == slots.depths[row - 1]:
                top += sizes.between_directions
            else:
                top += sizes.between_pairs if slots.staggered and row > 0 else sizes.between_layers
            self.y.append(top + height / 2)
            top += height
        self.output_y = top
        targets = {self.box(link.target) for link in slots.links.values() if slots.is_far(link)}
        in_order = sorted(targets, key=lambda box: (box.x, box.name))
        self._rails = {box.name: sizes.stub + sizes.rail_pitch * rank for rank, box in enumerate(in_order, 1)}
        self.output_y = top + sizes.rail_pitch * len(targets) + sizes.between_layers + sizes.output_height / 2

    def move(self, right: float, up: float) -> None:
        self.x, self.left, self.right = [x + right for x in self.x], self.left + right, self.right + right
        self.y, self.input_y, self.output_y = [y + up for y in self.y], self.input_y + up, self.output_y + up

    def column_x(self, column: int) -> float:
        return self.x[self.slots.slot_of[column]]

    def state_y(self, row: int, name: str) -> float:
        names = self.slots.state_names[row]
        return self.y[row] + (
            self.state_height(row) * (names.index(name) - (len(names) - 1) / 2) if name in names else 0
        )

    def state_height(self, row: int) -> float:
        return self.heights[row] / max(len(self.slots.state_names[row]), 1)

    def rail_y(self, target: Box) -> float:
        return self.y[-1] + self.heights[-1] / 2 + self._rails[target.name]

    def edges(self, depth: int) -> tuple[float, float]:
        """The bottom and top of all the rows at one depth."""
        rows = [row for row, own in enumerate(self.slots.depths) if own == depth]
        return self.y[rows[0]] - self.heights[rows[0]] / 2, self.y[rows[-1]] + self.heights[rows[-1]] / 2

    def box(self, name: str) -> Box:
        run = self.run
        return self.cell_box(run.cells[name]) if name in run.cells else self.output_box(run.outputs[name])

    def cell_box(self, cell: Cell) -> Box:
        slots, x = self.slots, self.column_x(cell.column)
        layer, slot = slots.layer_of(cell), slots.slots[slots.slot_of[cell.column]]
        if slots.depths.count(layer.depth) > 1:
            x += self.sizes.stagger * (1 if (layer.row - slots.depths.index(layer.depth)) % 2 else -1)
        name = cell.id if cell.column in slots.shown else f"gap_{layer.row}_{slot.start}"
        return Box(name, x, self.y[layer.row], self.sizes.cell_width, self.heights[layer.row])

    def start_box(self, cell: Cell, name: str) -> Box:
        layer, box, sizes = self.slots.layer_of(cell), self.cell_box(cell), self.sizes
        x = box.right + sizes.to_the_start if layer.reverse else box.left - sizes.to_the_start
        label = f"start_{layer.row}_{cell.column}_{list(cell.starts).index(name)}"
        height = min(sizes.start_width, self.state_height(layer.row) - 2)
        return Box(label, x, self.state_y(layer.row, name), sizes.start_width, height)

    def input_box(self, column: int) -> Box:
        sizes = self.sizes
        return Box(f"input_{column}", self.column_x(column), self.input_y, sizes.column_width - 8, sizes.input_height)

    def output_box(self, output: Output) -> Box:
        slots = self.slots
        is_folded = output.column not in slots.shown and len(self.run.outputs) > 1
        left = self.column_x(output.column if is_folded else slots.spans[output.id].start)
        right, name = self.column_x(output.column), f"output_{slots.slots[slots.slot_of[output.column]].start}"
        width = right - left + self.sizes.column_width
        return Box(name, (left + right) / 2, self.output_y, width, self.sizes.output_height)
