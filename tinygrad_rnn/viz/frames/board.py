"""The board: the boxes of the unrolled grid at the top of every frame, and the moment at which each item appears."""

import math
from collections.abc import Iterator

from ...tracing.run import Layer, Output
from ..choices import outputs_by_slot
from ..scene import Box, Line, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from ..text import number, width_of
from ..worked.data import Gradients, Readout, Stop
from .forward import loss_of
from .items import EDGE, FONT_SIZE, LINE_HEIGHT, NUMBER_HEIGHT, Cue, Drawn, Hint, text_at, text_width
from .order import Order
from .outputs import likeliest
from .pieces import Typesetter, largest
from .sizes import BoardLayout
from .terms import state
from .wording import Wording, clipped

MIN_MAP_HEIGHT, MAX_MAP_HEIGHT = 5, 19


class Board:
    """No cut and no choice of loss changes its `bands`, `boxes` and `buttons`."""

    def __init__(self, wording: Wording, layout: BoardLayout, order: Order, typesetter: Typesetter) -> None:
        self.wording, self.worked, self.run, self.layout = wording, wording.worked, wording.run, layout
        self.order, self.digits, self._buttons = order, typesetter.digits, list[Hint]()
        self.bands = tuple(Cue(self._band(layer)) for layer in self.run.layers)
        self.boxes = (
            *(cue for stop in self.worked.stops.values() for cue in self._cell(stop)),
            *self._states(typesetter, None),
            *(Cue(item) for slot in layout.slots.slots for item in self._input(slot)),
            *(cue for outputs in outputs_by_slot(self.run, layout.slots.slots) for cue in self._output(outputs)),
        )
        self.buttons = tuple(map(Cue, sorted(self._buttons, key=lambda hint: (-hint.box.y, hint.box.x))))  # for Tab

    def gradients(self, typesetter: Typesetter, gradients: Gradients) -> Iterator[Cue]:
        if gradients.loss:
            ring = _ring(self.layout.box(gradients.loss), GRADIENT)
            yield Cue(ring, "from", str(self.order.made[gradients.loss]))
        yield from self._states(typesetter, gradients) if self.run.gradients else ()

    def _band(self, layer: Layer) -> Shape:
        layout, row, reach = self.layout, self.layout.slots.rows[layer.row], self.layout.pitch / 2 - 3
        left = EDGE if layer == row[0] else layout.column_x(layer.columns[0]) - reach
        right = layout.width - EDGE if layer == row[-1] else layout.column_x(layer.columns[-1]) + reach
        y, height = layout.y[layer.row], layout.heights[layer.row] + min(16, layout.sizes.between_layers / 3)
        box = Box(f"band_{layer.row}_{layer.columns.start}", (left + right) / 2, y, right - left, height)
        return Shape(box, "band", fill=tint(layer_colour(self.run.layers.index(layer))))

    def _cell(self, stop: Stop) -> Iterator[Cue]:
        box, colour = self.layout.box(stop.cells[0])._replace(name=stop.id), layer_colour(stop.layer)
        shape, forward = Shape(box, "cell", outline=colour, pen=1.5), f"forward {stop.id}"
        if stop.is_folded:
            shape = shape._replace(kind="gap", lines=(Line("⋯", FONT_SIZE),), dashes="dashed")
        self._buttons.append(Hint(box, f"The cell at {self.wording.place(stop)}", stop.id if stop.opened else None))
        yield Cue(shape._replace(outline=FAINT, pen=1), "before", forward)
        yield Cue(shape, "from", forward)
        yield Cue(_ring(box, colour), "at", forward)
        yield Cue(_ring(box, GRADIENT), "at", f"backward {stop.id}")
        if stop.states and self.layout.has_numbers:  # the state's own label will take the title's place
            yield Cue(text_at((box.x, box.y), self.wording.state(stop)), "before", forward)
        elif stop.states:
            y = box.top - LINE_HEIGHT / 2 - 2 if self._parts(stop) else box.y
            yield Cue(text_at((box.x, y), self.wording.state(stop)))

    def _parts(self, stop: Stop) -> list[str]:
        """Those of the state that its box has room for."""
        room = self.layout.box(stop.cells[0]).height - LINE_HEIGHT - 8
        return list(stop.states)[: 1 if self.layout.has_numbers else max(int(room // (2 * MIN_MAP_HEIGHT)), 0)]

    def _states(self, typesetter: Typesetter, gradients: Gradients | None) -> Iterator[Cue]:
        """Or else their gradients. A layer has one scale for each part, so that a fading gradient fades."""
        kinds, kind = 2 if self.run.gradients else 1, int(gradients is not None)
        shown = [(stop, part) for stop in self.worked.stops.values() for part in self._parts(stop)]
        terms = {(stop, part): state(self.wording, stop, part, gradients) for stop, part in shown}
        darkest: dict[tuple[int, str], float] = {}
        for (stop, part), term in terms.items():
            darkest[stop.layer, part] = max(darkest.get((stop.layer, part), 0), largest([term.numbers]))
        for (stop, part), term in terms.items():
            box, parts, scale = self.layout.box(stop.id), self._parts(stop)[::-1], darkest[stop.layer, part]
            moment = f"{'backward' if gradients else 'forward'} {stop.id}"
            if self.layout.has_numbers:
                width, height = self.layout.number_width, NUMBER_HEIGHT * term.numbers.size
                place = Box("", box.x + width * (kind - (kinds - 1) / 2), box.y - LINE_HEIGHT / 2, width - 2, height)
                yield Cue(typesetter.table(term, place, scale, columns=1), "from", moment)
                continue
            pitch = min((box.height - LINE_HEIGHT - 8) / (kinds * len(parts)), MAX_MAP_HEIGHT)
            y = box.top - LINE_HEIGHT - 3 - pitch * (kinds * parts.index(part) + kind + 0.5)  # in the wires' order
            indent = 28 if pitch > FONT_SIZE and box.width >= 100 else 0
            place = Box("", box.x + indent / 2, y, box.width - 12 - indent, pitch - 2)
            yield Cue(typesetter.table(term._replace(label=""), place, scale), "from", moment)
            if indent:
                name = text_at((box.left + 18, y), "d" * kind + part[:1], GRADIENT if gradients else FORWARD)
                yield Cue(name, "from", moment)

    def _input(self, slot: range) -> Iterator[Drawn]:
        wording, t, box = self.wording, slot.start, self.layout.input_box(slot.start)
        if t not in self.layout.slots.shown:
            if text_width(wording.span(slot)) <= box.width:
                yield text_at((box.x, box.y), wording.span(slot), FORWARD)
        elif t in wording.inputs or any(cell.inputs for cell in self.run.cells.values() if cell.column == t):
            name, label = wording.at("x", t), wording.inputs.get(t)
            texts = [f"{name} = {label}", label] if label else [name]
            yield Shape(box, "input", (_fitting(texts, box),), INPUT_FILL, FAINT)
            yield Hint(box, f"The input at {wording.steps([t])}: {texts[0]}")

    def _output(self, outputs: list[Output]) -> Iterator[Cue]:
        wording, first, made = self.wording, outputs[0], str(self.order.made[outputs[-1].id])
        box, is_folded = self.layout.output_box(first), first.column not in self.layout.slots.shown
        name = wording.at("y", first.column) if first.loss is None else wording.loss(first.id)
        kind, name = "output" if first.loss is None else "loss", f"Σ {name[0]}ₜ" if len(outputs) > 1 else name
        yield Cue(Shape(box, kind, (Line(name, FONT_SIZE, FORWARD),), PAPER, FAINT), "before", made)
        yield Cue(Shape(box, kind, (), LOSS_FILL, LOSS_LINE, dashes="dashed" if is_folded else "solid"), "from", made)

        texts, meaning = [name], f"The output at {wording.steps(output.column for output in outputs)}"
        if first.loss is not None:
            loss = loss_of(wording, outputs)
            written = self.digits.text(loss.numbers.item())
            texts = [f"{name} = {written}", f"{name} {written}", written, number(loss.numbers.item())]
            meaning = f"{loss.meaning}: {written}"
        can_be_chosen = self.run.gradients and not is_folded and len(self.run.outputs) > 1
        self._buttons.append(Hint(box, meaning, loss=first.id if can_be_chosen else None))
        beneath = [] if is_folded or box.height < 2 * LINE_HEIGHT else self._beneath(first, box)
        y = box.top - LINE_HEIGHT / 2 - 2 if beneath else box.y
        for item in [Text((box.x, y), (_fitting(texts, box)._replace(bold=True),)), *beneath]:
            yield Cue(item, "from", made)

    def _beneath(self, output: Output, box: Box) -> list[Drawn]:
        """The probabilities if there is room for them, or else an output that is one number, or the target."""
        wording, readout = self.wording, self.worked.readouts.get(output.id)
        if readout and readout.probabilities and box.height > 3 * LINE_HEIGHT:
            widest = max(text_width(wording.class_name(k)) for k in likeliest(readout)) + 22
            if len(classes := likeliest(readout, int((box.width - 8) // widest))) > 1:
                return list(self._bars(readout, classes, box))
        target = wording.targets.get(output.column)
        if target is None and readout and readout.target is not None:
            target = f"‘{wording.class_name(readout.target)}’"
        texts = [f"target {target}", target] if target else []
        if readout and not readout.probabilities and readout.output.size == 1:
            text = ("" if output.loss is None else "ŷ = ") + self.digits.text(readout.output.item())
            texts = [f"{text}, target {target}", text] if target else [text]
        return [Text((box.x, box.bottom + LINE_HEIGHT / 2 + 1), (_fitting(texts, box),))] if texts else []

    def _bars(self, readout: Readout, classes: list[int], box: Box) -> Iterator[Drawn]:
        pitch, floor = (box.width - 12) / len(classes), box.bottom + LINE_HEIGHT + 1
        for place, k in enumerate(classes):
            x, p, is_target = box.left + 6 + pitch * (place + 0.5), readout.probabilities[k], k == readout.target
            height = max((box.height - 2 * LINE_HEIGHT - 4) * p, 1) if math.isfinite(p) else 1
            bar = Box("", x, floor + height / 2, min(pitch - 10, 34), height)
            yield Shape(bar, "probability", fill=tint(LOSS_LINE, 1 if is_target else 0.45), form="square")
            yield text_at((x, floor - LINE_HEIGHT / 2), self.wording.class_name(k) + "✓" * is_target, bold=is_target)
            yield Hint(bar._replace(height=height + 2 * LINE_HEIGHT), f"The probability of this class: {p:.4g}")


def _ring(box: Box, colour: str) -> Shape:
    return Shape(box._replace(name=""), "focus", fill=None, outline=colour, pen=4)


def _fitting(texts: list[str], box: Box) -> Line:
    """The first of the texts that fits the box, or else the start of the last."""
    shorter = (clipped(texts[-1], length) for length in range(len(texts[-1]) - 1, 0, -1))
    return Line(next((text for text in [*texts, *shorter] if width_of(text, FONT_SIZE) <= box.width), ""), FONT_SIZE)
