"""The grid's arrows. A value and its gradient travel side by side, in opposite directions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..scene import Arrow, Box, Dashes, Line, Point, Scene, Shape, Text, toward
from ..style import ATTENTION, FAINT, FORWARD, GRADIENT, INK
from ..text import number, width_of
from .wiring import Wire

APART = 7  # from the middle of a pair of arrows to each
PORT_PITCH = 46
CORNER = 31  # from the middle of a box's edge to where its detours attach
THINNEST, THICKEST = 0.8, 4.4


class Pen:
    """Draws wires, with widths on a log scale that spans the norms given."""

    def __init__(self, scene: Scene, norms: Iterable[float | None], to_the_stop: float) -> None:
        self.scene, self.to_the_stop = scene, to_the_stop
        exponents = [math.log10(norm) for norm in norms if norm is not None and 0 < norm < math.inf]
        self.high = max(exponents, default=0)
        self.low = min(min(exponents, default=0), self.high - 1)

    def gradient_arrow(self, path: Sequence[Point], kind: str, norm: float) -> Arrow:
        if norm == 0:
            return Arrow(path, kind, width=1.0, colour=FAINT, dashes="dotted", tip="empty")
        if not math.isfinite(norm):
            return Arrow(path, kind, width=5.0, colour=INK, dashes="dashed")
        share = (math.log10(norm) - self.low) / (self.high - self.low)
        return Arrow(path, kind, width=THINNEST + (THICKEST - THINNEST) * share, colour=GRADIENT)

    def lane(self, wire: Wire) -> None:
        rightward, y = wire.source.x < wire.target.x, wire.y
        start, end = (wire.source.right, wire.target.left) if rightward else (wire.source.left, wire.target.right)
        label_x = end + math.copysign(min(35, abs(end - start) / 2), start - end)
        self._forward(wire, [(start, y + APART), (end, y + APART)], (label_x, y + APART + 8))
        self._gradient(wire, [(end, y - APART + 1), (start, y - APART + 1)], (label_x, y - APART - 12))

    def risers(self, risers: Sequence[Wire]) -> None:
        leaves, enters = _ports(risers, leaving=True), _ports(risers, leaving=False)
        detours_in = Counter(riser.target for riser in risers if not riser.zone)
        detours_out = Counter(riser.source for riser in risers if not riser.zone)
        for riser in risers:
            source, target = riser.source, riser.target
            x0, x1 = leaves[riser], enters[riser]
            if riser.zone and target.width > source.width and target.left < x0 < target.right:
                x1 = x0
            elif riser.zone and source.width > target.width:
                x0 = x1
            shift = 0 if riser.norm is None else APART
            note_at = x1 - 12 - shift - width_of(riser.note, 10) / 2, target.bottom - (32 if not riser.zone else 20)
            self._forward(riser, _route(riser, x0, x1, -shift), note_at, dashed=not riser.zone)

            beside = APART + 6 + width_of(number(riser.norm or 0), max(10, self.scene.least_font)) / 2
            crowded = (detours_in[target] or detours_out[source]) and source.x == target.x
            on_left = -PORT_PITCH < x1 - target.x < 0 or (riser.zone and crowded)
            at: Point | None = x1 + (-beside if on_left else beside), target.bottom - 34
            if not riser.zone and (riser.note or detours_in[target] > 1):  # it stands where the way is its own
                at = (x0 + beside, source.top + 34) if detours_out[source] == 1 and source.x != target.x else None
            self._gradient(riser, _route(riser, x0, x1, shift)[::-1], at)

    def rails(self, wires: Sequence[Wire], busy: set[Box]) -> None:
        """Each source sends a line up, and each target has a rail across. Where they meet stands that link's gradient.

        A line keeps to the side of a box in `busy`, which has other wires on top.
        """
        by_target: dict[Box, list[Wire]] = defaultdict(list)
        for wire in wires:
            by_target[wire.target].append(wire)
        for target, own in by_target.items():
            ways_up = [_way_up(wire, wire.source in busy) for wire in own]
            seen: Counter[float] = Counter()
            for wire, way_up in zip(own, ways_up):
                x, y = way_up[-1][0], wire.y
                path = [*way_up, (x, y), *_way_in(wire)]
                self.scene.add(Arrow(path, f"forward {wire.note}", (wire.source.name, target.name), colour=ATTENTION))
                dot = Box(f"junction_{len(self.scene.items)}", x, y, 6, 6)
                self.scene.add(Shape(dot, "junction", fill=ATTENTION, form="circle"))
                x, seen[x] = x + 10 + 44 * seen[x], seen[x] + 1
                beside = 8 + width_of(number(wire.norm or 0), 10.5) / 2
                self._gradient(wire, [(x, y - 4), (x, y - 32)], (x + beside, y - 15), f"gradient {wire.note}")
            left = min(way_up[-1][0] for way_up in ways_up) - 10
            self.scene.add(Text((left, own[0].y), [Line(own[0].note, 10, ATTENTION)], align="right"))

    def _forward(self, wire: Wire, path: list[Point], note_at: Point, dashed: bool = False) -> None:
        ends, note = (wire.source.name, wire.target.name), Line(wire.note, 10, FORWARD)
        dashes: Dashes = "dashed" if dashed else "solid"
        self.scene.add(Arrow(path, "forward", ends, dashes=dashes, label=note, label_at=note_at))

    def _gradient(self, wire: Wire, path: list[Point], at: Point | None, kind: str = "gradient") -> None:
        head, meaning = wire.source.name, "Norm of the gradient that comes back this way:"
        if wire.cut:
            head, path = self._stop_bar(wire, path)
            meaning = "Norm of the gradient that the cut stops:"
        if wire.norm is not None:
            arrow = self.gradient_arrow(path, kind, wire.norm)
            colour = FORWARD if wire.norm == 0 else arrow.colour
            text = Line(number(wire.norm), 10.5, colour, bold=not math.isfinite(wire.norm))
            ends = wire.target.name, head
            self.scene.add(replace(arrow, ends=ends, label=text, label_at=at, number=wire.norm, meaning=meaning))

    def _stop_bar(self, wire: Wire, path: list[Point]) -> tuple[str, list[Point]]:
        """The bar's name, and the path as far as the bar."""
        bend = next(point for point in path if math.dist(point, path[0]) > 1)
        is_level = bend[1] == path[0][1]
        stop = toward(path[0], bend, min(self.to_the_stop if is_level else 42, math.dist(path[0], bend)))
        size = (4, 20) if is_level else (20, 4)
        bar = Box(f"stop_{wire.source.name}_{wire.target.name}_{round(stop[1])}", *stop, *size)
        self.scene.add(Shape(bar, "detach", fill=GRADIENT, form="square"))
        if is_level and math.dist(stop, bend) > 50:
            self.scene.add(Text(toward(stop, path[0], -28), [Line("no grad", 9, GRADIENT)]))
        return bar.name, [path[0], toward(stop, path[0], 2)]


