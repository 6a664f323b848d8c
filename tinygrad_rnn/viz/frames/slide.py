"""One frame as a scene, 16:9."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..scene import Arrow, Box, Item, Line, Point, Scene, Shape, Text
from ..style import FORWARD, INK, PAPER, tint
from ..text import width_of
from .items import (
    BOARD_HEIGHT,
    EDGE,
    FONT_SIZE,
    HEAT_COLOURS,
    HEIGHT,
    LINE_HEIGHT,
    Deck,
    Drawn,
    Hint,
    Panel,
    Table,
    Words,
)
from .pieces import BETWEEN_EQUATIONS, PADDING, ROOM, wrapped

WIDTH, BOARD_TOP, PANEL_BOTTOM = 1280, -46, -HEIGHT + 36
PANEL_FILL, PANEL_LINE = "#FAFBFC", "#C9CED6"
CAPTION_SIZE, SHADES, MAX_SPACING = 22, 16, 14
BEHIND_NUMBERS = 0.3  # the darkest shade that leaves them easy to read


class Slide:
    def __init__(self, deck: Deck, index: int, footer: str) -> None:
        self.scene, frame, self.has_heat_maps = Scene("frame", margin=0), deck.frames[index], False
        self._place([Shape(Box("page", WIDTH / 2, -HEIGHT / 2, WIDTH, HEIGHT), "page", form="square")], (0, 0))
        size = min(CAPTION_SIZE, CAPTION_SIZE * (WIDTH - 2 * EDGE) // width_of(frame.caption, 1.15 * CAPTION_SIZE))
        self._place([Text((EDGE, -22), [Line(frame.caption, size, bold=True)], "caption", "left")], (0, 0))
        if frame.has_board:
            board = [cue.item for cue in deck.cues if frame.moment in cue.moments]
            self._place(board, (0, BOARD_TOP), WIDTH / deck.board_width)
        self._panel(frame.panel, BOARD_TOP - (BOARD_HEIGHT + 4 if frame.has_board else 0))
        self._footer(footer, f"{index + 1} / {len(deck.frames)}")

    def _panel(self, panel: Panel, top: float) -> None:
        box = Box("panel", WIDTH / 2, (top + PANEL_BOTTOM) / 2, WIDTH - 2 * EDGE, top - PANEL_BOTTOM)
        self._place([Shape(box, "panel", fill=PANEL_FILL, outline=PANEL_LINE)], (0, 0))
        lines, y, stretch = list(wrapped(panel)), top - PADDING, (box.width - 2 * PADDING) / ROOM
        spacing = min((box.height - 2 * PADDING - sum(height for _, height in lines)) / len(lines), MAX_SPACING)
        for line, height in lines:
            x = box.left + PADDING
            if isinstance(line, Words):
                words = Line(line.text, FONT_SIZE, FORWARD if line.kind == "note" else INK, bold=line.kind != "note")
                self._place([Text((0, -LINE_HEIGHT / 2), [words], line.kind, "left")], (x, y))
            for equation in () if isinstance(line, Words) else line:
                for piece in equation:
                    self._place(piece.items, (x, y), stretch)
                    x += piece.width * stretch
                x += BETWEEN_EQUATIONS * stretch
            y -= height + spacing

    def _footer(self, footer: str, page: str) -> None:
        x, y = WIDTH - 370, -HEIGHT + 17
        items: list[Drawn] = [Text((EDGE, y), [Line(footer, FONT_SIZE, FORWARD)], "footer", "left")]
        items.append(Text((WIDTH - EDGE, y), [Line(page, FONT_SIZE, FORWARD)], "footer", "right"))
        for name, colours in zip(["values", "gradients"], HEAT_COLOURS.values()) if self.has_heat_maps else ():
            items.append(Text((x, y), [Line(name, FONT_SIZE, FORWARD)], "legend", "left"))
            x += width_of(name, FONT_SIZE) + 8
            for sign, colour in zip("+−", colours):
                label = [Line(sign, FONT_SIZE, PAPER)]
                items.append(Shape(Box("legend", x, y, 20, 20), "legend", label, colour, form="square"))
                x += 22
        self._place(items, (0, 0))

    def _place(self, items: Iterable[Drawn], corner: Point, stretch: float = 1) -> None:
        def moved(point: Point) -> Point:
            return point[0] * stretch + corner[0], point[1] + corner[1] + HEIGHT

        for drawn in items:
            for item in self._table(drawn) if isinstance(drawn, Table) else [] if isinstance(drawn, Hint) else [drawn]:
                if isinstance(item, Text):
                    self.scene.add(replace(item, at=moved(item.at)))
                elif isinstance(item, Arrow):
                    self.scene.add(replace(item, path=[moved(point) for point in item.path]))
                else:
                    box = item.box
                    is_on_the_board = box.name.startswith(("cell_", "gap_", "input_", "output_", "band_"))
                    name = box.name if is_on_the_board else f"{item.kind.split()[0]}_{len(self.scene.items)}"
                    self.scene.add(
                        replace(item, box=Box(name, *moved((box.x, box.y)), box.width * stretch, box.height))
                    )

    def _table(self, table: Table) -> Iterator[Item]:
        box, numbers = table.box, np.frombuffer(table.numbers).tolist()
        positive, negative = HEAT_COLOURS[table.is_gradient]
        yield Text((box.x, box.top + LINE_HEIGHT / 2), [Line(table.label, FONT_SIZE, positive)], "label")
        width, height = box.width / table.columns, box.height * table.columns / len(numbers)
        for i, x in enumerate(numbers):
            row, column = divmod(i, table.columns)
            square = Box("square", box.left + width * (column + 0.5), box.top - height * (row + 0.5), width, height)
            shade = round(SHADES * min(abs(x) / (table.darkest or 1), 1)) / SHADES if math.isfinite(x) else 1
            if table.texts:
                fill = tint(positive, 0.06 + BEHIND_NUMBERS * shade)
                yield Shape(square, "number", [Line(table.texts[i], FONT_SIZE)], fill, PAPER, form="square")
            elif shade:
                colour = INK if not math.isfinite(x) else positive if x > 0 else negative
                yield Shape(square, "heat", fill=tint(colour, shade), form="square")
        if not table.texts:
            self.has_heat_maps = True
            yield Shape(box, "map", fill=None, outline=PANEL_LINE, pen=0.8, form="square")
