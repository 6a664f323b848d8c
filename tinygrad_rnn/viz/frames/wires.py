"""The board's arrows. Each is faint until its value, or its gradient, has travelled along it."""

import math
from collections.abc import Iterator

from ...tracing.run import Run
from ..layout.wiring import Wire, Wiring
from ..pen import Pen, stop_bar
from ..scene import Arrow, Line, Shape
from ..style import ATTENTION, FAINT, FORWARD, GRADIENT, INK, tint
from ..text import LOWER, number
from ..worked.data import Gradients
from .items import FONT_SIZE, LINE_HEIGHT, Cue, Hint, text_at, text_width
from .order import Order
from .sizes import BoardLayout
from .wording import Wording

NOT_YET = tint(FAINT, 0.55)
ONE_LINE = ("detour", "far")  # the gutters have no room for a value and its gradient side by side
FROM_THE_BOTTOM = ("before", "from", "at")  # what is shown for one moment is its subject, and nothing may cover it


class Wires:
    """`run` has the cuts that are being shown."""

    def __init__(self, wording: Wording, layout: BoardLayout, order: Order, run: Run) -> None:
        self.wording, self.layout, self.order, self.run = wording, layout, order, run
        wires = Wiring(layout, run, wording.inputs).wires
        self.wires = [wire for wire in wires if not wire.start or wire.source.height >= LINE_HEIGHT - 1]
        cues = [cue for wire in self.wires for cue in [*self._value(wire), *self._names(wire)]]
        self.values = tuple(sorted(cues, key=lambda cue: FROM_THE_BOTTOM.index(cue.when)))

    def gradients(self, gradients: Gradients) -> Iterator[Cue]:
        norms = {}
        for wire in self.wires if self.run.gradients else ():
            if wire.links and self.run.links[wire.links[0]].passage != "choice":
                norms[wire] = math.hypot(*(gradients.norms.get(("link", link), 0) for link in wire.links))
            elif wire.cell and self.run.gradients and wire.start in self.run.gradients.starts[wire.cell.id]:
                norms[wire] = gradients.norms.get(("start", wire.cell.id, str(wire.start)), 0)
        pen = Pen(norms.values())
        for wire, norm in norms.items():
            yield from self._gradient(wire, pen, norm, gradients.loss)

    def _value(self, wire: Wire) -> Iterator[Cue]:
        link = self.run.links[wire.links[0]] if wire.links else None
        made = str(self.order.made[link.target if link else wire.target.name])
        arrow = Arrow(wire.forward if wire.way not in ONE_LINE and (link or wire.start) else wire.middle, "forward")
        arrow = arrow._replace(dashes="dashed" if link and link.passage == "choice" else "solid")
        if link and link.kind in ("attention", "context"):  # there are too many to show at once
            yield Cue(arrow._replace(kind=f"forward {link.kind}", width=2, colour=ATTENTION), "at", made)
        else:
            yield Cue(arrow._replace(colour=NOT_YET), "before", made)
            yield Cue(arrow._replace(width=1.3), "from", made)
            yield Cue(arrow._replace(kind="focus", width=2.6, colour=INK), "at", made)

    def _names(self, wire: Wire) -> Iterator[Cue]:
        """Of an initial state; and of each part of a state, if there is room."""
        if wire.start:
            name = self.wording.start(wire.start, self.wording.worked.stops[wire.target.name])
            yield Cue(Shape(wire.source, "start", (Line(name.partition(LOWER)[0][:3], FONT_SIZE),), outline=FORWARD))
            yield Cue(Hint(wire.source, f"{name}, the state that the run starts from"))
        elif wire.way == "along" and self.layout.has_numbers:
            link, ((x0, y), (x1, _)) = self.run.links[wire.links[0]], wire.forward
            if 44 <= self.layout.state_height(self.layout.slots.layer_of(link.source).row) < wire.source.height:
                yield Cue(text_at(((x0 + x1) / 2, y + 10), link.state_name[:6], FORWARD))

    def _gradient(self, wire: Wire, pen: Pen, norm: float, loss: str | None) -> Iterator[Cue]:
        stop_of, link = self.wording.worked.stop_of, self.run.links[wire.links[0]] if wire.links else None
        source, target = (link.source, link.target) if link else (wire.target.name, wire.target.name)
        leaves = arrives = f"backward {stop_of[source].id}"
        if target in stop_of:
            leaves = f"backward {stop_of[target].id}"
        elif target in self.wording.worked.readouts or loss not in (None, target):
            leaves = f"error {target}"  # which never comes if another loss is chosen

        path = wire.middle[::-1] if wire.way in ONE_LINE else wire.back
        (x0, y0), *_, (x1, y1) = path
        has_room_beneath = y0 == y1 and abs(x1 - x0) >= 30 and wire.target.height >= 80
        if link and link.passage == "cut":
            bar, path = stop_bar(f"stop_{wire.links[0]}", path, 0.65 * math.dist(*path[:2]))
            yield Cue(bar)
            yield Cue(Hint(bar.box._replace(width=16), "A cut: the value crosses it, and the gradient does not"))
            yield Cue(pen.arrow(path, norm, is_stopped=True), "from", leaves)
            if has_room_beneath and len(stop_of[source].states) == 1:
                yield Cue(text_at(((x0 + x1) / 2, y0 - LINE_HEIGHT), "cut"))
        elif wire.way in ONE_LINE:  # it covers the value's line, so it is there only when it is in use
            yield from (Cue(pen.arrow(path, norm), "at", moment) for moment in (leaves, arrives) if norm)
        else:
            yield Cue(Arrow(path, "not yet", colour=NOT_YET), "before", leaves)
            yield Cue(pen.arrow(path, norm), "from", leaves)
            if has_room_beneath and abs(x1 - x0) >= 52 and not self.layout.has_numbers:
                yield Cue(text_at(((x0 + x1) / 2, y0 - LINE_HEIGHT / 2 - 3), number(norm), GRADIENT), "from", leaves)
            if x0 == x1 and norm and self.layout.has_numbers and not self.layout.slots.has_detours:
                half = text_width("from above") / 2  # the same words as in the panel
                x = x0 + 10 + half if x0 + 2 * half < self.layout.width - 30 else x0 - 28 - half
                yield Cue(text_at((x, (y0 + y1) / 2), "from above", GRADIENT), "at", arrives)