def _way_up(wire: Wire, is_busy: bool) -> list[Point]:
    source = wire.source
    if wire.covered[0]:
        return [(source.right, source.top - 6), (source.right + 12, source.top - 6)]
    return [(source.right - 10 if is_busy else source.x - 20, source.top)]


def _way_in(wire: Wire) -> list[Point]:
    """From the rail down to a cell, or up to an output."""
    target = wire.target
    if wire.covered[1]:
        return [(target.left - 16, wire.y), (target.left - 16, target.top - 6), (target.left, target.top - 6)]
    return [(target.left + 14, wire.y), (target.left + 14, target.top if target.y < wire.y else target.bottom)]


def _ports(risers: Sequence[Wire], leaving: bool) -> dict[Wire, float]:
    """Spread the straight wires along each box's edge, in the order of their other ends. Detours keep to a corner."""
    straight: dict[Box, list[Wire]] = defaultdict(list)
    for riser in sorted(risers, key=lambda riser: (riser.target if leaving else riser.source).x):
        if riser.zone:
            straight[riser.source if leaving else riser.target].append(riser)
    ports = {}
    for box, own in straight.items():
        pitch = min(PORT_PITCH, box.width / len(own))
        ports.update({riser: box.x + pitch * (i - (len(own) - 1) / 2) for i, riser in enumerate(own)})
    for riser in risers:
        box = riser.source if leaving else riser.target
        side = -1 if not leaving and riser.source.x < riser.target.x else 1
        ports.setdefault(riser, box.x + side * CORNER if box in straight else box.x)
    return ports


def _route(riser: Wire, x0: float, x1: float, shift: float) -> list[Point]:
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
