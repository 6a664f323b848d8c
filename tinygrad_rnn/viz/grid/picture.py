"""The grid as a scene: layers, cells, inputs, outputs, cuts and the legend."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ...diagnosis.report import counted
from ...norms import norm
from ...tensors import Array
from ...tracing.run import Cell, Layer, Output, Run
from ..choices import column_of, cuts_the_state
from ..headings import layer_heading
from ..layout.boxes import Layout, Sizes
from ..layout.slots import Slots
from ..layout.wiring import Wiring
from ..scene import Arrow, Box, Line, Scene, Shape, Text
from ..style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from ..text import number, subscript, summary, superscript, width_of
from .arrows import Pen

HEADING_WIDTH = 160
COMPACT_FONT = 14
COMPACT = Sizes(
    cell_width=74, cell_height=60, gap=42, room_for_a_cut=30, room_for_a_start=66, to_the_start=52, start_width=26,
    edge=2, between_layers=56,
)  # fmt: skip
ROOM_FOR_A_NOTE, ROOM_FOR_CHUNKS, ROOM_FOR_THE_LEGEND_TO_END = 26, 30, 380


class Picture:
    def __init__(
        self, run: Run, shown: set[int], inputs: dict[int, str], targets: dict[int, str],
        count_from: int, values: bool, compact: bool,
    ) -> None:  # fmt: skip
        self.run, self.gradients, self.inputs, self.targets = run, run.gradients, inputs, targets
        self.count_from, self.values, self.compact = count_from, values, compact
        self.scene = Scene("unrolled", COMPACT_FONT, margin=2) if compact else Scene("unrolled")
        self.has_layers = len({layer.depth for layer in run.layers}) > 1
        self.lines = {cell.id: self._cell_lines(cell) for cell in run.cells.values() if cell.column in shown}
        texts = [self._input_text(t) for t in shown if t in inputs] + [self._target(t) for t in shown if t in targets]
        label_width = max((self._width(Line(text)) + 12 for text in texts), default=0)
        self.slots = slots = Slots(run, shown)
        sizes = self._sizes(label_width)
        self.layout = layout = Layout(slots, sizes)
        self.wiring = wiring = Wiring(layout, run, inputs)
        overhang = 0 if slots.staggered else (sizes.column_width - sizes.cell_width) / 2
        self.pen = Pen(self.scene, wiring, to_the_stop=max(55 if compact else 62, overhang + 24))

        self.left, self.right = layout.left, layout.right
        if not compact:
            self.left -= HEADING_WIDTH + 10
            self.right += HEADING_WIDTH + 10 if any(len(row) > 1 for row in self.slots.rows.values()) else 0
        self.top = layout.output_y + (30 if run.outputs else -70)
        if any(map(self.pen.note, wiring.going("rising", "detour"))):
            self.top += ROOM_FOR_A_NOTE

    def draw(self, title: str | None) -> Scene:
        for layers in self.slots.rows.values():
            for layer in layers:
                self._layer(layer, layers)
        self._cells()
        self._inputs()
        self._outputs()
        self._cuts()
        self.pen.draw()
        if not self.compact:
            self._legend()
        if title is not None or not self.compact:
            y = self.top + 30 + (ROOM_FOR_CHUNKS if self.slots.cut_before else 0)
            heading = Line(self._title() if title is None else title, 16, bold=True)
            self.scene.add(Text(((self.left + self.right) / 2, y), [heading]))
        return self.scene

    def _width(self, line: Line) -> float:
        return width_of(line.text, max(line.size, self.scene.least_font))

    def _sizes(self, label_width: float) -> Sizes:
        sizes, slots = COMPACT if self.compact else Sizes(), self.slots
        height = max((17 if self.compact else 14) * len(lines) + 10 for lines in self.lines.values())
        widths = [self._width(line) + 10 for lines in self.lines.values() for line in lines if self.values]
        width = max([sizes.cell_width, *widths])
        return sizes._replace(
            cell_width=width,
            cell_height=max(sizes.cell_height, height),
            stagger=width / 2 + 4,
            column_width=max(2 * width + 8 if slots.staggered else width, label_width),
            gap=50 if slots.staggered else 100 if slots.has_detours else sizes.gap,
        )

    def _title(self) -> str:
        if not self.gradients:
            return "The unrolled network: every step of a layer uses the same weights"
        if any(map(self._is_crossed, self.slots.cut_before)):
            return "A partial cut: some gradients stop at it, and others cross"
        if any(map(cuts_the_state, self.run.links)):
            return "Truncated BPTT: values cross the cut, gradients do not"
        return "Backpropagation through time: values go forward, gradients come back"

    def _layer(self, layer: Layer, row: list[Layer]) -> None:
        layout, colour = self.layout, layer_colour(self.run.layers.index(layer))
        first, last = (layout.column_x(layer.columns[end]) for end in (0, -1))
        reach = layout.sizes.column_width / 2 + min(30, layout.sizes.gap / 2 - 3)
        left = self.left if layer is row[0] else first - reach
        is_open_ended = layer is row[-1] and (len(row) > 1 or layer.columns.stop == self.run.steps)
        right = self.right if is_open_ended else last + reach
        name, y, height = f"{layer.row}_{layer.columns.start}", layout.y[layer.row], layout.heights[layer.row]
        box = Box(f"band_{name}", (left + right) / 2, y, right - left, height + (12 if self.compact else 26))
        self.scene.add(Shape(box, "band", fill=tint(colour)))
        if self.compact:
            return
        lines = layer_heading(self.run, layer, self.count_from)
        if layer is row[0] or layer is row[-1]:
            x = left + 10 + HEADING_WIDTH / 2 if layer is row[0] else right - 10 - HEADING_WIDTH / 2
            self.scene.add(Shape(Box(f"weights_{name}", x, y, HEADING_WIDTH, 68), "weights", lines, fill=colour))
        else:
            self.scene.add(Text((box.x, box.top - 6), [Line(", ".join(one.text for one in lines[1:]), 8, colour)]))

    def _cells(self) -> None:
        gaps: dict[tuple[int, int], Cell] = {}
        for cell in self.run.cells.values():
            if cell.id in self.lines:
                box, colour = self.layout.cell_box(cell), layer_colour(cell.layer)
                self.scene.add(Shape(box, "cell", self.lines[cell.id], outline=colour, pen=1.5))
            else:
                gaps[self.run.layers[cell.layer].row, self.slots.slot_of[cell.column]] = cell
        for cell in gaps.values():
            box, colour = self.layout.cell_box(cell), layer_colour(cell.layer)
            self.scene.add(Shape(box, "gap", [Line("⋯", 22, colour)], None, colour, dashes="dashed"))
        for box, name in ((wire.source, wire.start) for wire in self.wiring.wires if wire.start):
            lines = [Line(f"{name}₀" if self.count_from else name)]
            if not (self.count_from or self.compact):
                lines.append(Line("init", 7.5, FORWARD))
            self.scene.add(Shape(box, "start", lines, outline=FORWARD, form="circle"))

    def _cell_lines(self, cell: Cell) -> list[Line]:
        output, state = next(iter(cell.states.items()))
        depth = superscript(f"({self.run.layers[cell.layer].depth + self.count_from})") if self.has_layers else ""
        lines = [Line(f"{output[:8]}{subscript(cell.column + self.count_from)}{depth}", 14)]
        batch_axis = self.run.layers[cell.layer].batch_axis
        if self.values:
            lines.append(Line(_first_row(state, batch_axis), 10.5))
        if self.gradients:
            for name, grad in self.gradients.states[cell.id].items():
                size = _first_row(grad, batch_axis) if self.values else number(norm(grad))
                lines.append(Line(f"d{name[:5]} {size}", 10.5, GRADIENT))
            if cell.id in self.gradients.held:
                lines.append(Line(f"held {number(self.gradients.held[cell.id])}", 10.5, GRADIENT))
            if cell.id in self.gradients.share_norms:
                share = number(self.gradients.share_norms[cell.id])
                lines.append(Line(f"{'dW' if self.compact else 'dWₜ'} {share}", 10.5, layer_colour(cell.layer)))
        return lines

    def _input_text(self, t: int) -> str:
        name = f"x{subscript(t + self.count_from)}"
        if t not in self.inputs:
            return name
        return self.inputs[t] if self.compact else f"{name} = {self.inputs[t]}"

    def _target(self, t: int) -> str:
        return self.targets[t] if self.compact else f"target {self.targets[t]}"

    def _inputs(self) -> None:
        layout = self.layout
        cuts = {column_of(self.run, link.target) for link in self.run.links if cuts_the_state(link)}
        with_input = {wire.cell.column for wire in self.wiring.wires if wire.cell and not wire.start}
        for slot, x in zip(self.slots.slots, layout.x):
            t, lines = slot.start, [Line(self._span(slot), 11, FORWARD)]
            if t not in self.slots.shown and not self.compact:
                hidden = [counted(len(slot), "step")]
                if inside := len(cuts.intersection(slot[1:])):
                    hidden.append(counted(inside, "cut"))
                lines.append(Line(f"{' and '.join(hidden)} folded", 9, FORWARD))
            self.scene.add(Text((x, -26 - 7 * len(lines)), lines))
            if t in with_input:
                self.scene.add(Shape(layout.input_box(t), "input", [Line(self._input_text(t))], INPUT_FILL, FAINT))
        if with_input:
            self._in_the_margin(0, [Line("input", 12, FORWARD)])

    def _outputs(self) -> None:
        outputs = list(self.run.outputs.values())
        by_slot: dict[int, list[Output]] = defaultdict(list)
        for output in outputs:
            by_slot[self.slots.slot_of[output.column]].append(output)
        for own in by_slot.values():
            self._output(own)
        if not outputs:
            return
        if outputs[0].loss is None:
            self._in_the_margin(self.layout.output_y, [Line("output", 12, FORWARD)])
            return
        total = f"{'Σ Lₜ' if self.run.rest else 'L = Σ Lₜ'} = {number(_loss_of(outputs))}"
        lines = [Line(total if len(outputs) > 1 else "loss", 12, FORWARD)]
        if self.run.rest:
            lines.append(Line(f"and {number(self.run.rest)} from no step", 9.5, FORWARD))
        if self.gradients and len(self.gradients.outputs) == 1 < len(outputs):
            alone = subscript(column_of(self.run, *self.gradients.outputs) + self.count_from)
            lines.append(Line(f"gradients of L{alone} alone", 9.5, GRADIENT))
        self._in_the_margin(self.layout.output_y, lines)

    def _output(self, outputs: list[Output]) -> None:
        """One box: a step's output, or all those of a gap."""
        t, is_loss, is_only = outputs[0].column, outputs[0].loss is not None, len(self.run.outputs) == 1
        is_folded = t not in self.slots.shown and not is_only
        text = "L" if is_loss else "y"
        if not is_only:
            text += subscript("t" if is_folded else t + self.count_from)
        if is_loss:
            text = f"{'Σ ' if is_folded else ''}{text}{' ' if self.compact else ' = '}{number(_loss_of(outputs))}"
        lines = [Line(text, 12)]
        if t in self.targets and not is_folded:
            lines.append(Line(self._target(t), 9.5, FORWARD))
        box, kind = self.layout.output_box(outputs[0]), "loss" if is_loss else "output"
        if is_folded:
            self.scene.add(Shape(box, kind, lines, None, LOSS_LINE, dashes="dashed"))
        else:
            is_chosen = not self.gradients or outputs[0].id in self.gradients.outputs
            self.scene.add(Shape(box, kind, lines, LOSS_FILL if is_chosen else PAPER, LOSS_LINE))

    def _in_the_margin(self, y: float, lines: list[Line]) -> None:
        if not self.compact:
            self.scene.add(Text((self.left + 10 + HEADING_WIDTH / 2, y), lines))

    def _cuts(self) -> None:
        layout = self.layout
        half_width = (layout.sizes.column_width if self.slots.staggered else layout.sizes.cell_width) / 2
        for slot in sorted(self.slots.cut_before):
            x = layout.x[slot] - half_width - self.pen.to_the_stop - 2
            path = [(x, -40), (x, self.top + 4)]
            self.scene.add(Arrow(path, "detach", width=1.4, colour=INK, dashes="dashed", tip="none"))
            self.scene.add(Text((x, self.top + 16), [Line("detach", 12, bold=True)]))
        if not self.slots.cut_before or self.compact or any(map(self._is_crossed, self.slots.cut_before)):
            return
        for start, stop in pairwise([0, *sorted(self.slots.cut_before), len(self.slots.slots)]):
            steps = range(self.slots.slots[start].start, self.slots.slots[stop - 1].stop)
            if self.slots.shown.issuperset(steps) and len(steps) > 1:
                x = (layout.x[start] + layout.x[stop - 1]) / 2
                self.scene.add(Text((x, self.top + 16), [Line(f"chunk: {self._span(steps)}", 11, FORWARD)]))

    def _is_crossed(self, slot: int) -> bool:
        """Whether a gradient gets past the cut before this slot, from one cell to another."""
        first, links = self.slots.slots[slot].start, self.slots.links.values()
        between_cells = [link for link in links if link.passage == "open" and link.target in self.run.cells]
        ends = [(column_of(self.run, link.source), column_of(self.run, link.target)) for link in between_cells]
        return any(min(pair) < first <= max(pair) for pair in ends)

    def _span(self, steps: Sequence[int]) -> str:
        first, last = steps[0] + self.count_from, steps[-1] + self.count_from
        return f"t = {first}" if first == last else f"t = {first}…{last}"

    def _legend(self) -> None:
        x, y = self.left + 20, -88.0

        def entry(text: str, colour: str, norm: float | None = None) -> None:
            nonlocal x
            if norm is not None:
                self.scene.add(self.pen.gradient_arrow([(x + 42, y), (x, y)], "legend", norm))
                x += 48
            self.scene.add(Text((x + width_of(text, 9) / 2, y), [Line(text, 10, colour)], "legend"))
            x += width_of(text, 9) + 22

        self.scene.add(Arrow([(x, y), (x + 42, y)], "legend"))
        x += 48
        entry("forward", FORWARD)
        if self.gradients:
            entry("gradient norm (log width):", GRADIENT)
            for exponent in self.pen.low, (self.pen.low + self.pen.high) / 2, self.pen.high:
                entry(number(10**exponent), GRADIENT, 10**exponent)
            if self.right - x < ROOM_FOR_THE_LEGEND_TO_END:
                x, y = self.left + 20, y - 24
            entry("dh = ∂L/∂hₜ" if self.values else "dh = ‖∂L/∂hₜ‖", GRADIENT)
            entry("dWₜ = norm of this step’s share of ∂L/∂W", FORWARD)
        if self.gradients and self.gradients.held:
            x, y = self.left + 20, y - 24
            entry("held = the gradient in rows that have ended; it passes the step by, and is no part of dh", GRADIENT)
        if self.values:
            x, y = self.left + 20, y - 24
            entry("Numbers in brackets are the first row of the batch; norms cover all rows.", FORWARD)


def _loss_of(outputs: list[Output]) -> float:
    return sum(output.loss or 0 for output in outputs)


def _first_row(x: Array, batch_axis: int | None) -> str:
    row = (x if batch_axis is None or x.ndim < 2 else x.take(0, batch_axis)).ravel()
    return summary(row) if row.size <= 4 else f"{summary(row[:3])[:-1]}, …]"
