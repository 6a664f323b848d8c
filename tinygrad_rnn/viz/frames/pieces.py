"""Setting equations: terms become pieces, equations wrap into lines, and sections fill panels."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...tensors import Array
from ..scene import Box, Line, Text
from ..style import INK
from ..text import width_of
from .items import (
    BOARD_HEIGHT,
    EDGE,
    FONT_SIZE,
    LINE_HEIGHT,
    MAX_UNITS,
    NUMBER_HEIGHT,
    PANEL_HEIGHT,
    WIDTH,
    Block,
    Panel,
    Piece,
    Table,
    Words,
)
from .numbers import Digits, entries

PADDING, BETWEEN_LINES, BETWEEN_EQUATIONS = 10, 5, 24
ROOM, TALL = WIDTH - 2 * EDGE - 2 * PADDING, BOARD_HEIGHT + PANEL_HEIGHT
MAP_WIDTH, MAP_HEIGHT, MAP_ROW = 130, 110, 18
NARROW_LETTERS = 0.9  # `width_of` is generous, and these labels are mostly small letters and spaces
_lines_of = lru_cache(1024)(textwrap.wrap)
ADDS_UP_TO = "adds up to"  # a sign: the elements of the term before it make the number after it


class Term(NamedTuple):
    label: str
    numbers: Array
    meaning: str
    is_gradient: bool = False
    is_gate: bool = False  # it lies between 0 and 1


class Grid(NamedTuple):
    """Terms in rows and columns. The last row is the sum of the others."""

    rows: dict[str, list[Term]]
    headings: list[str]


Equation = Sequence[Term | Piece | str]  # terms, with signs between them


class Section(NamedTuple):
    """It can be checked by itself: `given` repeats the earlier numbers that it uses."""

    heading: str
    lines: Sequence[Words | Grid | Equation]
    given: Sequence[Term] = ()

    def terms(self) -> list[Term]:
        parts = [part for line in self.lines if not isinstance(line, Words | Grid) for part in line]
        return [part for part in parts if isinstance(part, Term)]


def text_width(text: str) -> int:
    return round(NARROW_LETTERS * width_of(text, FONT_SIZE))


def words(text: str, colour: str = INK) -> Piece:
    label = Text((0, -LINE_HEIGHT / 2), (Line(text, FONT_SIZE, colour),), "formula", "left")
    return Piece(text_width(text), LINE_HEIGHT, (label,))


def largest(tables: Iterable[Array]) -> float:
    """The size of the largest finite element."""
    sizes = np.abs(np.concatenate([[0], *tables], axis=None))
    return float(sizes.max() if sizes.max() < np.inf else sizes[np.isfinite(sizes)].max())


class Typesetter:
    """For a network of this many units."""

    def __init__(self, digits: Digits, units: int) -> None:
        self.digits, self.units = digits, units

    def shape_as_numbers(self, table: Array) -> tuple[int, int] | None:
        """None for a heat map. The gates of a small cell, which come side by side, get a row each."""
        rows, columns = table.shape
        if self.units > MAX_UNITS:
            return (rows, columns) if max(rows, columns) <= MAX_UNITS else None
        if rows == 1 and 2 * MAX_UNITS < columns <= 4 * self.units and columns % self.units == 0:
            return columns // self.units, self.units
        return (rows, columns) if rows <= 4 * MAX_UNITS and columns <= 2 * MAX_UNITS else None

    def number_width(self, size: float) -> int:
        return 10 * len(self.digits.text(size or 1)) + 14

    def settle(self, sections: Iterable[Section]) -> None:
        """Round the terms of every sum so that it adds up. This comes before any of them is set."""
        for line in (line for section in sections for line in section.lines):
            if isinstance(line, Grid):
                for column in zip(*line.rows.values()):
                    self._add_up([term.numbers for term in column])
            elif not isinstance(line, Words):
                tables = [part.numbers for part in line if isinstance(part, Term)]
                if _signs(line) == [ADDS_UP_TO] and self.shape_as_numbers(tables[0]):
                    self.digits.add_up(entries(tables[0]), *entries(tables[1]))
                elif _is_a_sum(line):
                    self._add_up(tables if "−" not in _signs(line) else tables[::-1])  # a − b = c is c + b = a

    def _add_up(self, tables: list[Array]) -> None:
        if self.shape_as_numbers(tables[-1]):
            for *terms, total in zip(*map(entries, tables)):
                self.digits.add_up(terms, total)

    def panels(self, sections: Iterable[Section], limit: float = PANEL_HEIGHT) -> list[Panel]:
        """A section joins the panel before it if it fits there. One that is too tall for a frame runs on."""
        panels: list[Panel] = []
        shown: set[str] = set()
        for section in sections:
            heading, *lines = self.blocks(section)
            longer = (*panels[-1], heading, *self._given(section, shown), *lines) if panels else ()
            if longer and height_of(longer) <= (TALL if height_of(panels[-1]) > limit else limit):
                panels[-1] = longer
            else:
                blocks = [*self._given(section, shown := set()), *lines]
                while blocks:
                    count = _how_many_fit(heading, blocks)
                    panels.append((heading, *blocks[:count]))
                    blocks = blocks[count:]
            shown |= {term.label.partition(" = ")[0] for term in [*section.given, *section.terms()]}
        return panels

    def _given(self, section: Section, shown: set[str]) -> list[Block]:
        """Those that the frame lacks. Nobody checks a heat map by hand, so a large network goes without."""
        shown = shown | {term.label for term in section.terms()}
        missing = [term for term in section.given if term.label not in shown and self.units <= MAX_UNITS]
        return [block for term in missing for block in self._equation([term])]

    def blocks(self, section: Section) -> list[Block]:
        blocks: list[Block] = [Words(section.heading, "heading")]
        for line in section.lines:
            if isinstance(line, Words):
                blocks.append(line)
            else:
                blocks += [(self._grid(line),)] if isinstance(line, Grid) else self._equation(line)
        return blocks

    def table(self, term: Term, box: Box, darkest: float, columns: int | None = None) -> Table:
        """As numbers in so many columns, or else as a heat map."""
        texts = tuple(self.digits.text(*entry) for entry in entries(term.numbers)) if columns else ()
        columns = columns or term.numbers.shape[1]
        return Table(box, columns, term.numbers.tobytes(), texts, darkest, term.is_gradient, term.label, term.meaning)

    def _equation(self, equation: Equation) -> Iterator[tuple[Piece, ...]]:
        """In parts that each fit a line. The terms of a sum are shaded on one scale."""
        terms = [part.numbers for part in equation if isinstance(part, Term)]
        darkest = largest(terms) if _is_a_sum(equation) else None
        pieces = [
            self._term(part, darkest, darkest is None or part is equation[-1]) if isinstance(part, Term) else part
            for part in equation
        ]
        height = min(piece.height for piece in pieces if isinstance(piece, Piece))
        line: list[Piece] = []
        signs: list[Piece] = []
        for piece in pieces:
            if isinstance(piece, str):
                width = text_width(piece) + 14
                sign = Text((width / 2, -(LINE_HEIGHT + height) / 2), (Line(piece, FONT_SIZE),), "sign")
                signs.append(Piece(width, height, (sign,)))
                continue
            if line and sum(other.width for other in [*line, *signs, piece]) > ROOM:
                yield tuple(line)
                line = []
            line, signs = [*line, *signs, piece], []
        yield tuple(line)

    def _term(self, term: Term, darkest: float | None, shows_scale: bool) -> Piece:
        size, shape = largest([term.numbers]), self.shape_as_numbers(term.numbers)
        darkest = 1 if term.is_gate else darkest or size
        rows, columns = shape or term.numbers.shape
        if shape:
            width, height = self.number_width(size) * columns, NUMBER_HEIGHT * rows
            scale = f" (±{self.digits.size(size)})" if size and size * self.digits.scale < 0.5 else ""
        else:
            width, height = min(MAP_WIDTH, 24 * columns), min(MAP_HEIGHT, MAP_ROW * rows)
            scale = " (0 to 1)" if term.is_gate else f" (±{self.digits.size(darkest)})" * shows_scale
        term = term._replace(label=term.label + scale)
        whole_width = min(max(width, text_width(term.label) + 6), ROOM)
        box = Box("table", whole_width / 2, -LINE_HEIGHT - height / 2, width, height)
        return Piece(whole_width, LINE_HEIGHT + height, (self.table(term, box, darkest, columns if shape else None),))

    def grid_size(self, grid: Grid) -> tuple[float, float, float]:
        """The width of its row names, and the pitch of its columns and of its rows."""
        tables = [term.numbers for row in grid.rows.values() for term in row]
        rows, columns = tables[0].shape
        gap = 6 if tables[0].size > 1 else 0
        width = self.number_width(largest(tables)) * columns + gap
        return max(map(text_width, grid.rows)) + 6, width, NUMBER_HEIGHT * rows + gap

    def _grid(self, grid: Grid) -> Piece:
        left, across, down = self.grid_size(grid)
        darkest = largest(term.numbers for row in grid.rows.values() for term in row)
        xs = [left + across * (k + 0.5) for k in range(len(grid.headings))]
        items: list[Text | Table] = [
            Text((x, -LINE_HEIGHT / 2), (Line(heading, FONT_SIZE),)) for x, heading in zip(xs, grid.headings)
        ]
        for t, (name, row) in enumerate(grid.rows.items()):
            y, is_last = -LINE_HEIGHT - down * (t + 0.5), t == len(grid.rows) - 1
            items.append(Text((0, y), (Line(name, FONT_SIZE, bold=is_last),), align="left"))
            for x, term in zip(xs, row):
                rows, columns = term.numbers.shape
                box = Box("table", x, y, across - (down - NUMBER_HEIGHT * rows), NUMBER_HEIGHT * rows)
                if is_last or term.numbers.any():
                    items.append(self.table(term._replace(label=""), box, darkest, columns))
        return Piece(left + across * len(xs), LINE_HEIGHT + down * len(grid.rows), tuple(items))


def wrapped(panel: Panel) -> Iterator[tuple[Words | list[tuple[Piece, ...]], float]]:
    """The panel's lines, with their heights."""
    line: list[tuple[Piece, ...]] = []
    used = 0.0
    for block in [*panel, Words("")]:
        width = ROOM + 1 if isinstance(block, Words) else sum(piece.width for piece in block)
        if line and used + width > ROOM:
            yield line, max(piece.height for equation in line for piece in equation) + BETWEEN_LINES
            line, used = [], 0
        if not isinstance(block, Words):
            line, used = [*line, block], used + width + BETWEEN_EQUATIONS
        elif block.text:
            letter_width = text_width(block.text) / len(block.text) * (1 if block.kind == "note" else 1.12)
            for text in _lines_of(block.text, int(ROOM / letter_width)):
                yield block._replace(text=text), LINE_HEIGHT + BETWEEN_LINES


def height_of(panel: Panel) -> float:
    return 2 * PADDING - BETWEEN_LINES + sum(height for _, height in wrapped(panel))


def _how_many_fit(heading: Block, blocks: list[Block]) -> int:
    """On one frame. An equation is broken only if it is too tall by itself."""
    counts = [n for n in range(len(blocks), 1, -1) if n == len(blocks) or not _starts_with_a_sign(blocks[n])]
    counts += [1] if len(blocks) > 1 and not _starts_with_a_sign(blocks[1]) else range(len(blocks), 1, -1)
    return next((n for n in counts if height_of((heading, *blocks[:n])) <= TALL), 1)


def _starts_with_a_sign(block: Block) -> bool:
    return not isinstance(block, Words) and getattr(block[0].items[0], "kind", "") == "sign"


def _signs(equation: Equation) -> list[str]:
    return [part for part in equation if isinstance(part, str)]


def _is_a_sum(equation: Equation) -> bool:
    signs = _signs(equation)
    return signs[-1:] == ["="] and set(signs[:-1]) <= {"+", "−"}
