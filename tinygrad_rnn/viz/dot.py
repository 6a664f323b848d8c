"""Writing DOT. All text goes through `label`, so that none is ever read as markup."""

import html
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from .figure import Figure
from .style import FONT, FORWARD, INK
from .text import visible

Point = tuple[float, float]


class Line(NamedTuple):
    text: str
    size: float = 11
    colour: str = INK
    bold: bool = False


class _Markup(str):
    pass


def label(*lines: Line) -> str:
    rows = []
    for line in lines:
        # Graphviz expands \N and its kin even in HTML labels.
        text = html.escape(visible(line.text, keep_spaces=True), quote=False).replace("\\", "\\\\") or " "
        text = text.replace("]", "&#93;")  # its parser fails on a lone one
        text = f"<B>{text}</B>" if line.bold else text
        rows.append(f'<TR><TD><FONT POINT-SIZE="{line.size:g}" COLOR="{line.colour}">{text}</FONT></TD></TR>')
    return _Markup(f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{"".join(rows)}</TABLE>>' if rows else '""')


@dataclass(frozen=True)
class Box:
    """A named rectangle, by its centre. Units are points, and y grows upward."""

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


class Dot:
    """A graph for Graphviz to lay out. `kind` is each element's class, in the DOT and in the SVG."""

    def __init__(self, name: str, **attributes: Any) -> None:
        self._lines = [
            f"digraph {name} {{",
            f"graph [{_attributes(fontname=FONT, bgcolor='white', pad=0.25, **attributes)}]",
            f"node [{_attributes(fontname=FONT, shape='box', style='rounded,filled', fillcolor='white')}]",
            f"edge [{_attributes(fontname=FONT, color=FORWARD)}]",
        ]

    def node(self, name: str, kind: str, *lines: Line, **attributes: Any) -> None:
        self._lines.append(f"{name} [{_attributes(**{'class': kind}, label=label(*lines), **attributes)}]")

    def edge(self, tail: str, head: str, kind: str, **attributes: Any) -> None:
        self._lines.append(f"{tail} -> {head} [{_attributes(**{'class': kind}, **attributes)}]")

    @contextmanager
    def subgraph(self, name: str, **attributes: Any) -> Iterator[None]:
        self._lines.append(f"subgraph {name} {{ graph [{_attributes(**attributes)}]")
        yield
        self._lines.append("}")

    def figure(self) -> Figure:
        return Figure("\n".join([*self._lines, "}\n"]))


class Canvas(Dot):
    """A graph in which everything is pinned, so that Graphviz only draws it."""

    def __init__(self, name: str) -> None:
        super().__init__(name, layout="nop2", outputorder="nodesfirst")
        self._anonymous = 0

    def box(self, box: Box, kind: str, *lines: Line, **attributes: Any) -> None:
        size = {"width": box.width / 72, "height": box.height / 72, "fixedsize": "shape"}
        self.node(box.name, kind, *lines, pos=_points([(box.x, box.y)]), margin=0, **size, **attributes)

    def text(self, x: float, y: float, *lines: Line, kind: str = "note") -> str:
        self._anonymous += 1
        name = f"text{self._anonymous}"
        self.node(name, kind, *lines, pos=_points([(x, y)]), shape="plain", style="")
        return name

    def arrow(self, tail: str, head: str, kind: str, path: Sequence[Point], width: float = 1.1, **more: Any) -> None:
        """An edge along these corners. With `lp`, a point, its label is pinned there."""
        size = 0.6 + 0.08 * width
        corners = [a for a, b in pairwise(path) if math.dist(a, b) > 0.5]
        tip, before = path[-1], corners[-1]
        if more.get("arrowhead") != "none":
            # A wide pen draws the head's point past its place, so stop short by as much.
            tip = toward(tip, before, width)
            corners.append(toward(tip, before, min(10 * size, math.dist(tip, before))))
        else:
            corners.append(tip)
        spline = [corners[0], *(point for a, b in pairwise(corners) for point in (a, b, b))]
        pos = ("" if more.get("arrowhead") == "none" else f"e,{_points([tip])} ") + _points(spline)
        if "lp" in more:
            more["lp"] = _points([more["lp"]])
        self.edge(tail, head, kind, pos=pos, penwidth=width, arrowsize=size, **more)

    def rule(self, kind: str, path: Sequence[Point], **more: Any) -> None:
        """A line or an arrow between no two nodes."""
        self.arrow(self.text(*path[0], kind="anchor"), self.text(*path[-1], kind="anchor"), kind, path, **more)


def toward(start: Point, end: Point, distance: float) -> Point:
    part = distance / math.dist(start, end)
    return start[0] + part * (end[0] - start[0]), start[1] + part * (end[1] - start[1])


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _attributes(**attributes: Any) -> str:
    def written(value: Any) -> str:
        return value if isinstance(value, _Markup) else f"{value:.3f}" if isinstance(value, float) else f'"{value}"'

    return " ".join(f"{name}={written(value)}" for name, value in attributes.items())
