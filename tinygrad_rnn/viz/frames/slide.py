"""One frame as a figure, 16:9."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ..dot import PinnedDot
from ..figure import Figure
from ..scene import Arrow, Box, Item, Line, Point, Shape, Text
from ..style import FORWARD, INK, PAPER, tint
from ..text import width_of
from .items import BOARD_HEIGHT, EDGE, FONT_SIZE, HEIGHT, LINE_HEIGHT, Deck, Drawn, Panel, Table, Words
from .pieces import BETWEEN_EQUATIONS, PADDING, ROOM, wrapped

WIDTH, BOARD_TOP, PANEL_BOTTOM = 1280, HEIGHT - 46, 36
PANEL_FILL, PANEL_LINE = "#FAFBFC", "#C9CED6"
CAPTION_SIZE, SHADES, MAX_SPACING = 22, 16, 14
BEHIND_NUMBERS = 0.3  # the darkest shade that leaves them easy to read


def slide(deck: Deck, index: int, board_width: float, footer: str, dark: bool) -> Figure:
    frame, seen = deck.frames[index], {frame.moment for frame in deck.frames[: index + 1]}
    size = min(CAPTION_SIZE, CAPTION_SIZE * (WIDTH - 2 * EDGE) // width_of(frame.caption, 1.15 * CAPTION_SIZE))
    items: list[Item] = [
        Shape(Box("page", WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT), "page", form="square"),
        Text((EDGE, HEIGHT - 22), (Line(frame.caption, size, bold=True),), "caption", "left"),
    ]
    for item, when, moment in (cue for cues in deck.cues for cue in cues if frame.has_board):
        if {"before": moment not in seen, "at": moment == frame.moment, "from": moment in seen}[when]:
            items += _placed([item], (0, BOARD_TOP), WIDTH / board_width)
    items += _panel(frame.panel, BOARD_TOP - (BOARD_HEIGHT + 4 if frame.has_board else 0))
    items += [
        Text((EDGE, 17), (Line(footer, FONT_SIZE, FORWARD),), "footer", "left"),
        Text((WIDTH - EDGE, 17), (Line(f"{index + 1} / {len(deck.frames)}", FONT_SIZE, FORWARD),), "footer", "right"),
    ]
    return PinnedDot("frame", items, margin=0).figure(dark)


def _panel(panel: Panel, top: float) -> Iterator[Item]:
    box = Box("panel", WIDTH / 2, (top + PANEL_BOTTOM) / 2, WIDTH - 2 * EDGE, top - PANEL_BOTTOM)
    yield Shape(box, "panel", fill=PANEL_FILL, outline=PANEL_LINE)
    lines, y, stretch = list(wrapped(panel)), top - PADDING, (box.width - 2 * PADDING) / ROOM
    spacing = min((box.height - 2 * PADDING - sum(height for _, height in lines)) / len(lines), MAX_SPACING)
    for line, height in lines:
        x = box.left + PADDING
        if isinstance(line, Words):
            words = Line(line.text, FONT_SIZE, FORWARD if line.kind == "note" else INK, bold=line.kind != "note")
            yield Text((x, y - LINE_HEIGHT / 2), (words,), line.kind, "left")
        for equation in () if isinstance(line, Words) else line:
            for piece in equation:
                yield from _placed(piece.items, (x, y), stretch)
                x += piece.width * stretch
            x += BETWEEN_EQUATIONS * stretch
        y -= height + spacing


def _placed(items: Iterable[Drawn], corner: Point, stretch: float) -> Iterator[Item]:
    def moved(x: float, y: float) -> Point:
        return x * stretch + corner[0], y + corner[1]

    for item in items:
        if isinstance(item, Table):
            yield from _placed(_squares(item), corner, stretch)
        elif isinstance(item, Text):
            yield item._replace(at=moved(*item.at))
        elif isinstance(item, Arrow):
            yield item._replace(path=tuple(moved(*point) for point in item.path))
        elif isinstance(item, Shape):
            name, x, y, width, height = item.box
            yield item._replace(box=Box(name, *moved(x, y), width * stretch, height))


def _squares(table: Table) -> Iterator[Item]:
    box, numbers, (positive, negative) = table.box, np.frombuffer(table.numbers).tolist(), table.colours
    yield Text((box.x, box.top + LINE_HEIGHT / 2), (Line(table.label, FONT_SIZE, positive),), "label")
    width, height = box.width / table.columns, box.height * table.columns / len(numbers)
    for i, x in enumerate(numbers):
        row, column = divmod(i, table.columns)
        square = Box("", box.left + width * (column + 0.5), box.top - height * (row + 0.5), width, height)
        shade = round(SHADES * min(abs(x) / (table.darkest or 1), 1)) / SHADES if math.isfinite(x) else 1
        if table.texts:
            fill = tint(positive, 0.06 + BEHIND_NUMBERS * shade)
            yield Shape(square, "number", (Line(table.texts[i], FONT_SIZE),), fill, PAPER, form="square")
        elif shade:
            colour = INK if not math.isfinite(x) else positive if x > 0 else negative
            yield Shape(square, "heat", fill=tint(colour, shade), form="square")
    if not table.texts:
        yield Shape(box, "map", fill=None, outline=PANEL_LINE, pen=0.8, form="square")
