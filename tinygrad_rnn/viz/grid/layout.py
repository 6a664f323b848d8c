"""Where each box of the grid goes."""

from typing import NamedTuple

from ...tracing.run import Cell, Output, Run
from ..scene import Box
from ..slots import Slots

LANE_PITCH, RAIL_PITCH = 46, 38


class Sizes(NamedTuple):
    cell_width: float = 96
    cell_height: float = 66
    gap: float = 74  # between two cells of a row
    room_for_a_cut: float = 56
    to_the_stop: float = 62  # from a cell to the bar that stops its gradient
    to_the_start: float = 84  # from a first cell to the centre of its initial state
    start_size: float = 40
    between_layers: float = 72
    edge: float = 24


COMPACT = Sizes(
    cell_width=74,
    cell_height=60,
    gap=42,
    room_for_a_cut=30,
    to_the_stop=55,
    to_the_start=52,
    start_size=26,
    between_layers=56,
    edge=2,
)


class Layout(Slots):
    def __init__(self, run: Run, shown: set[int], sizes: Sizes, label_width: float) -> None:
        super().__init__(run, shown)
        self.sizes = sizes
        self.stagger = sizes.cell_width / 2 + 4  # two directions sit either side of their step, so arrows pass between
        self.box_width = max(sizes.cell_width + 2 * self.stagger if self.staggered else sizes.cell_width, label_width)
        overhang = 0 if self.staggered else (self.box_width - sizes.cell_width) / 2
        self.to_the_stop = max(sizes.to_the_stop, overhang + 24)
        self._place_columns()
        self._place_rows()

    def _place_columns(self) -> None:
        sizes = self.sizes
        starts = {
            self.slot_of[cell.column] + 1 if self.band_of(cell).reverse else self.slot_of[cell.column]
            for cell in self.run.cells.values()
            if cell.column in self.shown and cell.starts
        }
        detours = not all(self.is_lane(link) or self.rises(link) or self.is_far(link) for link in self.links.values())
        gap = 50 if self.staggered else max(sizes.gap, 100) if detours else sizes.gap
        room_for_a_start = sizes.to_the_start + sizes.start_size / 2 + sizes.edge / 3
        self.x = [0.0]
        for slot in range(1, len(self.slots)):
            room = room_for_a_start + 18 if slot in starts else gap
            room += sizes.room_for_a_cut if slot in self.cut_before else 0
            self.x.append(self.x[-1] + self.box_width + room)
        on_the_right = room_for_a_start if len(self.slots) in starts else 48 if detours else sizes.edge
        self.left = self.x[0] - self.box_width / 2 - (room_for_a_start if 0 in starts else sizes.edge)
        self.right = self.x[-1] + self.box_width / 2 + on_the_right

    def _place_rows(self) -> None:
        sizes = self.sizes
        self.y: list[float] = []
        self.heights = [max(sizes.cell_height, LANE_PITCH * len(self.lanes[row])) for row in self.rows]
        top = 18.0
        for row, height in enumerate(self.heights):
            if row > 0 and self.layers[row] == self.layers[row - 1]:
                top += 58
            else:
                top += 112 if self.staggered and row > 0 else sizes.between_layers
            self.y.append(top + height / 2)
            top += height
        # Each target of far links gets a rail of its own, above the cells.
        targets = [link.target for link in self.links.values() if self.is_far(link)]
        self.output_y = top
        slots = sorted({(self.box(target).x, self.box(target).name) for target in targets})
        self.rails = {name: top + 18 + RAIL_PITCH * rank for rank, (_, name) in enumerate(slots, 1)}
        self.output_y = top + RAIL_PITCH * len(slots) + sizes.between_layers + 22

    def lane_y(self, row: int, lane: str) -> float:
        lanes = self.lanes[row]
        return self.y[row] + (LANE_PITCH * (lanes.index(lane) - (len(lanes) - 1) / 2) if lane in lanes else 0)

    def layer_edges(self, layer: int) -> tuple[float, float]:
        """The bottom and top of all of a layer's rows."""
        rows = [row for row, own in enumerate(self.layers) if own == layer]
        return self.y[rows[0]] - self.heights[rows[0]] / 2, self.y[rows[-1]] + self.heights[rows[-1]] / 2

    def box(self, name: str) -> Box:
        return (
            self.cell_box(self.run.cells[name]) if name in self.run.cells else self.output_box(self.run.outputs[name])
        )

    def cell_box(self, cell: Cell) -> Box:
        row, slot = self.band_of(cell).row, self.slot_of[cell.column]
        x = self.x[slot]
        if self.layers.count(self.layers[row]) > 1:
            rank_in_layer = row - self.layers.index(self.layers[row])
            x += self.stagger if rank_in_layer % 2 else -self.stagger
        name = cell.id if cell.column in self.shown else f"gap_{row}_{self.slots[slot].start}"
        return Box(name, x, self.y[row], self.sizes.cell_width, self.heights[row])

    def input_box(self, column: int) -> Box:
        return Box(f"input_{column}", self.x[self.slot_of[column]], 0, self.box_width - 8, 36)

    def output_box(self, output: Output) -> Box:
        first, last = self.slot_of[self.spans[output.id].start], self.slot_of[output.column]
        if output.column not in self.shown and len(self.run.outputs) > 1:
            first = last
        x, width = (self.x[first] + self.x[last]) / 2, self.x[last] - self.x[first] + self.box_width
        return Box(f"output_{self.slots[last].start}", x, self.output_y, width, 44)
