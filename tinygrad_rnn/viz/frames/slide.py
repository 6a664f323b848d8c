"""One frame as a scene, 16:9, with its numbers filled in."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..scene import Arrow, Box, Item, Line, Point, Scene, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INK, PAPER, tint
from ..text import number, width_of
from .deck import BETWEEN_PANELS
from .items import (
    BOARD_HEIGHT,
    FONT_SIZE,
    HEIGHT,
    PANEL_HEIGHT,
    WIDTH,
    Bar,
    Deck,
    Drawn,
    GradientArrow,
    Panel,
    Table,
    Words,
)
from .numbers import HEAT_COLOURS, Numbers, arrow_width, digits, power_and_decimals, shade, times_ten_to
from .pieces import BETWEEN_PIECES, LINE_HEIGHT, PADDING, wrapped
from .places import EDGE
from .wording import clipped

BOARD_TOP = -46
PANEL_FILL, PANEL_LINE = "#FAFBFC", "#C9CED6"
CAPTION_SIZE, LONGEST_CAPTION = 22, 88
BEHIND_NUMBERS = 0.3  # the darkest shade that leaves them easy to read


class Slide:
    def __init__(self, deck: Deck, index: int, numbers: Numbers, footer: str) -> None:
        self.numbers, self.scene, frame = numbers, Scene("frame", margin=0), deck.frames[index]
        norms = [numbers.norm(cue.item.keys) for cue in deck.cues if isinstance(cue.item, GradientArrow)]
        self.largest_norm = max(filter(math.isfinite, norms), default=0)
        self.has_heat_maps = False

        self._place([Shape(Box("page", WIDTH / 2, -HEIGHT / 2, WIDTH, HEIGHT), "page", form="square")], (0, 0))
        caption = Line(clipped(frame.caption, LONGEST_CAPTION), CAPTION_SIZE, bold=True)
        self._place([Text((EDGE, -22), [caption], "caption", "left")], (0, 0))
        self._place([cue.item for cue in deck.cues if index in cue.frames], (0, BOARD_TOP))
        left: float = EDGE
        for panel in frame.panels:
            self._panel(panel, (left, BOARD_TOP - BOARD_HEIGHT - 4))
            left += panel.width + BETWEEN_PANELS
        self._footer(footer, f"{index + 1} / {len(deck.frames)}")

    def _panel(self, panel: Panel, corner: Point) -> None:
        box = Box("panel", panel.width / 2, -PANEL_HEIGHT / 2, panel.width, PANEL_HEIGHT)
        self._place([Shape(box, "panel", fill=PANEL_FILL, outline=PANEL_LINE)], corner)
        y = corner[1] - PADDING
        for line, height in wrapped(panel):
            x = corner[0] + PADDING
            if isinstance(line, Words):
                words = Line(line.text, FONT_SIZE, FORWARD if line.kind == "note" else INK, bold=line.kind != "note")
                self._place([Text((0, -LINE_HEIGHT / 2), [words], line.kind, "left")], (x, y))
            else:
                for piece in line:
                    self._place(piece.items, (x, y))
                    x += piece.width + BETWEEN_PIECES
            y -= height

    def _footer(self, footer: str, page: str) -> None:
        y, line = -HEIGHT + 17, Line(footer, FONT_SIZE, FORWARD)
        items: list[Drawn] = [Text((EDGE, y), [line], "footer", "left")]
        items.append(Text((WIDTH - EDGE, y), [Line(page, FONT_SIZE, FORWARD)], "footer", "right"))
        x = WIDTH - 400
        for name, colours in zip(["values", "gradients"], HEAT_COLOURS.values()):
            if self.has_heat_maps:
                items.append(Text((x, y), [Line(name, FONT_SIZE, FORWARD)], "legend", "left"))
                x += width_of(name, FONT_SIZE) + 8
                for sign, colour in zip("+−", colours):
                    label = [Line(sign, FONT_SIZE, PAPER)]
                    items.append(Shape(Box("legend", x, y, 20, 20), "legend", label, colour, form="square"))
                    x += 22
        self._place(items, (0, 0))

    def _place(self, items: Iterable[Drawn], corner: Point) -> None:
        for drawn in items:
            for item in self._filled_in(drawn):
                self.scene.add(self._moved(item, corner))

    def _moved(self, item: Item, by: Point) -> Item:
        def moved(point: Point) -> Point:
            return point[0] + by[0], point[1] + by[1] + HEIGHT

        if isinstance(item, Text):
            return replace(item, at=moved(item.at))
        if isinstance(item, Arrow):
            return replace(item, path=[moved(point) for point in item.path])
        box, (x, y) = item.box, moved((item.box.x, item.box.y))
        is_on_the_board = box.name.startswith(("cell_", "gap_", "input_", "output_", "band_"))
        name = box.name if is_on_the_board else f"{item.kind.split()[0]}_{len(self.scene.items)}"
        return replace(item, box=replace(box, name=name, x=x, y=y))

    def _filled_in(self, item: Drawn) -> Iterator[Item]:
        """A hint is for the player alone."""
        if isinstance(item, Table):
            yield from self._table(item)
        elif isinstance(item, GradientArrow):
            yield from self._arrow(item)
        elif isinstance(item, Bar):
            yield from self._bar(item)
        elif isinstance(item, Shape | Text | Arrow):
            yield item

    def _table(self, table: Table) -> Iterator[Item]:
        numbers, box = self.numbers, table.box
        total, darkest = numbers.total(table.keys, table), numbers.largest(table, table.shade_with)
        power, decimals = power_and_decimals(numbers.largest(table, table.digits_with))
        positive, negative = HEAT_COLOURS[table.is_gradient]
        scale = times_ten_to(power) if table.as_numbers else f"±{number(numbers.largest(table))}"
        label = f"{table.label} ({scale})" if scale and not table.scale_at else table.label
        if table.label:
            yield Text((box.x, box.top + LINE_HEIGHT / 2), [Line(label, FONT_SIZE, positive)], "label")
        if scale and table.scale_at:
            yield Text(table.scale_at, [Line(scale, FONT_SIZE, positive)], "label")
        width, height = box.width / total.shape[1], box.height / total.shape[0]
        for (row, column), x in np.ndenumerate(total):
            cell = Box("", box.left + width * (column + 0.5), box.top - height * (row + 0.5), width, height)
            if table.as_numbers:
                fill = tint(positive, 0.06 + BEHIND_NUMBERS * shade(x, darkest))
                text = [Line(digits(x, power, decimals), FONT_SIZE)]
                yield Shape(replace(cell, width=width - 1, height=height - 1), "number", text, fill, form="square")
            elif strength := shade(x, darkest):
                fill = tint(negative if x < 0 else positive, strength) if math.isfinite(x) else INK
                yield Shape(cell, "heat", fill=fill, form="square")
        if not table.as_numbers:
            self.has_heat_maps = True
            yield Shape(box, "map", fill=None, outline=PANEL_LINE, pen=0.8, form="square")

    def _arrow(self, item: GradientArrow) -> Iterator[Item]:
        norm = self.numbers.norm(item.keys)
        arrow = replace(item.arrow, width=arrow_width(norm, self.largest_norm), number=norm, meaning=f"{item.meaning}:")
        yield arrow if norm != 0 else replace(arrow, colour=FAINT, dashes="dotted", tip="empty")
        if item.number_at:
            yield Text(item.number_at, [Line(number(norm), FONT_SIZE, GRADIENT)])

    def _bar(self, bar: Bar) -> Iterator[Item]:
        norms = [self.numbers.norm([key]) for key in bar.peers]
        norm, largest, box = self.numbers.norm([bar.key]), max(filter(math.isfinite, norms), default=0), bar.box
        height = max(box.height * norm / (largest or 1), 1) if math.isfinite(norm) else box.height
        yield Shape(replace(box, y=box.bottom + height / 2, height=height), "bar", fill=bar.colour, form="square")
        if bar.has_number:
            yield Text((box.x, box.bottom + height + LINE_HEIGHT / 2), [Line(number(norm), FONT_SIZE, GRADIENT)])
