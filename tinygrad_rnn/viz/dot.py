"""Writing DOT. All text goes through `label`, so that none is ever read as markup."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from .figure import Figure
from .scene import Arrow, Item, Line, Point, Shape, Text, toward
from .style import FONT, FORWARD, PAPER, for_dark_paper
from .text import LOWER, RAISE, visible, width_of

_COLOUR = re.compile(r'(?<=(?:COLOR|color)=")#[0-9A-F]{6}(?=")')
_SUBSCRIPT = re.compile(f"{LOWER}([^{RAISE}]+){RAISE}")


class _Markup(str):
    pass


def label(*lines: Line, align: str = "CENTER", width: float = 0) -> str:
    rows = []
    cell = "<TD>" if align == "CENTER" else f'<TD ALIGN="{align}" WIDTH="{width:.0f}">'
    for line in lines:
        # Graphviz expands \N and its kin even in HTML labels, and its parser fails on a lone ].
        parts = [html.escape(visible(part, keep_spaces=True), quote=False) for part in _SUBSCRIPT.split(line.text)]
        text = "".join(f"<SUB>{part}</SUB>" if i % 2 else part for i, part in enumerate(parts))
        text = text.replace("\\", "\\\\") or " "
        text = text.replace("]", "&#93;").replace('="', "=&quot;")
        text = f"<B>{text}</B>" if line.bold else text
        rows.append(f'<TR>{cell}<FONT POINT-SIZE="{line.size:g}" COLOR="{line.colour}">{text}</FONT></TD></TR>')
    return _Markup(f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{"".join(rows)}</TABLE>>' if rows else '""')


class Dot:
    """A graph for Graphviz to lay out. `kind` is each element's class, in the DOT and in the SVG."""

    def __init__(self, name: str, pad: float = 0.25, **attributes: Any) -> None:
        self._lines = [
            f"digraph {name} {{",
            f"graph [{_attributes(fontname=FONT, bgcolor=PAPER, pad=pad, **attributes)}]",
            f"node [{_attributes(fontname=FONT, shape='box', style='rounded,filled', fillcolor=PAPER)}]",
            f"edge [{_attributes(fontname=FONT, color=FORWARD)}]",
        ]

    def node(self, name: str, kind: str, *lines: Line, **attributes: Any) -> None:
        self._lines.append(f"{name} [{_attributes(**{'class': kind, 'label': label(*lines)} | attributes)}]")

    def edge(self, tail: str, head: str, kind: str, **attributes: Any) -> None:
        self._lines.append(f"{tail} -> {head} [{_attributes(**{'class': kind}, **attributes)}]")

    def subgraph(self, name: str, nodes: Iterable[str], **attributes: Any) -> None:
        self._lines.append(f"subgraph {name} {{ graph [{_attributes(**attributes)}] {' '.join(nodes)} }}")

    def figure(self, dark: bool = False) -> Figure:
        source = "\n".join([*self._lines, "}\n"])
        return Figure(_COLOUR.sub(lambda match: for_dark_paper(match[0]), source) if dark else source)


class PinnedDot(Dot):
    """Items at fixed places, so that Graphviz only draws them. No text is smaller than `least_font`."""

    def __init__(self, name: str, items: Iterable[Item], margin: float, least_font: float = 0) -> None:
        super().__init__(name, margin / 72, margin=0, layout="nop2", outputorder="nodesfirst")
        self._least_font = least_font
        for item in items:
            if isinstance(item, Shape):
                self._shape(item)
            elif isinstance(item, Text):
                self._text(item)
            else:
                self._arrow(item)

    def _legible(self, *lines: Line) -> list[Line]:
        return [line._replace(size=max(line.size, self._least_font)) for line in lines]

    def _shape(self, shape: Shape) -> None:
        box = shape.box
        styles = ["rounded" if shape.form == "rounded" else "", "filled" if shape.fill else "", shape.dashes]
        self.node(
            box.name or f"shape{len(self._lines)}",
            shape.kind,
            *self._legible(*shape.lines),
            pos=_points([(box.x, box.y)]),
            width=box.width / 72,
            height=box.height / 72,
            fixedsize="shape",
            margin=0,
            shape="circle" if shape.form == "circle" else "box",
            style=",".join(filter(None, styles)),
            fillcolor=shape.fill or PAPER,
            color=shape.outline or shape.fill or PAPER,
            penwidth=shape.pen if shape.outline else 0,
        )

    def _text(self, text: Text) -> str:
        name, (x, y), lines = f"text{len(self._lines)}", text.at, self._legible(*text.lines)
        written = label(*lines)
        if text.align != "centre":  # Graphviz places by the centre, so give the text a box that is wide enough
            width = max(width_of(line.text, line.size * (1.15 if line.bold else 1)) for line in lines)
            x += width / 2 if text.align == "left" else -width / 2
            written = label(*lines, align=text.align.upper(), width=width)
        self.node(name, text.kind, label=written, pos=_points([(x, y)]), shape="plain", style="")
        return name

    def _arrow(self, arrow: Arrow) -> None:
        tail, head = arrow.ends or [self._text(Text(arrow.path[end], (), "anchor")) for end in (0, -1)]
        size = 0.6 + 0.08 * arrow.width
        look: dict[str, Any] = {"pos": _spline(arrow, 10 * size), "penwidth": arrow.width, "arrowsize": size}
        look |= {"color": arrow.colour, "style": arrow.dashes, "arrowhead": arrow.tip}
        if arrow.meaning:
            look["tooltip"] = arrow.meaning
        if arrow.label and arrow.label.text and arrow.label_at:
            look |= {"label": label(*self._legible(arrow.label)), "lp": _points([arrow.label_at])}
        self.edge(tail, head, arrow.kind, **look)


def _spline(arrow: Arrow, tip_length: float) -> str:
    """Straight pieces, as Graphviz's Bézier curves. An arrow's line ends where its tip begins."""
    corners = [a for a, b in pairwise(arrow.path) if math.dist(a, b) > 0.5]
    end, before, tip = arrow.path[-1], corners[-1], ""
    if arrow.tip != "none":
        point = toward(end, before, arrow.width)  # a wide pen draws the point past its place
        end, tip = toward(point, before, min(tip_length, math.dist(point, before))), f"e,{_points([point])} "
    pieces = [point for a, b in pairwise([*corners, end]) for point in (a, b, b)]
    return tip + _points([corners[0], *pieces])


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _attributes(**attributes: Any) -> str:
    def written(value: Any) -> str:
        if isinstance(value, _Markup):
            return value
        return f"{value:.3f}" if isinstance(value, float) else f'"{value}"'

    return " ".join(f"{name}={written(value)}" for name, value in attributes.items())
