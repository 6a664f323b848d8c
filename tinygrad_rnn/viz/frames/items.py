"""What frames are made of, beside a scene's shapes, text and arrows.

These items hold keys and no numbers. A slide looks the numbers up once; the player, whenever a loss is chosen.
As in a scene, y grows upward. The top left corner of the board, and of each piece, is (0, 0).
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..scene import Arrow, Box, Item, Point
from ..worked.data import Key

WIDTH, HEIGHT = 1280, 720
FONT_SIZE = 16  # the smallest: 1/45 of the height
BOARD_HEIGHT, PANEL_HEIGHT = 330, 306
NUMBER_HEIGHT = 22
MOST_NUMBERS = 4  # along each side of a table; a larger one is a heat map

Sum = tuple[Key, ...]


@dataclass(frozen=True)
class Table:
    """The sum of some tables, as numbers or as a heat map. Its label and its scale stand above it."""

    box: Box
    keys: Sum
    shape: tuple[int, ...]
    is_gradient: bool
    as_numbers: bool
    label: str
    meaning: str
    digits_with: tuple[Sum, ...] = ()  # tables that share its power of ten, so that they can be added by eye
    shade_with: tuple[Sum, ...] = ()
    scale_at: Point | None = None  # if not after its label


@dataclass(frozen=True)
class GradientArrow:
    """Its width shows the joint norm of its keys."""

    arrow: Arrow
    keys: Sum
    meaning: str
    number_at: Point | None = None


@dataclass(frozen=True)
class Bar:
    """One norm among its peers. The largest of them fills the box."""

    box: Box
    key: Key
    peers: Sum
    colour: str
    has_number: bool
    meaning: str


@dataclass(frozen=True)
class Hint:
    """A place that the player explains when it is pointed at, and that may open a cell or choose a loss."""

    box: Box
    meaning: str
    cell: str | None = None
    loss: str | None = None


Drawn = Item | Table | GradientArrow | Bar | Hint


class Cue(NamedTuple):
    item: Drawn
    frames: range  # in which it is on the board


class Piece(NamedTuple):
    """A term of an equation. A line of pieces wraps as words do."""

    width: float
    height: float
    items: tuple[Drawn, ...]


class Words(NamedTuple):
    """A "verdict" is about the whole loss, so the player hides it when one step's is chosen."""

    text: str
    kind: Literal["heading", "note", "verdict"] = "note"


PanelLine = Words | tuple[Piece, ...]


class Panel(NamedTuple):
    width: float
    lines: tuple[PanelLine, ...]
    spacing: float = 3  # between lines


class Frame(NamedTuple):
    name: str  # the same whatever the window, as in "backward cell_0_2"
    tick: str  # on the timeline
    caption: str
    panels: tuple[Panel, ...]
    focus: float  # the x that a narrow screen keeps in view
    cell: str | None = None


class Deck(NamedTuple):
    cues: list[Cue]
    frames: list[Frame]
