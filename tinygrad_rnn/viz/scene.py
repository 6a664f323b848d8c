"""A picture as geometry: shapes, text and arrows at fixed places, painted in order. Renderers only write it out.

Units are points, and y grows upward.
"""

import math
from typing import Literal, NamedTuple

from .style import FORWARD, INK, PAPER

Point = tuple[float, float]
Dashes = Literal["solid", "dashed", "dotted"]


class Line(NamedTuple):
    text: str
    size: float = 11
    colour: str = INK
    bold: bool = False


class Box(NamedTuple):
    """A named rectangle, by its centre."""

    name: str
    x: float
    y: float
    width: float
    height: float

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def right(self) -> float:
        return self.x + self.width / 2

    @property
    def bottom(self) -> float:
        return self.y - self.height / 2

    @property
    def top(self) -> float:
        return self.y + self.height / 2


class Shape(NamedTuple):
    """`kind`, here and below, is the element's class in the DOT and in the SVG."""

    box: Box
    kind: str
    lines: tuple[Line, ...] = ()
    fill: str | None = PAPER
    outline: str | None = None
    pen: float = 1
    dashes: Dashes = "solid"
    form: Literal["rounded", "square", "circle"] = "rounded"


class Text(NamedTuple):
    at: Point
    lines: tuple[Line, ...]
    kind: str = "note"
    align: Literal["left", "centre", "right"] = "centre"


class Arrow(NamedTuple):
    path: tuple[Point, ...]
    kind: str
    ends: tuple[str, str] | None = None  # the names of the boxes that it joins
    width: float = 1.1
    colour: str = FORWARD
    dashes: Dashes = "solid"
    tip: Literal["normal", "empty", "none"] = "normal"
    label: Line | None = None
    label_at: Point | None = None
    meaning: str = ""  # its tooltip


Item = Shape | Text | Arrow


def toward(start: Point, end: Point, distance: float) -> Point:
    part = distance / math.dist(start, end)
    return start[0] + part * (end[0] - start[0]), start[1] + part * (end[1] - start[1])
