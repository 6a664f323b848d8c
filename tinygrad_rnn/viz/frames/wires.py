"""The board's arrows. Each is faint until its value, or its gradient, has travelled along it."""

import math
from dataclasses import replace

from ...tracing.run import Link
from ..layout.wiring import Path, Wire, Wiring
from ..scene import Arrow, Box, Line, Shape, Text, toward
from ..style import ATTENTION, FAINT, FORWARD, GRADIENT, INK, tint
from ..text import LOWER
from ..worked.data import Key
from .backward import Backward
from .items import FONT_SIZE, LINE_HEIGHT, Cue, Drawn, Hint
from .numbers import Digits
from .pieces import text_width
from .sizes import BoardLayout

NOT_YET = tint(FAINT, 0.55)
THINNEST, THICKEST, DECADES = 1.0, 5.0, 3  # an arrow is thinnest this many powers of ten below the largest


class Wires:
    def __init__(self, backward: Backward, layout: BoardLayout, digits: Digits) -> None:
        wording, run, order = backward.wording, backward.run, backward.order
        self.wording, self.layout, self.run, self.order = wording, layout, run, order
        self.grads, self.loss, self.digits = backward.grads, backward.loss, digits
        norms = [self._norm((key,)) for key in self.grads if key.what in ("link norm", "start")]
        self._largest = max(filter(math.isfinite, norms), default=0)
        self._beneath: list[Cue] = []
        self._on_top: list[Cue] = []
        for wire in Wiring(layout, run, wording.inputs).wires:
            if wire.cell is None:
                self._links(wire)
            elif wire.start is None:
                self._forward(Arrow(wire.middle, "forward"), order.forward[wire.cell.id])
            elif wire.source.height >= LINE_HEIGHT - 1:
                self._start(wire, Key("start", wire.cell.id, wire.start))
        self.cues = [*self._beneath, *self._on_top]

    def _show(self, item: Drawn, start: int = 0, stop: int | None = None) -> None:
        """What is shown for one frame only is its subject, and nothing may cover it."""
        cues = self._on_top if stop == start + 1 else self._beneath
        cues.append(Cue(item, range(start, self.order.end if stop is None else stop)))

    def _forward(self, arrow: Arrow, frame: int) -> None:
        self._beneath.insert(0, Cue(replace(arrow, colour=NOT_YET), range(frame)))
        self._show(replace(arrow, width=2.6, colour=INK), frame, frame + 1)
        self._show(replace(arrow, width=1.3), frame + 1)

    def _links(self, wire: Wire) -> None:
        link, order = self.run.links[wire.links[0]], self.order
        if wire.way == "along":
            self._name_of_a_state(link, wire)
        is_output, source = link.target in self.run.outputs, order.stop_of[link.source].id
        target = link.target if is_output else order.stop_of[link.target].id
        made = order.output[target] if is_output else order.forward[target]
        path = wire.middle if _is_one_line(wire) else wire.forward
        arrow = Arrow(path, "forward", dashes="dashed" if link.passage == "choice" else "solid")
        if link.kind in ("attention", "context"):  # there are too many to show at once
            self._show(replace(arrow, kind=f"forward {link.kind}", width=2, colour=ATTENTION), made, made + 1)
        else:
            self._forward(arrow, made)
        if not self.run.gradients or link.passage == "choice":
            return

        arrives = order.backward.get(source)
        leaves = order.error.get(link.target, arrives) if is_output else order.backward.get(target)
        if leaves is None or (is_output and self.loss not in (None, link.target)):
            leaves = order.end  # the chosen loss's gradient never comes this way
        keys = tuple(Key("link norm", number) for number in wire.links)
        if link.passage == "cut":
            self._cut(wire, keys, leaves)
        else:
            self._gradient(wire, keys, leaves, leaves if arrives is None else arrives)
            if arrives is not None and leaves < order.end:
                self._say_where_from(link, wire, arrives)

    def _norm(self, keys: tuple[Key, ...]) -> float:
        return math.hypot(*(x for key in keys if key in self.grads for x in self.grads[key].ravel().tolist()))

    def _sized(self, arrow: Arrow, norm: float, meaning: str) -> Arrow:
        """Its width shows the norm."""
        arrow = replace(arrow, colour=GRADIENT, number=norm, meaning=f"{meaning}, for {self.wording.row()}:")
        if norm == 0:
            return replace(arrow, width=THINNEST, colour=FAINT, dashes="dotted", tip="empty")
        part = 1 + math.log10(norm / self._largest) / DECADES if norm < math.inf else 1
        return replace(arrow, width=THINNEST + (THICKEST - THINNEST) * min(max(part, 0), 1))

    def _gradient(self, wire: Wire, keys: tuple[Key, ...], leaves: int, arrives: int) -> None:
        norm = self._norm(keys)
        arrow = self._sized(
            Arrow(_way_back(wire), "gradient"), norm, "The norm of the gradient that comes back this way"
        )
        if _is_one_line(wire):  # it covers the value's line, so it is there only when it is in use
            for moment in {leaves, arrives} if leaves < self.order.end else ():
                self._show(arrow, moment, moment + 1)
            return
        self._show(Arrow(wire.back, "not yet", colour=NOT_YET), 0, leaves)
        self._show(arrow, leaves)
        (x0, y0), *_, (x1, y1) = wire.back
        if y0 == y1 and abs(x1 - x0) >= 52 and not self.layout.has_numbers and self.layout.sizes.cell_height >= 80:
            size = Line(self.digits.size(norm), FONT_SIZE, GRADIENT)
            self._show(Text(((x0 + x1) / 2, y0 - LINE_HEIGHT / 2 - 3), (size,)), leaves)

    def _say_where_from(self, link: Link, wire: Wire, frame: int) -> None:
        """In the same words as the panel beneath."""
        if (
            self.layout.slots.has_detours
            or wire.way == "far"
            or not self.layout.has_numbers
            or len(self.run.cells[link.source].states) > 1
        ):
            return
        (x0, y0), *_, (x1, y1) = wire.back
        text = "from above"
        half = text_width(text) / 2
        at = x0 + 10 + half if x0 + 2 * half < self.layout.width - 30 else x0 - 28 - half, (y0 + y1) / 2
        if y0 == y1:
            text = f"from {self.wording.steps([self.run.cells[link.target].column])}"
            at = (x0 + x1) / 2, y0 - LINE_HEIGHT + 2
        if y0 != y1 or text_width(text) < abs(x1 - x0):
            self._show(Text(at, (Line(text, FONT_SIZE, GRADIENT),)), frame, frame + 1)

    def _cut(self, wire: Wire, keys: tuple[Key, ...], leaves: int) -> None:
        start, bend = _way_back(wire)[:2]
        end = toward(start, bend, 0.65 * math.dist(start, bend))
        bar = Box("stop", *end, *((4, 16) if start[1] == bend[1] else (16, 4)))
        self._show(Shape(bar, "detach", fill=INK, form="square"))
        self._show(Hint(replace(bar, width=16, height=16), "A cut: the value crosses it, and the gradient does not"))
        arrow = Arrow((start, toward(end, start, 2)), "gradient stopped")
        self._show(self._sized(arrow, self._norm(keys), "The norm of the gradient that the cut stops"), leaves)
        room, names = abs(start[0] - bend[0]), max(map(len, self.layout.slots.state_names.values()))
        if room >= 30 and self.layout.sizes.cell_height / max(names, 1) >= 60:
            word = Line("detach" if room >= 64 else "cut", FONT_SIZE)
            self._show(Text(((start[0] + bend[0]) / 2, end[1] - LINE_HEIGHT + 2), (word,)))

    def _name_of_a_state(self, link: Link, wire: Wire) -> None:
        names = self.layout.slots.state_names[self.layout.slots.layer_of(link.source).row]
        (x0, y), (x1, _) = wire.forward
        if len(names) > 1 and self.layout.sizes.cell_height / len(names) >= 44 and self.layout.has_numbers:
            self._show(Text(((x0 + x1) / 2, y + 10), (Line(link.state_name[:6], FONT_SIZE, FORWARD),)))

    def _start(self, wire: Wire, key: Key) -> None:
        cell, part = str(key.of), str(key.part)
        name = self.wording.start(part, self.order.stop_of[cell])
        self._show(Shape(wire.source, "start", (Line(name.partition(LOWER)[0][:3], FONT_SIZE),), outline=FORWARD))
        self._show(Hint(wire.source, f"{name}, the state that the run starts from"))
        self._forward(Arrow(wire.forward, "forward"), self.order.forward[cell])
        if self.run.gradients and part in self.run.gradients.starts[cell]:
            frame = self.order.backward.get(cell, self.order.end)
            self._gradient(wire, (key,), frame, frame)


def _is_one_line(wire: Wire) -> bool:
    """The gutters have no room for a value and its gradient side by side."""
    return wire.way in ("detour", "far")


def _way_back(wire: Wire) -> Path:
    return wire.middle[::-1] if _is_one_line(wire) else wire.back
