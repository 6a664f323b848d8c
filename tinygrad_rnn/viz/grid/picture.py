"""The grid as items: layers, cells, inputs, outputs, cuts and the legend."""

from collections.abc import Iterator

from ...diagnosis.report import counted
from ...norms import norm
from ...tensors import Array
from ...tracing.run import Cell, Layer, Output, Run
from ..choices import column_of, cuts_the_state, outputs_by_slot
from ..headings import layer_heading
from ..layout.boxes import Layout, Sizes
from ..layout.slots import Slots
from ..layout.wiring import Wiring
from ..scene import Arrow, Box, Item, Line, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from ..text import number, subscript, summary, superscript, width_of
from .arrows import Arrows

HEADING_WIDTH = 160
COMPACT_FONT = 14
COMPACT = Sizes(
    cell_width=74, cell_height=60, gap=42, room_for_a_cut=30, room_for_a_start=66, to_the_start=52, start_width=26,
    edge=2, between_layers=56,
)  # fmt: skip
ROOM_FOR_A_NOTE, ROOM_FOR_A_CUT = 26, 30


class Picture:
    def __init__(
        self, run: Run, shown: set[int], inputs: dict[int, str], targets: dict[int, str],
        count_from: int, values: bool, compact: bool,
    ) -> None:  # fmt: skip
        self.run, self.gradients, self.count_from, self.values = run, run.gradients, count_from, values
        self.compact, self.least_font = compact, COMPACT_FONT if compact else 0
        self.inputs = {t: text if compact else f"{self._at('x', t)} = {text}" for t, text in inputs.items()}
        self.targets = {t: text if compact else f"target {text}" for t, text in targets.items()}
        self.has_layers = len({layer.depth for layer in run.layers}) > 1
        self.lines = {cell.id: tuple(self._cell_lines(cell)) for cell in run.cells.values() if cell.column in shown}
        self.slots = Slots(run, shown)
        self.layout = layout = Layout(self.slots, self._sizes())
        self.wiring = Wiring(layout, run, inputs)
        overhang = 0 if self.slots.staggered else (layout.sizes.column_width - layout.sizes.cell_width) / 2
        self.arrows = Arrows(self.wiring, max(55 if compact else 62, overhang + 24), max(10, self.least_font))

        self.left, self.right = layout.left, layout.right
        if not compact:
            self.left -= HEADING_WIDTH + 10
            self.right += HEADING_WIDTH + 10 if any(len(row) > 1 for row in self.slots.rows.values()) else 0
        self.top = layout.output_y + (30 if run.outputs else -70)
        if any(map(self.arrows.note, self.wiring.going("rising", "detour"))):
            self.top += ROOM_FOR_A_NOTE

    def items(self, title: str | None) -> list[Item]:
        items: list[Item] = [*map(self._band, self.run.layers), *self._cells(), *self._inputs()]
        items += map(self._output, outputs_by_slot(self.run, self.slots.slots))
        items += [*self._cuts(), *self.arrows.items]
        if not self.compact:
            items += [*map(self._heading, self.run.layers), *self._margin(), *self._legend()]
        if title is not None or not self.compact:
            y = self.top + 30 + (ROOM_FOR_A_CUT if self.slots.cut_before else 0)
            heading = Line(self._title() if title is None else title, 16, bold=True)
            items.append(Text(((self.left + self.right) / 2, y), (heading,)))
        return items

    def _at(self, letter: str, t: int) -> str:
        return letter + subscript(t + self.count_from)

    def _sizes(self) -> Sizes:
        sizes, slots = COMPACT if self.compact else Sizes(), self.slots
        height = max((17 if self.compact else 14) * len(lines) + 10 for lines in self.lines.values())
        lines = [line for lines in self.lines.values() for line in lines if self.values]
        width = max([sizes.cell_width, *(width_of(line.text, max(line.size, self.least_font)) + 10 for line in lines)])
        labels = [texts[t] for texts in (self.inputs, self.targets) for t in slots.shown if t in texts]
        label_widths = [width_of(text, max(11, self.least_font)) + 12 for text in labels]
        return sizes._replace(
            cell_width=width,
            cell_height=max(sizes.cell_height, height),
            stagger=width / 2 + 4,
            column_width=max([2 * width + 8 if slots.staggered else width, *label_widths]),
            gap=50 if slots.staggered else 100 if slots.has_detours else sizes.gap,
        )

    def _title(self) -> str:
        if not self.gradients:
            if all(layer.shared for layer in self.run.layers):
                return "The unrolled network: every step of a layer uses the same weights"
            return "The unrolled network"
        if self._has_a_partial_cut():
            return "A partial cut: some gradients stop at it, and others cross"
        if any(map(cuts_the_state, self.run.links)):
            return "Truncated BPTT: values cross the cut, gradients do not"
        return "Backpropagation through time: values go forward, gradients come back"

    def _band(self, layer: Layer) -> Shape:
        layout, row = self.layout, self.slots.rows[layer.row]
        first, last = (layout.column_x(layer.columns[end]) for end in (0, -1))
        reach = layout.sizes.column_width / 2 + min(30, layout.sizes.gap / 2 - 3)
        left = self.left if layer is row[0] else first - reach
        is_open_ended = layer is row[-1] and (len(row) > 1 or layer.columns.stop == self.run.steps)
        right = self.right if is_open_ended else last + reach
        y, height = layout.y[layer.row], layout.heights[layer.row] + (12 if self.compact else 26)
        box = Box(f"band_{layer.row}_{layer.columns.start}", (left + right) / 2, y, right - left, height)
        return Shape(box, "band", fill=tint(layer_colour(self.run.layers.index(layer))))

    def _heading(self, layer: Layer) -> Item:
        band, row = self._band(layer).box, self.slots.rows[layer.row]
        lines, colour = layer_heading(self.run, layer, self.count_from), layer_colour(self.run.layers.index(layer))
        if layer is not row[0] and layer is not row[-1]:
            return Text((band.x, band.top - 6), (Line(", ".join(line.text for line in lines[1:]), 8, colour),))
        x = band.left + 10 + HEADING_WIDTH / 2 if layer is row[0] else band.right - 10 - HEADING_WIDTH / 2
        return Shape(Box(band.name.replace("band", "weights"), x, band.y, HEADING_WIDTH, 68), "weights", lines, colour)

    def _cells(self) -> Iterator[Shape]:
        for box, cell in {self.layout.cell_box(cell): cell for cell in self.run.cells.values()}.items():
            colour = layer_colour(cell.layer)
            if cell.id in self.lines:
                yield Shape(box, "cell", self.lines[cell.id], outline=colour, pen=1.5)
            else:
                yield Shape(box, "gap", (Line("⋯", 22, colour),), None, colour, dashes="dashed")
        for wire in (wire for wire in self.wiring.wires if wire.start):
            name = Line(f"{wire.start}{'₀' if self.count_from else ''}")
            lines = (name,) if self.count_from or self.compact else (name, Line("init", 7.5, FORWARD))
            yield Shape(wire.source, "start", lines, outline=FORWARD, form="circle")

    def _cell_lines(self, cell: Cell) -> Iterator[Line]:
        (output, state), layer = next(iter(cell.states.items())), self.run.layers[cell.layer]
        depth = superscript(f"({layer.depth + self.count_from})") if self.has_layers else ""
        yield Line(self._at(output[:8], cell.column) + depth, 14)
        if self.values:
            yield Line(_first_row(state, layer.batch_axis), 10.5)
        if self.gradients:
            for name, grad in self.gradients.states[cell.id].items():
                size = _first_row(grad, layer.batch_axis) if self.values else number(norm(grad))
                yield Line(f"d{name[:5]} {size}", 10.5, GRADIENT)
            if cell.id in self.gradients.held:
                yield Line(f"held {number(self.gradients.held[cell.id])}", 10.5, GRADIENT)
            if cell.id in self.gradients.share_norms:
                share = number(self.gradients.share_norms[cell.id])
                yield Line(f"{'dW' if self.compact else 'dWₜ'} {share}", 10.5, layer_colour(cell.layer))

    def _inputs(self) -> Iterator[Item]:
        cuts = {column_of(self.run, link.target) for link in self.run.links if cuts_the_state(link)}
        for slot, x in zip(self.slots.slots, self.layout.x):
            first, last = slot[0] + self.count_from, slot[-1] + self.count_from
            lines = [Line(f"t = {first}" if first == last else f"t = {first}…{last}", 11, FORWARD)]
            if slot.start not in self.slots.shown and not self.compact:
                inside = len(cuts.intersection(slot[1:]))
                hidden = counted(len(slot), "step") + (f" and {counted(inside, 'cut')}" if inside else "")
                lines.append(Line(f"{hidden} folded", 9, FORWARD))
            yield Text((x, -26 - 7 * len(lines)), tuple(lines))
        for t in self._steps_with_input():
            text = Line(self.inputs.get(t, self._at("x", t)))
            yield Shape(self.layout.input_box(t), "input", (text,), INPUT_FILL, FAINT)

    def _steps_with_input(self) -> list[int]:
        return sorted({wire.cell.column for wire in self.wiring.wires if wire.cell and not wire.start})

    def _output(self, outputs: list[Output]) -> Shape:
        """One box: a step's output, or all those of a gap."""
        t, is_loss, is_only = outputs[0].column, outputs[0].loss is not None, len(self.run.outputs) == 1
        is_folded, letter = t not in self.slots.shown and not is_only, "L" if is_loss else "y"
        text = letter if is_only else f"{letter}ₜ" if is_folded else self._at(letter, t)
        if is_loss:
            text = f"{'Σ ' if is_folded else ''}{text}{' ' if self.compact else ' = '}{number(_loss_of(outputs))}"
        box, kind = self.layout.output_box(outputs[0]), "loss" if is_loss else "output"
        if is_folded:
            return Shape(box, kind, (Line(text, 12),), None, LOSS_LINE, dashes="dashed")
        target = [Line(self.targets[t], 9.5, FORWARD)] if t in self.targets else []
        is_chosen = not self.gradients or outputs[0].id in self.gradients.outputs
        return Shape(box, kind, (Line(text, 12), *target), LOSS_FILL if is_chosen else PAPER, LOSS_LINE)

    def _margin(self) -> Iterator[Text]:
        """What the lowest row and the highest are."""
        x, outputs = self.left + 10 + HEADING_WIDTH / 2, list(self.run.outputs.values())
        if self._steps_with_input():
            yield Text((x, 0), (Line("input", 12, FORWARD),))
        if not outputs:
            return
        total = f"{'Σ Lₜ' if self.run.rest else 'L = Σ Lₜ'} = {number(_loss_of(outputs))}"
        lines = [Line("output" if outputs[0].loss is None else total if len(outputs) > 1 else "loss", 12, FORWARD)]
        if self.run.rest:
            lines.append(Line(f"and {number(self.run.rest)} from no step", 9.5, FORWARD))
        if self.gradients and len(self.gradients.outputs) == 1 < len(outputs) and outputs[0].loss is not None:
            alone = self._at("L", column_of(self.run, *self.gradients.outputs))
            lines.append(Line(f"gradients of {alone} alone", 9.5, GRADIENT))
        yield Text((x, self.layout.output_y), tuple(lines))

    def _cuts(self) -> Iterator[Item]:
        sizes = self.layout.sizes
        half_width = (sizes.column_width if self.slots.staggered else sizes.cell_width) / 2
        for slot in sorted(self.slots.cut_before):
            x = self.layout.x[slot] - half_width - self.arrows.to_the_stop - 2
            yield Arrow(((x, -40), (x, self.top + 4)), "detach", width=1.4, colour=INK, dashes="dashed", tip="none")
            yield Text((x, self.top + 16), (Line("detach", 12, bold=True),))

    def _has_a_partial_cut(self) -> bool:
        """Whether a gradient gets past a cut, from one cell to another."""
        links = [link for link in self.slots.links.values() if link.passage == "open" and link.target in self.run.cells]
        ends = [(column_of(self.run, link.source), column_of(self.run, link.target)) for link in links]
        cuts = [self.slots.slots[slot].start for slot in self.slots.cut_before]
        return any(min(pair) < cut <= max(pair) for cut in cuts for pair in ends)

    def _legend(self) -> Iterator[Item]:
        """A row of arrows, and notes beneath it."""
        x, y, pen, notes = self.left + 20, -88.0, self.arrows.pen, []
        yield Arrow(((x, y), (x + 42, y)), "legend")
        yield Text((x + 48, y), (Line("forward", 10, FORWARD),), "legend", "left")
        if self.gradients:
            yield Text((x + 270, y), (Line("gradient norm (log width):", 10, GRADIENT),), "legend", "right")
            for left, exponent in zip([x + 280, x + 390, x + 500], [pen.low, (pen.low + pen.high) / 2, pen.high]):
                yield pen.arrow(((left + 42, y), (left, y)), 10**exponent)._replace(kind="legend", meaning="")
                yield Text((left + 48, y), (Line(number(10**exponent), 10, GRADIENT),), "legend", "left")
            notes.append(f"dh = {'∂L/∂hₜ' if self.values else '‖∂L/∂hₜ‖'};  dWₜ = norm of this step’s share of ∂L/∂W")
        if self.gradients and self.gradients.held:
            notes.append("held = the gradient in rows that have ended; it passes the step by, and is no part of dh")
        if self.values:
            notes.append("Numbers in brackets are the first row of the batch; norms cover all rows.")
        for rank, note in enumerate(notes, 1):
            yield Text((x, y - 20 * rank), (Line(note, 10, FORWARD),), "legend", "left")


def _loss_of(outputs: list[Output]) -> float:
    return sum(output.loss or 0 for output in outputs)


def _first_row(x: Array, batch_axis: int | None) -> str:
    row = (x if batch_axis is None or x.ndim < 2 else x.take(0, batch_axis)).ravel()
    return summary(row) if row.size <= 4 else f"{summary(row[:3])[:-1]}, …]"
