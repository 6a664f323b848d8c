"""The grid's arrows. A value and its gradient travel side by side, in opposite directions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .dot import Box, Canvas, Line, Point, label, toward
from .style import FAINT, FORWARD, GRADIENT, INK
from .text import number, width_of

APART = 7  # from the middle of a pair of arrows to each
PORT_PITCH = 46
CORNER = 31  # from the middle of a box's edge to where its detours attach


@dataclass
class Wire:
    """What goes between two boxes. `norm` is None where no gradient is known or can go."""

    source: Box
    target: Box
    norm: float | None
    cut: bool = False
    name: str = ""


@dataclass
class Riser(Wire):
    """A wire that enters its target from below: straight across `zone` if it has one, else around the boxes."""

    zone: tuple[float, float] | None = None
    note: str = ""


class Pen:
    """Draws wires, with widths on a log scale that spans the norms given."""

    def __init__(self, canvas: Canvas, norms: Iterable[float | None], to_the_stop: float) -> None:
        self.canvas, self.to_the_stop = canvas, to_the_stop
        sizes = [math.log10(norm) for norm in norms if norm is not None and 0 < norm < math.inf]
        self.high = max(sizes, default=0)
        self.low = min(min(sizes, default=0), self.high - 1)

    def style(self, norm: float) -> dict[str, Any]:
        if norm == 0:
            return {"width": 1.0, "color": FAINT, "style": "dotted", "arrowhead": "empty"}
        if not math.isfinite(norm):
            return {"width": 5.0, "color": INK, "style": "dashed"}
        return {"width": 0.8 + 3.6 * (math.log10(norm) - self.low) / (self.high - self.low), "color": GRADIENT}

    def lane(self, wire: Wire, y: float) -> None:
        rightward = wire.source.x < wire.target.x
        start, end = (wire.source.right, wire.target.left) if rightward else (wire.source.left, wire.target.right)
        near_end = end + (-35 if rightward else 35)
        named = _labelled(Line(wire.name, 10, FORWARD), (near_end, y + APART + 8))
        forward = [(start, y + APART), (end, y + APART)]
        self.canvas.arrow(wire.source.name, wire.target.name, "forward", forward, **named)
        self._gradient(wire, [(end, y - APART + 1), (start, y - APART + 1)], (near_end, y - APART - 12))

    def risers(self, risers: Sequence[Riser]) -> None:
        leaves, enters = _ports(risers, leaving=True), _ports(risers, leaving=False)
        detours_in = Counter(riser.target for riser in risers if not riser.zone)
        detours_out = Counter(riser.source for riser in risers if not riser.zone)
        for riser in risers:
            source, target = riser.source, riser.target
            x0, x1 = leaves[id(riser)], enters[id(riser)]
            if riser.zone and target.width > source.width and target.left < x0 < target.right:
                x1 = x0
            elif riser.zone and source.width > target.width:
                x0 = x1
            shift = 0 if riser.norm is None else APART
            look = _labelled(Line(riser.note, 10, FORWARD), (x1 - 46, target.bottom - 32))
            look |= {} if riser.zone else {"style": "dashed"}
            self.canvas.arrow(source.name, target.name, "forward", _route(riser, x0, x1, -shift), **look)
            beside = APART + 6 + width_of(number(riser.norm or 0), 10) / 2
            crowded = (detours_in[target] or detours_out[source]) and source.x == target.x
            on_left = -PORT_PITCH < x1 - target.x < 0 or (riser.zone and crowded)
            at: Point | None = x1 + (-beside if on_left else beside), target.bottom - 34
            if not riser.zone and detours_in[target] > 1:  # the number stands where the way is its own
                at = (x0 + beside, source.top + 34) if detours_out[source] == 1 and source.x != target.x else None
            self._gradient(riser, _route(riser, x0, x1, shift)[::-1], at)

    def _gradient(self, wire: Wire, path: list[Point], at: Point | None) -> None:
        head = wire.source.name
        if wire.cut:
            bend = next(point for point in path if math.dist(point, path[0]) > 1)
            level = bend[1] == path[0][1]
            stop = toward(path[0], bend, min(self.to_the_stop if level else 42, math.dist(path[0], bend)))
            head = f"stop_{wire.source.name}_{wire.target.name}_{round(stop[1])}"
            bar = Box(head, *stop, *((4, 20) if level else (20, 4)))
            self.canvas.box(bar, "detach", style="filled", fillcolor=GRADIENT, color=GRADIENT)
            if level:
                self.canvas.text(*toward(stop, path[0], -28), Line("no grad", 9, GRADIENT))
            path = [path[0], toward(stop, path[0], 2)]
        if wire.norm is not None:
            style = self.style(wire.norm)
            colour = FORWARD if wire.norm == 0 else style["color"]
            text = Line(number(wire.norm), 10.5, colour, bold=not math.isfinite(wire.norm))
            self.canvas.arrow(
                wire.target.name, head, "gradient", path, tooltip=text.text, **style, **_labelled(text, at)
            )


def _labelled(text: Line, at: Point | None) -> dict[str, Any]:
    return {"label": label(text), "lp": at} if text.text and at else {}


def _ports(risers: Sequence[Riser], leaving: bool) -> dict[int, float]:
    """Spread the straight wires along each box's edge, in the order of their other ends. Detours keep to a corner."""
    straight: dict[Box, list[Riser]] = defaultdict(list)
    for riser in sorted(risers, key=lambda riser: (riser.target if leaving else riser.source).x):
        if riser.zone:
            straight[riser.source if leaving else riser.target].append(riser)
    ports = {}
    for box, own in straight.items():
        pitch = min(PORT_PITCH, box.width / len(own))
        ports.update({id(riser): box.x + pitch * (i - (len(own) - 1) / 2) for i, riser in enumerate(own)})
    for riser in risers:
        box, side = (riser.source, 1) if leaving else (riser.target, -1 if riser.source.x < riser.target.x else 1)
        ports.setdefault(id(riser), box.x + side * CORNER * (box in straight))
    return ports


def _route(riser: Riser, x0: float, x1: float, shift: float) -> list[Point]:
    """From the source to the target, `shift` to the right of the middle line."""
    source, target = riser.source, riser.target
    start, end = (x0 + shift, source.top), (x1 + shift, target.bottom)
    if riser.zone:
        low, high = riser.zone
        return [start, end] if x0 == x1 else [start, (start[0], low), (end[0], high), end]
    side, half = (1 if target.x >= source.x else -1), shift / 2
    above, below = source.top + 19 - side * half, target.bottom - 18 - side * half
    gutter = source.x + side * (source.width / 2 + 30) + (half if above < below else -half)
    return [start, (start[0], above), (gutter, above), (gutter, below), (end[0], below), end]
