"""What frames are made of, beside a scene's shapes, text and arrows. Slides and the player only paint these.

As in a scene, y grows upward. The top left corner of the board, and of each piece, is (0, 0).
"""

from typing import Literal, NamedTuple

from ..scene import Box, Item, Line, Point, Text
from ..style import GRADIENT, INK, LAYER_COLOURS
from ..text import width_of

WIDTH, HEIGHT = 900, 720  # of the narrowest screen, 5:4. On a wider one, all but the text stretches.
FONT_SIZE = 16  # the smallest: 1/45 of the height
EDGE, BOARD_HEIGHT, PANEL_HEIGHT = 16, 310, 300
LINE_HEIGHT, NUMBER_HEIGHT = 21, 22
MAX_UNITS = 4  # of a network whose tables are written as numbers

# By whether it is a gradient: the colour of what is positive, and in a heat map of what is negative.
HEAT_COLOURS = {False: (LAYER_COLOURS[0], "#A87400"), True: (GRADIENT, "#5B3FA0")}


class Table(NamedTuple):
    """Shaded squares, row by row. With no `texts` in them, it is a heat map."""

    box: Box
    columns: int
    numbers: bytes  # float64s, in a form that can be hashed
    texts: tuple[str, ...]
    darkest: float  # the size that has the full colour
    colours: tuple[str, str]
    label: str  # it stands above
    meaning: str


class Hint(NamedTuple):
    """A place that the player explains when it is pointed at, and that may open a cell or choose a loss."""

    box: Box
    meaning: str
    cell: str | None = None
    loss: str | None = None


Drawn = Item | Table | Hint


class Cue(NamedTuple):
    """When an item is on the board. A moment that a deck lacks never comes."""

    item: Drawn
    when: Literal["before", "at", "from"] = "from"
    moment: str = "given"


class Piece(NamedTuple):
    """A term of an equation, or a sign."""

    width: float
    height: float
    items: tuple[Drawn, ...]


class Words(NamedTuple):
    text: str
    kind: Literal["heading", "note"] = "note"


Block = Words | tuple[Piece, ...]  # words have lines of their own, and equations wrap as the words of a sentence do
Panel = tuple[Block, ...]


class Frame(NamedTuple):
    moment: str  # the same whatever the window and the loss, as in "backward cell_0_2"
    caption: str
    panel: Panel
    has_board: bool  # a tall panel takes its place
    focus: float  # the x that a narrow screen keeps in view
    ops: Panel | None  # the moment's cell, op by op


class Deck(NamedTuple):
    cues: tuple[tuple[Cue, ...], ...]  # in groups, which decks have in common
    frames: tuple[Frame, ...]


def text_at(at: Point, text: str, colour: str = INK, kind: str = "note", bold: bool = False) -> Text:
    return Text(at, (Line(text, FONT_SIZE, colour, bold),), kind)


def text_width(text: str) -> int:
    """`width_of` is generous, and a frame's labels are mostly small letters and spaces."""
    return round(0.9 * width_of(text, FONT_SIZE))
