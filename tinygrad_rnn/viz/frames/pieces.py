"""Setting equations: terms become pieces, and pieces wrap into the lines of a panel."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..scene import Box, Line, Shape, Text
from ..style import FORWARD, INK, LAYER_COLOURS, LOSS_FILL
from ..text import width_of
from .items import (
    FONT_SIZE,
    MOST_NUMBERS,
    NUMBER_HEIGHT,
    PANEL_HEIGHT,
    Hint,
    Panel,
    PanelLine,
    Piece,
    Sum,
    Table,
    Words,
)

PADDING = 10
LINE_HEIGHT = 21
BETWEEN_PIECES, WIDEST_SPACING = 4, 12
STRIP_WIDTH, STRIP_HEIGHT = 150, 14
MAP_WIDTH, MAP_HEIGHT = 140, 128
ROOM_FOR_A_SCALE = 68  # "(×10⁻³)" or "(±0.42)", after a label
NARROW_LETTERS = 0.9  # `width_of` is generous, and these labels are mostly small letters and spaces


class Term(NamedTuple):
    label: str
    keys: Sum
    shape: tuple[int, ...]
    meaning: str
    is_gradient: bool = False
    indent: float = 0  # if it has one, its label stands before it, in this much room


class Equation(NamedTuple):
    """Terms with signs between them. Those of a sum are all on one scale."""

    parts: Sequence[Term | Piece | str]
    is_sum: bool = False
    is_needed: bool = True


Content = Sequence[Words | Equation]


def text_width(text: str) -> int:
    return round(NARROW_LETTERS * width_of(text, FONT_SIZE))


def fitted(content: Content, width: float) -> Panel:
    """Numbers are worth more than the lines that are not needed. If even heat maps overflow, the end is cut off."""
    needed = [line for line in content if isinstance(line, Words) or line.is_needed]
    for as_numbers in True, False:
        for kept in content, needed:
            panel = set_in_full(kept, width, as_numbers)
            if (spare := PANEL_HEIGHT - height_of(panel)) >= 0:
                spacing = panel.spacing + spare // max(len(list(wrapped(panel))), 1)
                return panel._replace(spacing=min(spacing, WIDEST_SPACING))
    lines, more = list(panel.lines), Words("… and more, which the player shows when the cell is opened.")
    while height_of(Panel(width, (*lines, more))) > PANEL_HEIGHT:
        last = lines.pop()
        if not isinstance(last, Words) and len(last) > 2:
            lines.append(last[:-2])
    return Panel(width, (*lines, more))


def set_in_full(content: Content, width: float, as_numbers: bool = True) -> Panel:
    room = width - 2 * PADDING
    return Panel(width, tuple(line if isinstance(line, Words) else _set(line, as_numbers, room) for line in content))


def wrapped(panel: Panel) -> Iterator[tuple[PanelLine, float]]:
    """The panel's lines, broken so that each fits its width, with their heights."""
    room = panel.width - 2 * PADDING
    for line in panel.lines:
        if isinstance(line, Words):
            letter_width = text_width(line.text) / len(line.text) * (1 if line.kind == "note" else 1.12)
            for text in textwrap.wrap(line.text, int(room / letter_width)):
                yield line._replace(text=text), LINE_HEIGHT + panel.spacing
            continue
        rows: list[list[Piece]] = [[]]
        for piece in line:
            if rows[-1] and sum(other.width + BETWEEN_PIECES for other in rows[-1]) + piece.width > room:
                rows.append([])
            rows[-1].append(piece)
        for row in rows:
            yield tuple(row), max(piece.height for piece in row) + panel.spacing


def height_of(panel: Panel) -> float:
    return 2 * PADDING + sum(height for _, height in wrapped(panel))


def lone_number(label: str, text: str, meaning: str) -> Piece:
    """A number that no choice of loss or window changes."""
    width = max(text_width(label), width_of(text, FONT_SIZE) + 10)
    box = Box("number", width / 2, -LINE_HEIGHT - NUMBER_HEIGHT / 2, width, NUMBER_HEIGHT)
    heading = Text((width / 2, -LINE_HEIGHT / 2), (Line(label, FONT_SIZE, FORWARD),))
    number = Shape(box, "number", (Line(text, FONT_SIZE),), LOSS_FILL, form="square")
    return Piece(width, LINE_HEIGHT + NUMBER_HEIGHT, (heading, number, Hint(box, meaning)))


def fits_as_numbers(shape: tuple[int, ...]) -> bool:
    return max(shape) <= MOST_NUMBERS


def width_of_numbers(columns: int) -> int:
    """Three tables of the most columns only just fit a panel."""
    return columns * (56 if columns < MOST_NUMBERS else 52)


def _set(equation: Equation, as_numbers: bool, room: float) -> tuple[Piece, ...]:
    terms = [part for part in equation.parts if isinstance(part, Term)]
    peers = tuple(term.keys for term in terms) if equation.is_sum else ()
    pieces = [_term(part, as_numbers, peers, room) if isinstance(part, Term) else part for part in equation.parts]
    height = max(piece.height for piece in pieces if isinstance(piece, Piece))
    return tuple(_sign(piece, height) if isinstance(piece, str) else piece for piece in pieces)


def _term(term: Term, as_numbers: bool, peers: tuple[Sum, ...], room: float) -> Piece:
    rows, columns = term.shape
    as_numbers = as_numbers and fits_as_numbers(term.shape)
    if as_numbers:
        width, height = width_of_numbers(columns), NUMBER_HEIGHT * rows
    elif rows == 1:
        width, height = STRIP_WIDTH, STRIP_HEIGHT
    else:
        width, height = min(MAP_WIDTH, 24 * columns), min(MAP_HEIGHT, 24 * rows)
    if term.indent and rows == 1 and term.indent + width + ROOM_FOR_A_SCALE <= room:
        box = Box("table", term.indent + width / 2, -NUMBER_HEIGHT / 2, width, height)
        before = Text((0, box.y), (Line(term.label, FONT_SIZE, LAYER_COLOURS[0]),), "formula", "left")
        after = box.right + ROOM_FOR_A_SCALE / 2 + 6, box.y
        table = Table(box, term.keys, term.shape, term.is_gradient, as_numbers, "", term.meaning, scale_at=after)
        return Piece(box.right + ROOM_FOR_A_SCALE, NUMBER_HEIGHT, (before, table))
    label = term.label
    while text_width(label) + ROOM_FOR_A_SCALE > room:
        label = label[:-2] + "…"
    whole_width = max(width, text_width(label) + ROOM_FOR_A_SCALE)
    box = Box("table", whole_width / 2, -LINE_HEIGHT - height / 2, width, height)
    shade_with = peers if as_numbers or rows == 1 else ()  # beside a long sum, one step's matrix would be blank
    table = Table(box, term.keys, term.shape, term.is_gradient, as_numbers, label, term.meaning, peers, shade_with)
    return Piece(whole_width, LINE_HEIGHT + height, (table,))


def _sign(sign: str, height: float) -> Piece:
    """Level with the middle of the tables. A space only keeps two terms apart."""
    if sign == " ":
        return Piece(4, 0, ())
    at = 8, -(LINE_HEIGHT + height) / 2
    return Piece(16, height, (Text(at, (Line(sign, FONT_SIZE + 2, INK),), "sign"),))
