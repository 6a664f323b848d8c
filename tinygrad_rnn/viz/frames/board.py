"""The board: the unrolled grid at the top of every frame, and the frame in which each of its items appears."""

from collections import defaultdict
from dataclasses import replace

from ...tracing.run import Layer, Output, Run
from ..scene import Box, Line, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from ..text import number, width_of
from ..worked.data import Key, Stop
from .forward import likeliest, probability_bar
from .items import FONT_SIZE, NUMBER_HEIGHT, WIDTH, Cue, Drawn, Hint, Table
from .order import Order
from .pieces import LINE_HEIGHT, Term, text_width, width_of_numbers
from .places import EDGE, Places
from .terms import state, state_gradient
from .wires import Wires
from .wording import Wording, clipped

THINNEST_STRIP = 5


class Board:
    def __init__(self, wording: Wording, places: Places, run: Run, order: Order) -> None:
        self.wording, self.worked, self.places, self.run, self.order = wording, wording.worked, places, run, order
        self.cues: list[Cue] = []
        for band in run.layers:
            self._band(band)
        self.cues += Wires(wording, places, run, order).cues
        for stop in self.worked.stops:
            self._cell(stop)
        for column in sorted({stop.columns.start for stop in self.worked.stops}):
            self._input(column)
        by_slot: dict[int, list[Output]] = defaultdict(list)
        for output in run.outputs.values():
            by_slot[places.slots.slot_of[output.column]].append(output)
        for outputs in by_slot.values():
            self._output(outputs)

    def _show(self, item: Drawn, start: int = 0, stop: int | None = None) -> None:
        self.cues.append(Cue(item, range(start, self.order.end if stop is None else stop)))

    def _band(self, band: Layer) -> None:
        places, row = self.places, self.places.slots.rows[band.row]
        reach = places.pitch / 2 - 3
        left = EDGE if band == row[0] else places.x(band.columns[0]) - reach
        right = WIDTH - EDGE if band == row[-1] else places.x(band.columns[-1]) + reach
        height = places.cell_height + min(16, places.rise / 3)
        box = Box(
            f"band_{band.row}_{band.columns.start}", (left + right) / 2, places.row_y(band.row), right - left, height
        )
        self._show(Shape(box, "band", fill=tint(layer_colour(self.run.layers.index(band)))))

    def _cell(self, stop: Stop) -> None:
        box, colour = self.places.boxes[stop.id], layer_colour(stop.band)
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
        self._show(Hint(box, f"The cell at {self.wording.place(stop)}", cell=opens))

        tables = self._tables(stop, box)
        is_labelled = bool(tables and tables[0].label)  # then the state's own label takes the title's place
        x = tables[0].box.x if is_labelled else box.x
        y = box.top - LINE_HEIGHT / 2 - 2 if tables else box.y
        self._show(Text((x, y), (Line(self.wording.state(stop), FONT_SIZE),)), 0, forward if is_labelled else None)
        for table in tables:
            self._show(table, backward if table.is_gradient and backward else forward)

    def _tables(self, stop: Stop, cell: Box) -> list[Table]:
        if stop.is_folded:
            return []
        if self.places.has_numbers:
            terms = self._terms(stop, list(self.run.cells[stop.id].states)[:1])
            return self._rows(stop, cell, terms) if self.places.has_rows else self._columns(stop, cell, terms)
        return self._strips(stop, cell)

    def _terms(self, stop: Stop, parts: list[str]) -> list[Term]:
        """Each part of the state, and beneath it its gradient."""
        kinds = [state, state_gradient] if self.run.gradients else [state]
        return [kind(self.wording, stop, part) for part in parts for kind in kinds]

    def _table(self, stop: Stop, term: Term, box: Box, label: str) -> Table:
        """It is shaded on one scale with the rest of its band, so that a fading gradient fades."""
        part = term.keys[0].part
        band = [other for other in self.worked.stops if other.band == stop.band and not other.is_folded]
        peers = tuple((Key("state", other.id, part),) for other in band)
        return Table(box, term.keys, term.shape, term.is_gradient, bool(label), label, term.meaning, shade_with=peers)

    def _columns(self, stop: Stop, cell: Box, terms: list[Term]) -> list[Table]:
        tables = []
        for rank, term in enumerate(terms):
            width, height = width_of_numbers(1), NUMBER_HEIGHT * term.shape[1]
            x = cell.x + (width + 2) * (rank - (len(terms) - 1) / 2)
            box = Box("table", x, cell.top - 2 - LINE_HEIGHT - height / 2, width, height)
            table = self._table(stop, term, box, f"{'d' if term.is_gradient else ''}{self.wording.state(stop)}")
            tables.append(replace(table, shape=term.shape[::-1], scale_at=(x, box.bottom - LINE_HEIGHT / 2)))
        return tables

    def _rows(self, stop: Stop, cell: Box, terms: list[Term]) -> list[Table]:
        tables = []
        for rank, term in enumerate(terms, 1):
            y = cell.top - 2 - rank * (LINE_HEIGHT + NUMBER_HEIGHT) + NUMBER_HEIGHT / 2
            box = Box("table", cell.x, y, width_of_numbers(term.shape[1]), NUMBER_HEIGHT)
            tables.append(self._table(stop, term, box, term.label if term.is_gradient else self.wording.state(stop)))
        return tables

    def _strips(self, stop: Stop, cell: Box) -> list[Table]:
        parts, room = list(self.run.cells[stop.id].states), cell.height - LINE_HEIGHT - 8
        while parts and room / len(self._terms(stop, parts)) < THINNEST_STRIP + 1:
            parts.pop()
        terms = self._terms(stop, parts)
        pitch = min(room / max(len(terms), 1), 19)
        has_names = pitch > FONT_SIZE and cell.width >= 110
        left, right = cell.left + (34 if has_names else 6), cell.right - 6
        tables = []
        for rank, term in enumerate(terms):
            y = cell.top - LINE_HEIGHT - 3 - pitch * (rank + 0.5)
            tables.append(self._table(stop, term, Box("table", (left + right) / 2, y, right - left, pitch - 2), ""))
            if has_names:
                letter = str(term.keys[0].part)[:1]
                name = Line(f"d{letter}", FONT_SIZE, GRADIENT) if term.is_gradient else Line(letter, FONT_SIZE, FORWARD)
                shown_from = self.order.backward if term.is_gradient else self.order.forward
                self._show(Text((cell.left + 18, y), (name,)), shown_from[stop.id])
        return tables

    def _input(self, column: int) -> None:
        wording, box, slots = self.wording, self.places.input_box(column), self.places.slots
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
        box, is_folded = self.places.output_box(first.column), first.column not in self.places.slots.shown
        start, kind = (
            max(self.order.output[output.id] for output in outputs),
            "output" if first.loss is None else "loss",
        )
        name = wording.at("y", first.column) if first.loss is None else wording.loss(first.id)
        name = f"Σ {name[0]}ₜ" if is_folded and len(outputs) > 1 else name
        self._show(Shape(box, kind, (Line(name, FONT_SIZE, FORWARD),), PAPER, FAINT), 0, start)
        self._show(Shape(box, kind, (), LOSS_FILL, LOSS_LINE, dashes="dashed" if is_folded else "solid"), start)

        texts, meaning = [name], f"The output at {wording.steps(output.column for output in outputs)}"
        if first.loss is not None:
            loss = sum(output.loss or 0 for output in outputs)
            texts = [f"{name} = {number(loss)}", f"{name} {number(loss)}", number(loss)]
            meaning = (
                f"{name}, the part of the loss from {wording.steps(output.column for output in outputs)}: {loss:.4g}"
            )
        can_be_chosen = self.run.gradients and not is_folded and len(self.run.outputs) > 1
        self._show(Hint(box, meaning, loss=first.id if can_be_chosen else None), start)
        beneath = [] if is_folded or box.height < 2 * LINE_HEIGHT else self._beneath(first, box)
        y = box.top - LINE_HEIGHT / 2 - 2 if beneath else box.y
        for item in [Text((box.x, y), (_fitting(texts, box, bold=True),)), *beneath]:
            self._show(item, start)

    def _beneath(self, output: Output, box: Box) -> list[Drawn]:
        """The probabilities if there is room for them, or else an output that is one number, or the target."""
        wording, readout = self.wording, self.worked.readouts.get(output.id)
        if readout and readout.probabilities and box.height > 3 * LINE_HEIGHT:
            widest = max(text_width(wording.class_name(k)) for k in likeliest(readout, 6)) + 26
            classes = likeliest(readout, min(int((box.width - 8) // widest), 6))
            pitch, height = (box.width - 12) / max(len(classes), 1), box.height - 2 * LINE_HEIGHT - 4
            bars: list[Drawn] = []
            for place, k in enumerate(classes):
                room = Box("room", box.left + 6 + pitch * (place + 0.5), box.y - 1, min(pitch - 10, 34), height)
                bars += probability_bar(wording, readout, k, room)
            if len(classes) > 1:
                return bars
        target = wording.targets.get(output.column)
        if (
            readout
            and not readout.probabilities
            and (numbers := self.worked.values[Key("output", output.id)]).size == 1
        ):
            text = number(numbers.item()) if output.loss is None else f"y = {number(numbers.item())}"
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
