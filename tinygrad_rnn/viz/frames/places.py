"""Where the boxes of the board lie, and the ways between them. It is the same in every frame."""

from typing import NamedTuple

from ..scene import Box, Point
from ..slots import Slots
from ..worked.data import Key, Stop, Worked
from .items import BOARD_HEIGHT, EDGE, LINE_HEIGHT, MAX_UNITS, NUMBER_HEIGHT, WIDTH

ROOM_FOR_A_START, START_SIZE = 76, 40
MIN_PITCH, MAX_PITCH, MAX_CELL_WIDTH, MAX_CELL_HEIGHT = 66, 260, 150, 104
INPUT_HEIGHT = 26


class Route(NamedTuple):
    forward: tuple[Point, ...]
    back: tuple[Point, ...]
    is_detour: bool = False  # the two share one line


class Places:
    def __init__(self, worked: Worked, slots: Slots, units: int, number_width: float) -> None:
        self.slots, self.number_width, run, rows = slots, number_width, worked.run, len(slots.rows)
        ends = {run.layers[cell.layer].reverse for cell in run.cells.values() if cell.starts}
        left, right = (EDGE + ROOM_FOR_A_START * (end in ends) for end in (False, True))
        self.width = max(WIDTH, left + right + MIN_PITCH * len(slots.slots))
        self.pitch = min((self.width - left - right) / len(slots.slots), MAX_PITCH)
        self._first_x = (left + self.width - right - self.pitch * (len(slots.slots) - 1)) / 2

        self.rise = {1: 36, 2: 22, 3: 20, 4: 16}.get(rows, 11)  # between two levels
        has_bars = rows == 1 and any(readout.probabilities for readout in worked.readouts.values())
        self.output_height = 84 if has_bars and self.pitch > 150 else 46 if rows <= 3 else 24
        self._top = -self.output_height - self.rise - 2 if run.outputs else -10
        room = BOARD_HEIGHT + self._top - INPUT_HEIGHT - 4 - self.rise * rows
        self.cell_width = min(self.pitch * 0.72, MAX_CELL_WIDTH)
        self.cell_height = min(room / rows, MAX_CELL_HEIGHT)

        # A small state and its gradient are written in the cell, as two columns.
        width, height = 2 * number_width + 10, LINE_HEIGHT + NUMBER_HEIGHT * units + 8
        self.has_numbers = units <= MAX_UNITS and width <= self.pitch - 20 and height <= room / rows
        if self.has_numbers:
            self.cell_width, self.cell_height = width, max(height, min(room / rows, 70))
        self.gap = self.pitch - self.cell_width
        self.boxes = {stop.id: self._cell_box(stop, run.layers[stop.layer].row) for stop in worked.stops}

    def x(self, column: int) -> float:
        return self._first_x + self.pitch * self.slots.slot_of[column]

    def row_y(self, row: int) -> float:
        return self._top - (len(self.slots.rows) - 1 - row) * (self.cell_height + self.rise) - self.cell_height / 2

    def input_box(self, column: int) -> Box:
        y = self.row_y(0) - self.cell_height / 2 - self.rise - INPUT_HEIGHT / 2
        return Box(f"input_{column}", self.x(column), y, min(self.pitch - 8, 200), INPUT_HEIGHT)

    def output_box(self, column: int) -> Box:
        name = f"output_{self.slots.slots[self.slots.slot_of[column]].start}"
        return Box(name, self.x(column), -2 - self.output_height / 2, min(self.pitch - 8, 200), self.output_height)

    def start_box(self, key: Key, row: int, reverse: bool) -> Box | None:
        """None where a neighbour leaves no room for it."""
        cell, lanes = self.boxes[str(key.of)], self.slots.lanes[row]
        side, size = 1 if reverse else -1, min(START_SIZE, self.cell_height / len(lanes) - 2)
        neighbours = [
            box for box in self.boxes.values() if box.y == cell.y and 0 < side * (box.x - cell.x) < 1.5 * self.pitch
        ]
        if (neighbours and self.gap < 90) or size < 20:
            return None
        x = cell.x + side * (cell.width / 2 + 52)
        return Box(
            f"start_{key.of}_{lanes.index(str(key.part))}", x, self.lane_y(row, str(key.part)), START_SIZE + 8, size
        )

    def lane_y(self, row: int, lane: str) -> float:
        lanes = self.slots.lanes[row]
        return self.row_y(row) + self.cell_height / len(lanes) * (lanes.index(lane) - (len(lanes) - 1) / 2)

    def along(self, source: Box, target: Box, row: int, lane: str) -> Route:
        y, apart = self.lane_y(row, lane), min(9, self.cell_height / len(self.slots.lanes[row]) / 4)
        start, end = (source.right, target.left) if source.x < target.x else (source.left, target.right)
        return Route(((start, y + apart), (end, y + apart)), ((end, y - apart), (start, y - apart)))

    def across(self, source: Box, target: Box) -> Route:
        """Straight up if nothing lies between; otherwise through the gutters, never behind a box."""
        between = [box for box in self.boxes.values() if box.x == source.x and source.y < box.y < target.y]
        if source.x == target.x and source.y < target.y and not between:
            left, right = source.x - 9, source.x + 9
            return Route(((left, source.top), (left, target.bottom)), ((right, target.bottom), (right, source.top)))
        # Within one step, neighbouring rows take opposite gutters, so that two directions keep apart.
        rank, half = len({box.y for box in self.boxes.values() if box.y <= source.y}), self.cell_width / 2
        is_upright = source.x == target.x
        side = -1 if (rank % 2 == 0 if is_upright else source.x < target.x) else 1
        x0, x1 = source.x + (half - 8) * (side if is_upright else 1), target.x + side * (half - 16)
        end = target.bottom if target.y > source.y else target.top
        y0, y1 = source.top + self.rise / 3, end + (-2 / 3 if target.y > source.y else 1 / 3) * self.rise
        gutter = target.x + side * (half + min(8, self.gap / 5) * (1 + rank // 2 % 2))
        middle = () if abs(y0 - y1) < 1 else ((gutter, y0), (gutter, y1))
        path = ((x0, source.top), (x0, y0), *middle, (x1, y1), (x1, end))
        return Route(path, path[::-1], is_detour=True)

    def _cell_box(self, stop: Stop, row: int) -> Box:
        return Box(stop.id, self.x(stop.columns.start), self.row_y(row), self.cell_width, self.cell_height)
