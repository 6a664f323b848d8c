"""The board: the unrolled grid at the top of every frame, and the frame in which each of its items appears."""

from collections import defaultdict
from dataclasses import replace

from ...tracing.run import Layer, Output
from ..scene import Box, Line, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from ..text import width_of
from ..worked.data import Stop
from .backward import Backward
from .items import EDGE, FONT_SIZE, LINE_HEIGHT, NUMBER_HEIGHT, Cue, Drawn, Hint
from .outputs import likeliest, probability_bar
from .pieces import Term, Typesetter, largest, text_width
from .sizes import BoardLayout
from .terms import state, state_gradient
from .wires import Wires
from .wording import clipped

MIN_MAP_HEIGHT = 5


class Board:
    def __init__(self, backward: Backward, layout: BoardLayout, typesetter: Typesetter) -> None:
        self.wording, self.worked, self.run = backward.wording, backward.worked, backward.run
        self.order, self.loss, self.layout, self.typesetter = backward.order, backward.loss, layout, typesetter
        self.cues: list[Cue] = []
        self._buttons: list[Hint] = []

        # Each part of a state, then its gradient. A layer has one scale for each, so that a fading gradient fades.
        self._terms: dict[str, list[tuple[str, Term]]] = defaultdict(list)
        self._darkest: dict[tuple[int, str, bool], float] = defaultdict(float)
        for stop in (stop for stop in self.worked.stops if not stop.is_folded):
            for part in self.run.cells[stop.id].states:
                terms = [state(self.wording, stop, part), state_gradient(self.wording, backward.grads, stop, part)]
                for term in terms if self.run.gradients else terms[:1]:
                    self._terms[stop.id].append((part, term))
                    scale = stop.layer, part, term.is_gradient
                    self._darkest[scale] = max(self._darkest[scale], largest([term.numbers]))

        for layer in self.run.layers:
            self._layer(layer)
        self.cues += Wires(backward, layout, typesetter.digits).cues
        for stop in self.worked.stops:
            self._cell(stop)
        for column in sorted({stop.columns.start for stop in self.worked.stops}):
            self._input(column)
        by_slot: dict[int, list[Output]] = defaultdict(list)
        for output in self.run.outputs.values():
            by_slot[layout.slots.slot_of[output.column]].append(output)
        for outputs in by_slot.values():
            self._output(outputs)
        for button in sorted(self._buttons, key=lambda hint: (-hint.box.y, hint.box.x)):  # the order of the Tab key
            self._show(button)

    def _show(self, item: Drawn, start: int = 0, stop: int | None = None) -> None:
        self.cues.append(Cue(item, range(start, self.order.end if stop is None else stop)))

    def _layer(self, layer: Layer) -> None:
        layout, row = self.layout, self.layout.slots.rows[layer.row]
        reach = layout.pitch / 2 - 3
        left = EDGE if layer == row[0] else layout.column_x(layer.columns[0]) - reach
        right = layout.width - EDGE if layer == row[-1] else layout.column_x(layer.columns[-1]) + reach
        height = layout.heights[layer.row] + min(16, layout.sizes.between_layers / 3)
        box = Box(
            f"band_{layer.row}_{layer.columns.start}", (left + right) / 2, layout.y[layer.row], right - left, height
        )
        self._show(Shape(box, "band", fill=tint(layer_colour(self.run.layers.index(layer)))))

    def _cell(self, stop: Stop) -> None:
        box, colour = replace(self.layout.box(stop.cells[0]), name=stop.id), layer_colour(stop.layer)
        forward, backward = self.order.forward[stop.id], self.order.backward.get(stop.id)
        shape = Shape(box, "gap" if stop.is_folded else "cell", outline=colour, pen=1.5)
        shape = replace(shape, dashes="dashed") if stop.is_folded else shape
        self._show(replace(shape, outline=FAINT, pen=1), 0, forward)
        self._show(replace(shape, pen=4), forward, forward + 1)
        self._show(shape, forward + 1, backward)
        if backward is not None:
            self._show(replace(shape, outline=GRADIENT, pen=4), backward, backward + 1)
            self._show(shape, backward + 1)
        opens = stop.id if stop.id in self.worked.opened else None
        self._buttons.append(Hint(box, f"The cell at {self.wording.place(stop)}", cell=opens))

        terms, kinds = self._terms[stop.id], 2 if self.run.gradients else 1
        while terms and not self.layout.has_numbers and (box.height - LINE_HEIGHT - 8) / len(terms) <= MIN_MAP_HEIGHT:
            terms = terms[:-kinds]
        is_written = bool(terms) and self.layout.has_numbers  # then the state's own label takes the title's place
        y = box.top - LINE_HEIGHT / 2 - 2 if terms and not is_written else box.y
        self._show(Text((box.x, y), (Line(self.wording.state(stop), FONT_SIZE),)), 0, forward if is_written else None)
        in_the_wires_order = sorted(terms, key=lambda own: -list(self.run.cells[stop.id].states).index(own[0]))
        for rank, (part, term) in enumerate(terms[:kinds] if is_written else in_the_wires_order):
            start, darkest = (
                backward if term.is_gradient else forward,
                self._darkest[stop.layer, part, term.is_gradient],
            )
            if start is None:
                continue
            if is_written:
                width, height = self.layout.number_width, NUMBER_HEIGHT * term.numbers.size
                place = Box(
                    "table", box.x + width * (rank - (kinds - 1) / 2), box.y - LINE_HEIGHT / 2, width - 2, height
                )
                self._show(self.typesetter.table(term, place, darkest, columns=1), start)
                continue
            pitch = min((box.height - LINE_HEIGHT - 8) / len(terms), 19)
            has_names, y = pitch > FONT_SIZE and box.width >= 100, box.top - LINE_HEIGHT - 3 - pitch * (rank + 0.5)
            left, right = box.left + (34 if has_names else 6), box.right - 6
            place = Box("table", (left + right) / 2, y, right - left, pitch - 2)
            self._show(self.typesetter.table(term._replace(label=""), place, darkest), start)
            if has_names:
                name = (
                    Line(f"d{part[:1]}", FONT_SIZE, GRADIENT)
                    if term.is_gradient
                    else Line(part[:1], FONT_SIZE, FORWARD)
                )
                self._show(Text((box.left + 18, y), (name,)), start)

    def _input(self, column: int) -> None:
        wording, box, slots = self.wording, self.layout.input_box(column), self.layout.slots
        if column not in slots.shown:
            steps = slots.slots[slots.slot_of[column]]
            text = f"{steps[0] + wording.count_from}…{steps[-1] + wording.count_from}"
            if column == steps[0] and text_width(text) <= box.width:
                self._show(Text((box.x, box.y), (Line(text, FONT_SIZE, FORWARD),)))
        elif any(self.run.cells[stop.id].inputs for stop in self._stops_at(column)) or column in wording.inputs:
            name, label = wording.at("x", column), wording.inputs.get(column)
            texts = [f"{name} = {label}", label] if label else [name]
            self._show(Shape(box, "input", (_fitting(texts, box),), INPUT_FILL, FAINT))
            self._show(Hint(box, f"The input at {wording.steps([column])}: {texts[0]}"))

    def _stops_at(self, column: int) -> list[Stop]:
        return [stop for stop in self.worked.stops if stop.columns.start == column]

    def _output(self, outputs: list[Output]) -> None:
        wording, first = self.wording, outputs[0]
        box, is_folded = self.layout.output_box(first), first.column not in self.layout.slots.shown
        start, kind = (
            max(self.order.output[output.id] for output in outputs),
            "output" if first.loss is None else "loss",
        )
        name = wording.at("y", first.column) if first.loss is None else wording.loss(first.id)
        name = f"Σ {name[0]}ₜ" if is_folded and len(outputs) > 1 else name
        self._show(Shape(box, kind, (Line(name, FONT_SIZE, FORWARD),), PAPER, FAINT), 0, start)
        fill = LOSS_FILL if self.loss in (None, first.id) else PAPER
        shape = Shape(box, kind, (), fill, LOSS_LINE, dashes="dashed" if is_folded else "solid")
        self._show(replace(shape, outline=GRADIENT, pen=3) if self.loss == first.id else shape, start)

        texts, meaning = [name], f"The output at {wording.steps(output.column for output in outputs)}"
        if first.loss is not None:
            loss = sum(output.loss or 0 for output in outputs)
            written = self.typesetter.digits.text(loss)
            texts = [f"{name} = {written}", f"{name} {written}", written]
            meaning = (
                f"{name}, the part of the loss from {wording.steps(output.column for output in outputs)}: {loss:.4g}"
            )
        can_be_chosen = self.run.gradients and not is_folded and len(self.run.outputs) > 1
        self._buttons.append(Hint(box, meaning, loss=first.id if can_be_chosen else None))
        beneath = [] if is_folded or box.height < 2 * LINE_HEIGHT else self._beneath(first, box)
        y = box.top - LINE_HEIGHT / 2 - 2 if beneath else box.y
        for item in [Text((box.x, y), (_fitting(texts, box, bold=True),)), *beneath]:
            self._show(item, start)

    def _beneath(self, output: Output, box: Box) -> list[Drawn]:
        """The probabilities if there is room for them, or else an output that is one number, or the target."""
        wording, readout = self.wording, self.worked.readouts.get(output.id)
        if readout and readout.probabilities and box.height > 3 * LINE_HEIGHT:
            widest = max(text_width(wording.class_name(k)) for k in likeliest(readout, 6)) + 22
            classes = likeliest(readout, min(int((box.width - 8) // widest), 6))
            pitch, height = (box.width - 12) / max(len(classes), 1), box.height - 2 * LINE_HEIGHT - 4
            bars: list[Drawn] = []
            for place, k in enumerate(classes):
                room = Box("room", box.left + 6 + pitch * (place + 0.5), box.y - 1, min(pitch - 10, 34), height)
                bars += probability_bar(wording, readout, k, room)
            if len(classes) > 1:
                return bars
        target = wording.targets.get(output.column)
        if readout and not readout.probabilities and readout.output.size == 1:
            text = ("" if output.loss is None else "ŷ = ") + self.typesetter.digits.text(readout.output.item())
            line = _fitting([f"{text}, target {target}", text] if target else [text], box)
            return [Text((box.x, box.bottom + LINE_HEIGHT / 2 + 1), (line,))]
        if target is None and readout and readout.target is not None:
            target = f"‘{wording.class_name(readout.target)}’"
        if target is None:
            return []
        return [
            Text((box.x, box.bottom + LINE_HEIGHT / 2 + 1), (_fitting([f"target {target}", target], box, FORWARD),))
        ]


def _fitting(texts: list[str], box: Box, colour: str = INK, bold: bool = False) -> Line:
    """The first of the texts that fits the box, or else the start of the last."""
    last = texts[-1]
    for text in [*texts, *(clipped(last, length) for length in range(len(last) - 1, 0, -1))]:
        if width_of(text, FONT_SIZE) <= box.width:
            break
    return Line(text, FONT_SIZE, colour, bold)
