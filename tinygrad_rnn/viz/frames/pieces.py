"""Setting equations: terms become pieces, equations wrap into lines, and sections fill panels."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...tensors import Array
from ..scene import Box
from . import items
from .items import LINE_HEIGHT, MAX_UNITS, NUMBER_HEIGHT, Panel, Piece, Table, Words, text_at, text_width
from .numbers import Digits, entries

PADDING, BETWEEN_LINES, BETWEEN_EQUATIONS = 10, 5, 24
ROOM, TALL = items.WIDTH - 2 * items.EDGE - 2 * PADDING, items.BOARD_HEIGHT + items.PANEL_HEIGHT
MAP_WIDTH, MAP_HEIGHT, MAP_ROW = 130, 110, 18
_lines_of = lru_cache(1024)(textwrap.wrap)
ADDS_UP_TO = "adds up to"  # a sign: the elements of the term before it make the number after it


class Term(NamedTuple):
    label: str
    numbers: Array
    meaning: str
    is_gradient: bool = False
    is_gate: bool = False  # it lies between 0 and 1


class Grid(NamedTuple):
    """Terms in rows and columns. Of the rows named in `summed`, the last is the sum of the others."""

    rows: dict[str, list[Term]]
    headings: list[str]
    summed: Sequence[str] = ()


Equation = Sequence[Term | Piece | str]  # terms, with signs between them


class Section(NamedTuple):
    """It can be checked by itself: `given` repeats the earlier numbers that it uses."""

    heading: str
    lines: Sequence[Words | Grid | Equation]
    given: Sequence[Term] = ()

    def terms(self) -> list[Term]:
        parts = [part for line in self.lines if not isinstance(line, Words | Grid) for part in line]
        return [part for part in parts if isinstance(part, Term)]


def words(text: str) -> Piece:
    label = text_at((0, -LINE_HEIGHT / 2), text, kind="formula")._replace(align="left")
    return Piece(text_width(text), LINE_HEIGHT, (label,))


def largest(tables: Iterable[Array]) -> float:
    """The size of the largest finite element."""
    sizes = np.abs(np.concatenate([[0], *tables], axis=None))
    return float(sizes[sizes < np.inf].max())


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
                for column in zip(*(line.rows[name] for name in line.summed)):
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

    def panels(self, sections: Iterable[Section], limit: float) -> list[Panel]:
        """A section joins the panel before it if it fits there. One that is too tall for a frame runs on."""
        panels: list[Panel] = []
        shown: set[str] = set()
        for section in sections:
            heading, lines = Words(section.heading, "heading"), list(map(self._line, section.lines))
            longer = (*panels[-1], heading, *chain(*self._given(section, shown), *lines)) if panels else ()
            if longer and height_of(longer) <= (TALL if height_of(panels[-1]) > limit else limit):
                panels[-1] = longer
            else:
                panels += _running_on(heading, [*self._given(section, shown := set()), *lines])
            shown |= {term.label.partition(" = ")[0] for term in [*section.given, *section.terms()]}
        return panels

    def _given(self, section: Section, shown: set[str]) -> list[Panel]:
        """Those that the frame lacks. Nobody checks a heat map by hand, so a large network goes without."""
        shown = shown | {term.label for term in section.terms()}
        return [self._line([term]) for term in section.given if term.label not in shown and self.units <= MAX_UNITS]

    def blocks(self, section: Section) -> Panel:
        return Words(section.heading, "heading"), *chain(*map(self._line, section.lines))

    def fits(self, section: Section) -> bool:
        """Whether it takes only one frame."""
        panel = self.blocks(section)
        widths = [piece.width for block in panel if not isinstance(block, Words) for piece in block]
        return max(widths) <= ROOM and height_of(panel) <= TALL

    def _line(self, line: Words | Grid | Equation) -> Panel:
        if isinstance(line, Words):
            return (line,)
        return ((self._grid(line),),) if isinstance(line, Grid) else tuple(self._equation(line))

    def table(self, term: Term, box: Box, darkest: float, columns: int | None = None) -> Table:
        """As numbers in so many columns, or else as a heat map."""
        texts = tuple(self.digits.text(*entry) for entry in entries(term.numbers)) if columns else ()
        columns, colours = columns or term.numbers.shape[1], items.HEAT_COLOURS[term.is_gradient]
        return Table(box, columns, term.numbers.tobytes(), texts, darkest, colours, term.label, term.meaning)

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
                sign = text_at((width / 2, -(LINE_HEIGHT + height) / 2), piece, kind="sign")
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
        box = Box("", whole_width / 2, -LINE_HEIGHT - height / 2, width, height)
        return Piece(whole_width, LINE_HEIGHT + height, (self.table(term, box, darkest, columns if shape else None),))

    def _grid(self, grid: Grid) -> Piece:
        """A gradient of 0 leaves its place empty, unless it is a sum."""
        tables = [term.numbers for row in grid.rows.values() for term in row]
        darkest, columns = largest(tables), max(table.shape[1] for table in tables)
        width, gap = self.number_width(darkest), 6 if columns > 1 else 0
        left, pitch, top = max(map(text_width, grid.rows)) + 6, width * columns + gap, -LINE_HEIGHT
        xs = [left + pitch * (k + 0.5) for k in range(len(grid.headings))]
        drawn: list[items.Drawn] = [text_at((x, top / 2), heading) for x, heading in zip(xs, grid.headings)]
        for name, row in grid.rows.items():
            (rows, columns), is_sum = row[0].numbers.shape, name in grid.summed[-1:]
            y = top - NUMBER_HEIGHT * rows / 2
            drawn.append(text_at((0, y), name, kind="row", bold=is_sum)._replace(align="left"))
            for x, term in zip(xs, row):
                if is_sum or term.numbers.any() or not term.is_gradient:
                    box = Box("", x, y, width * columns, NUMBER_HEIGHT * rows)
                    drawn.append(self.table(term._replace(label=""), box, darkest, columns))
            top -= NUMBER_HEIGHT * rows + min(gap, 4)
        return Piece(left + pitch * len(xs), -top, tuple(drawn))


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


def _running_on(heading: Words, lines: list[Panel]) -> list[Panel]:
    """An equation is broken between two frames only if it is too tall by itself."""
    panels: list[Panel] = [(heading,)]
    for line in lines:
        for part in [line] if height_of((heading, *line)) <= TALL else [(block,) for block in line]:
            if len(panels[-1]) > 1 and height_of(panels[-1] + part) > TALL:
                panels.append((heading,))
            panels[-1] += part
    return panels


def _signs(equation: Equation) -> list[str]:
    return [part for part in equation if isinstance(part, str)]


def _is_a_sum(equation: Equation) -> bool:
    signs = _signs(equation)
    return signs[-1:] == ["="] and set(signs[:-1]) <= {"+", "−"}
