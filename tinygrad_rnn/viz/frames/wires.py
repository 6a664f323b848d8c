"""The board's arrows. Each is faint until its value, or its gradient, has travelled along it."""

import math
from collections import defaultdict
from dataclasses import replace

from ...tracing.run import Link
from ..scene import Arrow, Box, Line, Shape, Text, toward
from ..style import ATTENTION, FAINT, FORWARD, GRADIENT, INK, tint
from ..text import LOWER
from ..worked.data import Key, Stop
from .backward import Backward
from .items import FONT_SIZE, LINE_HEIGHT, Cue, Drawn, Hint
from .numbers import Digits
from .pieces import text_width
from .places import Places, Route

NOT_YET = tint(FAINT, 0.55)
THINNEST, THICKEST, DECADES = 1.0, 5.0, 3  # an arrow is thinnest this many powers of ten below the largest


class Wires:
    def __init__(self, backward: Backward, places: Places, digits: Digits) -> None:
        wording, run, order = backward.wording, backward.run, backward.order
        self.wording, self.places, self.run, self.order = wording, places, run, order
        self.grads, self.loss, self.digits = backward.grads, backward.loss, digits
        norms = [self._norm((key,)) for key in self.grads if key.what in ("link norm", "start")]
        self._largest = max(filter(math.isfinite, norms), default=0)
        self._beneath: list[Cue] = []
        self._on_top: list[Cue] = []
        bundles: dict[object, list[int]] = defaultdict(list)
        for number in places.slots.links:
            link = run.links[number]
            lane = link.state_name if places.slots.is_lane(link) else None
            bundles[self._box(link.source), self._box(link.target), lane, link.passage].append(number)
        for numbers in bundles.values():
            self._links(numbers)
        fed = {link.target for link in run.links if link.kind in ("input", "fed back")}
        for stop in wording.worked.stops:
            if not stop.is_folded:
                self._starts(stop)
                if run.cells[stop.id].inputs or (stop.columns.start in wording.inputs and stop.id not in fed):
                    route = places.across(places.input_box(stop.columns.start), places.boxes[stop.id])
                    self._forward(Arrow(route.forward, "forward"), order.forward[stop.id])
        self.cues = [*self._beneath, *self._on_top]

    def _box(self, name: str) -> Box:
        if name in self.run.outputs:
            return self.places.output_box(self.run.outputs[name].column)
        return self.places.boxes[self.order.stop_of[name].id]

    def _show(self, item: Drawn, start: int = 0, stop: int | None = None) -> None:
        """What is shown for one frame only is its subject, and nothing may cover it."""
        cues = self._on_top if stop == start + 1 else self._beneath
        cues.append(Cue(item, range(start, self.order.end if stop is None else stop)))

    def _forward(self, arrow: Arrow, frame: int) -> None:
        self._beneath.insert(0, Cue(replace(arrow, colour=NOT_YET), range(frame)))
        self._show(replace(arrow, width=2.6, colour=INK), frame, frame + 1)
        self._show(replace(arrow, width=1.3), frame + 1)

    def _links(self, numbers: list[int]) -> None:
        link, places, order = self.run.links[numbers[0]], self.places, self.order
        source, target = self._box(link.source), self._box(link.target)
        if places.slots.is_lane(link):
            route = places.along(source, target, places.slots.band_of(link.source).row, link.state_name)
            self._name_of_a_lane(link, route)
        else:
            route = places.across(source, target)
        is_output = link.target in self.run.outputs
        made = order.output[link.target] if is_output else order.forward[target.name]
        arrow = Arrow(route.forward, "forward", dashes="dashed" if link.passage == "choice" else "solid")
        if link.kind in ("attention", "context"):  # there are too many to show at once
            self._show(replace(arrow, kind=f"forward {link.kind}", width=2, colour=ATTENTION), made, made + 1)
        else:
            self._forward(arrow, made)
        if not self.run.gradients or link.passage == "choice":
            return

        arrives = order.backward.get(source.name)
        leaves = order.error.get(link.target, arrives) if is_output else order.backward.get(target.name)
        if leaves is None or (is_output and self.loss not in (None, link.target)):
            leaves = order.end  # the chosen loss's gradient never comes this way
        keys = tuple(Key("link norm", number) for number in numbers)
        if link.passage == "cut":
            self._cut(route, keys, leaves)
        else:
            self._gradient(route, keys, leaves, leaves if arrives is None else arrives)
            if arrives is not None and leaves < order.end:
                self._say_where_from(link, route, arrives)

    def _norm(self, keys: tuple[Key, ...]) -> float:
        return math.hypot(*(x for key in keys if key in self.grads for x in self.grads[key].ravel().tolist()))

    def _sized(self, arrow: Arrow, norm: float, meaning: str) -> Arrow:
        """Its width shows the norm."""
        arrow = replace(arrow, colour=GRADIENT, number=norm, meaning=f"{meaning}, for {self.wording.row()}:")
        if norm == 0:
            return replace(arrow, width=THINNEST, colour=FAINT, dashes="dotted", tip="empty")
        part = 1 + math.log10(norm / self._largest) / DECADES if norm < math.inf else 1
        return replace(arrow, width=THINNEST + (THICKEST - THINNEST) * min(max(part, 0), 1))

    def _gradient(self, route: Route, keys: tuple[Key, ...], leaves: int, arrives: int) -> None:
        norm = self._norm(keys)
        arrow = self._sized(Arrow(route.back, "gradient"), norm, "The norm of the gradient that comes back this way")
        if route.is_detour:  # it covers the value's line, so it is there only when it is in use
            for moment in {leaves, arrives} if leaves < self.order.end else ():
                self._show(arrow, moment, moment + 1)
            return
        self._show(Arrow(route.back, "not yet", colour=NOT_YET), 0, leaves)
        self._show(arrow, leaves)
        (x0, y0), (x1, y1) = route.back
        if y0 == y1 and abs(x1 - x0) >= 52 and not self.places.has_numbers and self.places.cell_height >= 80:
            size = Line(self.digits.size(norm), FONT_SIZE, GRADIENT)
            self._show(Text(((x0 + x1) / 2, y0 - LINE_HEIGHT / 2 - 3), (size,)), leaves)

    def _say_where_from(self, link: Link, route: Route, frame: int) -> None:
        """In the same words as the panel beneath."""
        if route.is_detour or not self.places.has_numbers or len(self.run.cells[link.source].states) > 1:
            return
        (x0, y0), (x1, y1) = route.back
        text = "from above"
        half = text_width(text) / 2
        at = x0 + 10 + half if x0 + 2 * half < self.places.width - 30 else x0 - 28 - half, (y0 + y1) / 2
        if y0 == y1:
            text = f"from {self.wording.steps([self.run.cells[link.target].column])}"
            at = (x0 + x1) / 2, y0 - LINE_HEIGHT + 2
        if y0 != y1 or text_width(text) < abs(x1 - x0):
            self._show(Text(at, (Line(text, FONT_SIZE, GRADIENT),)), frame, frame + 1)

    def _cut(self, route: Route, keys: tuple[Key, ...], leaves: int) -> None:
        start, bend = route.back[:2]
        end = toward(start, bend, 0.65 * math.dist(start, bend))
        bar = Box("stop", *end, *((4, 16) if start[1] == bend[1] else (16, 4)))
        self._show(Shape(bar, "detach", fill=INK, form="square"))
        self._show(Hint(replace(bar, width=16, height=16), "A cut: the value crosses it, and the gradient does not"))
        arrow = Arrow((start, toward(end, start, 2)), "gradient stopped")
        self._show(self._sized(arrow, self._norm(keys), "The norm of the gradient that the cut stops"), leaves)
        room, lanes = abs(start[0] - bend[0]), max(map(len, self.places.slots.lanes.values()))
        if room >= 30 and self.places.cell_height / max(lanes, 1) >= 60:
            word = Line("detach" if room >= 64 else "cut", FONT_SIZE)
            self._show(Text(((start[0] + bend[0]) / 2, end[1] - LINE_HEIGHT + 2), (word,)))

    def _name_of_a_lane(self, link: Link, route: Route) -> None:
        lanes = self.places.slots.lanes[self.places.slots.band_of(link.source).row]
        (x0, y), (x1, _) = route.forward
        if len(lanes) > 1 and self.places.cell_height / len(lanes) >= 44 and self.places.has_numbers:
            self._show(Text(((x0 + x1) / 2, y + 10), (Line(link.state_name[:6], FONT_SIZE, FORWARD),)))

    def _starts(self, stop: Stop) -> None:
        layer, wording = self.run.layers[stop.layer], self.wording
        for part in self.run.cells[stop.id].starts:
            key = Key("start", stop.id, part)
            box = (
                self.places.start_box(key, layer.row, layer.reverse)
                if part in self.places.slots.lanes[layer.row]
                else None
            )
            if box is None:
                continue
            name = wording.start(part, stop)
            route = self.places.along(box, self.places.boxes[stop.id], layer.row, part)
            self._show(Shape(box, "start", (Line(name.partition(LOWER)[0][:3], FONT_SIZE),), outline=FORWARD))
            self._show(Hint(box, f"{name}, the state that the run starts from"))
            self._forward(Arrow(route.forward, "forward"), self.order.forward[stop.id])
            if self.run.gradients and part in self.run.gradients.starts[stop.id]:
                frame = self.order.backward.get(stop.id, self.order.end)
                self._gradient(route, (key,), frame, frame)
