"""The grid's arrows. A value and its gradient travel side by side, in opposite directions."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...norms import joint_norm, norm
from ...tensors import Array
from ..layout.wiring import Path, Wire, Wiring
from ..scene import Arrow, Box, Dashes, Line, Point, Scene, Shape, Text, toward
from ..style import ATTENTION, FAINT, FORWARD, GRADIENT, INK
from ..text import number, width_of

THINNEST, THICKEST = 0.8, 4.4


class Pen:
    """Draws the wires, with widths on a log scale that spans their gradients' norms."""

    def __init__(self, scene: Scene, wiring: Wiring, to_the_stop: float) -> None:
        self.scene, self.wiring, self.run, self.to_the_stop = scene, wiring, wiring.run, to_the_stop
        self.norms = {wire: size for wire in wiring.wires if (size := self._norm(wire)) is not None}
        exponents = [math.log10(size) for size in self.norms.values() if 0 < size < math.inf]
        self.high = max(exponents, default=0)
        self.low = min(min(exponents, default=0), self.high - 1)

    def gradient_arrow(self, path: Sequence[Point], kind: str, norm: float) -> Arrow:
        if norm == 0:
            return Arrow(path, kind, width=1.0, colour=FAINT, dashes="dotted", tip="empty")
        if not math.isfinite(norm):
            return Arrow(path, kind, width=5.0, colour=INK, dashes="dashed")
        share = (math.log10(norm) - self.low) / (self.high - self.low)
        return Arrow(path, kind, width=THINNEST + (THICKEST - THINNEST) * share, colour=GRADIENT)

    def draw(self) -> None:
        for wire in self.wiring.going("along"):
            (start, high), (end, _), low = *wire.forward, wire.back[0][1]
            x = end + math.copysign(min(35, abs(end - start) / 2), start - end)
            self._forward(wire, wire.forward, (x, high + 8))
            self._gradient(wire, wire.back, (x, low - 13))
        self._upward()
        self._far()

    def note(self, wire: Wire) -> str:
        if not wire.links:
            return ""
        link = self.run.links[wire.links[0]]
        if wire.way == "along":
            row = self.wiring.slots.layer_of(link.source).row
            return link.state_name if len(self.wiring.slots.state_names[row]) > 1 else ""
        if wire.way == "far":
            return "attention" if link.kind == "attention" else "context"
        if link.kind in ("fed back", "query"):
            return link.kind
        return "" if link.state_name == next(iter(self.run.cells[link.source].states)) else link.state_name

    def _norm(self, wire: Wire) -> float | None:
        """What reaches one state adds up; several states' gradients count side by side."""
        if not (gradients := self.run.gradients):
            return None
        if wire.cell and wire.start:
            grad = gradients.starts[wire.cell.id].get(wire.start)
            return None if grad is None else norm(grad)
        by_source: dict[str, Array] = {}
        for link in filter(gradients.links.__contains__, wire.links):
            source = self.run.links[link].source
            by_source[source] = by_source.get(source, 0) + gradients.links[link]
        grads = gradients.inputs[wire.cell.id] if wire.cell else list(by_source.values())
        return joint_norm(grads) if grads else None

    def _upward(self) -> None:
        sizes, detours = self.wiring.sizes, self.wiring.going("detour")
        detours_in, detours_out = Counter(wire.target for wire in detours), Counter(wire.source for wire in detours)
        with_a_skip = {wire.source.x for wire in detours if wire.source.x == wire.target.x}
        for wire in self.wiring.going("rising", "detour"):
            source, target, x0, x1 = wire.source, wire.target, wire.middle[0][0], wire.middle[-1][0]
            path, is_detour = wire.forward if wire in self.norms else wire.middle, wire.way == "detour"
            note_at = path[-1][0] - 12 - width_of(self.note(wire), 10) / 2, target.bottom - (32 if is_detour else 20)
            self._forward(wire, path, note_at)

            beside = sizes.apart + 6 + width_of(number(self.norms.get(wire, 0)), max(10, self.scene.least_font)) / 2
            is_crowded = (detours_in[target] or detours_out[source]) and source.x == target.x
            on_left = -sizes.port_pitch < x1 - target.x < 0 or (is_crowded and not is_detour)
            at: Point | None = x1 + (-beside if on_left else beside), target.bottom - 34
            if is_detour and (self.note(wire) or detours_in[target] > 1):  # it stands where the way is its own
                at = (
                    (x0 + beside, source.top + 34) if detours_out[source] == 1 and source.x not in with_a_skip else None
                )
            self._gradient(wire, wire.back, at)

    def _far(self) -> None:
        """Where a source's line meets a target's rail stands that link's gradient."""
        by_target: dict[Box, list[Wire]] = defaultdict(list)
        for wire in self.wiring.going("far"):
            by_target[wire.target].append(wire)
        for target, own in by_target.items():
            y, seen = self.wiring.layout.rail_y(target), Counter[float]()
            for wire in own:
                x, note = next(x for x, height in wire.middle if height == y), self.note(wire)
                self.scene.add(Arrow(wire.middle, f"forward {note}", (wire.source.name, target.name), colour=ATTENTION))
                dot = Box(f"junction_{len(self.scene.items)}", x, y, 6, 6)
                self.scene.add(Shape(dot, "junction", fill=ATTENTION, form="circle"))
                seen[x] += 1
                x += 10 + 44 * (seen[x] - 1)
                beside = 8 + width_of(number(self.norms.get(wire, 0)), 10.5) / 2
                self._gradient(wire, ((x, y - 4), (x, y - 32)), (x + beside, y - 15), f"gradient {note}")
            self.scene.add(Text((min(seen) - 10, y), [Line(self.note(own[0]), 10, ATTENTION)], align="right"))

    def _forward(self, wire: Wire, path: Path, note_at: Point) -> None:
        ends, note = (wire.source.name, wire.target.name), Line(self.note(wire), 10, FORWARD)
        dashes: Dashes = "dashed" if wire.way == "detour" else "solid"
        self.scene.add(Arrow(path, "forward", ends, dashes=dashes, label=note, label_at=note_at))

    def _gradient(self, wire: Wire, path: Path, at: Point | None, kind: str = "gradient") -> None:
        head, meaning = wire.source.name, "Norm of the gradient that comes back this way:"
        if wire.links and self.run.links[wire.links[0]].passage == "cut":
            head, path = self._stop_bar(wire, path)
            meaning = "Norm of the gradient that the cut stops:"
        if (size := self.norms.get(wire)) is not None:
            arrow = self.gradient_arrow(path, kind, size)
            text = Line(number(size), 10.5, FORWARD if size == 0 else arrow.colour, bold=not math.isfinite(size))
            ends = wire.target.name, head
            self.scene.add(replace(arrow, ends=ends, label=text, label_at=at, number=size, meaning=meaning))

    def _stop_bar(self, wire: Wire, path: Path) -> tuple[str, Path]:
        """The bar's name, and the path as far as the bar."""
        bend = next(point for point in path if math.dist(point, path[0]) > 1)
        is_level = bend[1] == path[0][1]
        stop = toward(path[0], bend, min(self.to_the_stop if is_level else 42, math.dist(path[0], bend)))
        size = (4, 20) if is_level else (20, 4)
        bar = Box(f"stop_{wire.source.name}_{wire.target.name}_{round(stop[1])}", *stop, *size)
        self.scene.add(Shape(bar, "detach", fill=GRADIENT, form="square"))
        if is_level and math.dist(stop, bend) > 50:
            self.scene.add(Text(toward(stop, path[0], -28), [Line("no grad", 9, GRADIENT)]))
        return bar.name, (path[0], toward(stop, path[0], 2))
