"""The grid's arrows. A value and its gradient travel side by side, in opposite directions."""

import math
from collections import Counter, defaultdict

from ...norms import joint_norm, norm
from ...tensors import Array
from ..layout.wiring import Path, Wire, Wiring
from ..pen import Pen, stop_bar
from ..scene import Arrow, Box, Dashes, Item, Line, Point, Shape, Text, toward
from ..style import ATTENTION, FORWARD, GRADIENT
from ..text import number, width_of


class Arrows:
    """`items` holds them. A stop bar stands `to_the_stop` from its cell, and numbers get room for a `font`."""

    def __init__(self, wiring: Wiring, to_the_stop: float, font: float) -> None:
        self.wiring, self.run, self.to_the_stop, self.font = wiring, wiring.run, to_the_stop, font
        self.norms = {wire: size for wire in wiring.wires if (size := self._norm(wire)) is not None}
        self.pen, self.items = Pen(self.norms.values()), list[Item]()
        for wire in wiring.going("along"):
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

    def _half_a_number(self, wire: Wire) -> float:
        return width_of(number(self.norms.get(wire, 0)), self.font) / 2

    def _upward(self) -> None:
        sizes, detours = self.wiring.sizes, self.wiring.going("detour")
        detours_in, detours_out = Counter(wire.target for wire in detours), Counter(wire.source for wire in detours)
        with_a_skip = {wire.source.x for wire in detours if wire.source.x == wire.target.x}
        for wire in self.wiring.going("rising", "detour"):
            source, target, x0, x1 = wire.source, wire.target, wire.middle[0][0], wire.middle[-1][0]
            path, is_detour = wire.forward if wire in self.norms else wire.middle, wire.way == "detour"
            note_at = path[-1][0] - 12 - width_of(self.note(wire), 10) / 2, target.bottom - (32 if is_detour else 20)
            self._forward(wire, path, note_at)

            beside = sizes.apart + 6 + self._half_a_number(wire)
            is_crowded = (detours_in[target] or detours_out[source]) and source.x == target.x
            on_left = -sizes.port_pitch < x1 - target.x < 0 or (is_crowded and not is_detour)
            at: Point | None = x1 + (-beside if on_left else beside), target.bottom - 34
            if is_detour and (self.note(wire) or detours_in[target] > 1):  # it stands where the way is its own
                starts_alone = detours_out[source] == 1 and source.x not in with_a_skip
                at = (x0 + beside, source.top + 34) if starts_alone else None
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
                line = Arrow(wire.middle, f"forward {note}", (wire.source.name, target.name), colour=ATTENTION)
                self.items += line, Shape(Box("", x, y, 6, 6), "junction", fill=ATTENTION, form="circle")
                seen[x] += 1
                x += 10 + 44 * (seen[x] - 1)
                at = x + 8 + self._half_a_number(wire), y - 15
                self._gradient(wire, ((x, y - 4), (x, y - 32)), at, f"gradient {note}")
            self.items.append(Text((min(seen) - 10, y), (Line(self.note(own[0]), 10, ATTENTION),), align="right"))

    def _forward(self, wire: Wire, path: Path, note_at: Point) -> None:
        ends, note = (wire.source.name, wire.target.name), Line(self.note(wire), 10, FORWARD)
        dashes: Dashes = "dashed" if wire.way == "detour" else "solid"
        self.items.append(Arrow(path, "forward", ends, dashes=dashes, label=note, label_at=note_at))

    def _gradient(self, wire: Wire, path: Path, at: Point | None, kind: str = "gradient") -> None:
        tail, head = wire.target.name, wire.source.name
        if is_cut := any(self.run.links[link].passage == "cut" for link in wire.links):
            bar, path = stop_bar(f"stop_{head}_{tail}", path, self.to_the_stop if wire.way == "along" else 42)
            self.items.append(bar)
            if wire.way == "along" and math.dist(path[-1], wire.back[-1]) > 52:
                self.items.append(Text(toward(path[-1], path[0], -30), (Line("no grad", 9, GRADIENT),)))
            head = bar.box.name
        if (size := self.norms.get(wire)) is not None:
            arrow = self.pen.arrow(path, size, is_cut)
            text = Line(number(size), 10.5, FORWARD if size == 0 else arrow.colour, bold=not math.isfinite(size))
            self.items.append(arrow._replace(kind=kind, ends=(tail, head), label=text, label_at=at))
