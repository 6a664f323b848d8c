"""The sizes at which the grid fills the board of a frame."""

from ..layout.boxes import Layout, Sizes
from ..layout.slots import Slots
from .items import BOARD_HEIGHT, EDGE, LINE_HEIGHT, MAX_UNITS, NUMBER_HEIGHT, WIDTH

ROOM_FOR_A_START, INPUT_HEIGHT = 76, 26
MIN_PITCH, MAX_PITCH, MAX_CELL_WIDTH, MAX_CELL_HEIGHT = 66, 260, 150, 104


class BoardLayout(Layout):
    """`has_numbers` says that a state and its gradient are written in their cell, as two columns."""

    def __init__(self, slots: Slots, units: int, number_width: float, has_probabilities: bool) -> None:
        columns, rows = len(slots.slots) + slots.staggered / 2, len(slots.rows)
        inner_starts = len(slots.start_before - {0, len(slots.slots)})
        taken = 2 * EDGE + ROOM_FOR_A_START * len(slots.start_before) + 10 * inner_starts
        self.width, self.number_width = max(WIDTH, taken + MIN_PITCH * columns), number_width
        self.pitch = pitch = min((self.width - taken) / columns, MAX_PITCH)

        rise = {1: 36, 2: 22, 3: 20, 4: 16}.get(rows, 11)
        output_height = 46 if rows <= 3 else 24
        if has_probabilities and rows == 1 and pitch > 150:
            output_height = 84  # room for their bars
        above = output_height + rise + 2 if slots.run.outputs else rise
        above += rise // 2 if slots.has_detours and pitch > 200 else 0  # what is fed back goes over its output
        room = (BOARD_HEIGHT - above - INPUT_HEIGHT - 4) / rows - rise
        width, height = 2 * number_width + 10, LINE_HEIGHT + NUMBER_HEIGHT * units + 8.0
        self.has_numbers = units <= MAX_UNITS and width <= pitch - 20 and height <= room
        if self.has_numbers:
            height = max(height, min(room, 70))
        else:
            width, height = min(pitch * 0.72, MAX_CELL_WIDTH), min(room, MAX_CELL_HEIGHT)

        column_width, between = min(pitch - 8, 200), pitch - width
        has_two_ports = slots.staggered and len(set(slots.depths)) > 1
        apart = min(9, between / (10 if has_two_ports else 5)) if slots.staggered else 9
        sizes = Sizes(
            cell_width=width, cell_height=height, height_for_a_state=0,
            column_width=column_width, gap=pitch - column_width, stagger=pitch / 4,
            room_for_a_cut=0, room_for_a_start=ROOM_FOR_A_START, to_the_start=52, start_width=46, edge=0,
            input_height=INPUT_HEIGHT, output_height=output_height, rail_pitch=0,
            between_layers=rise, between_directions=rise / 2, between_pairs=2 * rise,
            apart=apart, port_pitch=4.4 * apart, corner=width / 2 - 12, stub=rise * 0.45,
            room_for_a_number=rise * 0.6, to_the_gutter=min(between / 4, 14),
        )  # fmt: skip
        super().__init__(slots, sizes)
        self.move((self.width - self.left - self.right) / 2, -above - self.y[-1] - height / 2)
