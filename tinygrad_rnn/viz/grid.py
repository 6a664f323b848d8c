"""The unrolled grid: one box per cell, time to the right, depth upward."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from ..autograd.graph import Value
from ..autograd.tensor import Tensor
from ..norms import joint_norm, norm
from ..tracing import Trace
from ..tracing.bands import Band
from ..tracing.cells import Cell
from ..tracing.flow import Flow
from ..tracing.grid import Grid
from ..tracing.losses import Output
from ..tracing.trace import Loss, checked
from .arrows import Pen
from .bands import band_colour, band_heading, trained
from .dot import Box, Canvas, Line
from .figure import Figure
from .layout import CELL_WIDTH, Layout, shown_steps
from .style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, tint
from .text import counted, number, subscript, superscript, visible, width_of
from .wiring import Wiring

HEADING_WIDTH = 160
LONGEST_LABEL = 40


def unrolled(
    run: Trace, inputs: Iterable[Any] | None = None, *, targets: Iterable[Any] | None = None,
    steps: Iterable[int] | None = None, loss: Loss = None, weight: Tensor | None = None,
    gradients: bool = True, title: str | None = None, count_from: int = 0,
) -> Figure:  # fmt: skip
    """Draw a traced run as its time × depth grid, with its gradients if backward() has run.

    inputs, targets   a label for each step's input and for each loss
    steps             the steps to show; the others fold into gaps. By default a long run shows its ends.
    loss              the gradient of one loss alone, as in `Trace`
    weight            the parameter whose dW_t to show. By default, all of each layer's together.
    count_from        1 numbers the labels as textbooks do. Arguments always count from 0.
    """
    flow = checked(run)._flow_to_draw(loss) if gradients else None
    grid = flow.grid if flow else checked(run)._grid
    with_input = sorted({cell.column for cell in grid.cells if grid.inputs(cell)})
    picture = _Picture(
        grid,
        flow,
        shown_steps(grid, steps, flow),
        _labels("inputs", inputs, with_input, grid),
        _labels("targets", targets, [output.column for output in grid.outputs], grid),
        None if weight is None else run._used(weight),
        count_from,
    )
    return picture.draw(title)


def _labels(role: str, given: Iterable[Any] | None, columns: list[int], grid: Grid) -> dict[int, str]:
    """One for each box, or for each step of the run or of its first part, such as an encoder."""
    if given is None:
        return {}
    texts = [visible(item.tolist() if hasattr(item, "tolist") else item) for item in given]
    if len(texts) != len(columns) and all(len(texts) != band.columns.stop for band in grid.bands):
        raise ValueError(f"{role}= has {len(texts)} labels, but the run has {len(columns)} {role}. Give one for each.")
    texts = [f"‘{text}’" if len(text) <= LONGEST_LABEL else f"‘{text[:LONGEST_LABEL]}’…" for text in texts]
    return dict(zip(columns, texts) if len(texts) == len(columns) else enumerate(texts))


class _Picture:
    def __init__(
        self, grid: Grid, flow: Flow | None, shown: set[int], inputs: dict[int, str], targets: dict[int, str],
        weight: Value | None, count_from: int,
    ) -> None:  # fmt: skip
        self.grid, self.flow, self.inputs, self.targets = grid, flow, inputs, targets
        self.weight, self.count_from = weight, count_from
        texts = [f"x₀₀ = {inputs[t]}" for t in shown if t in inputs]
        texts += [f"target {targets[t]}" for t in shown if t in targets]
        self.layout = Layout(grid, shown, max((width_of(text, 11) + 12 for text in texts), default=0))
        self.wiring = Wiring(self.layout, flow, set(inputs))
        self.canvas = Canvas("unrolled")
        wires = [*self.wiring.risers, *(wire for wire, _ in self.wiring.lanes)]
        self.pen = Pen(self.canvas, [wire.norm for wire in wires], self.layout.to_the_stop)
        self.left = self.layout.left - HEADING_WIDTH - 10
        self.right = self.layout.right + (HEADING_WIDTH + 10) * any(len(row) > 1 for row in self.layout.rows.values())
        self.top = self.layout.output_y + (30 if grid.outputs else -70)
        self.top += 26 * any(riser.note for riser in self.wiring.risers)

    def draw(self, title: str | None) -> Figure:
        for bands in self.layout.rows.values():
            for band in bands:
                self._band(band, bands)
        self._cells()
        self._inputs()
        self._outputs()
        self._cuts()
        for wire, y in self.wiring.lanes:
            self.pen.lane(wire, y)
        self.pen.risers(self.wiring.risers)
        self._legend()
        heading = Line(self._title() if title is None else title, 16, bold=True)
        self.canvas.text((self.left + self.right) / 2, self.top + 30 + 30 * bool(self.layout.cut_before), heading)
        return self.canvas.figure()

    def _title(self) -> str:
        if not self.flow:
            return "The unrolled network: every step of a layer uses the same weights"
        if any(link.cuts_the_state for link in self.grid.links):
            return "Truncated BPTT: values cross the cut, gradients do not"
        return "Backpropagation through time: values go forward, gradients come back"

    def _weights(self, band: Band) -> list[Value]:
        return [weight for weight in band.weights if self.weight in (None, weight)]

    def _band(self, band: Band, row: list[Band]) -> None:
        layout, colour = self.layout, band_colour(self.grid, band)
        first, last = (layout.x[layout.slot_of[band.columns[end]]] for end in (0, -1))
        left = self.left if band is row[0] else first - layout.box_width / 2 - 30
        right = last + layout.box_width / 2 + 30
        if band is row[-1]:
            right = self.right if len(row) > 1 or band.columns.stop == self.grid.steps else right
        name, y, height = f"{band.row}_{band.columns.start}", layout.y[band.row], layout.heights[band.row]
        strip = Box(f"band_{name}", (left + right) / 2, y, right - left, height + 26)
        self.canvas.box(strip, "band", fillcolor=tint(colour), penwidth=0)
        lines = band_heading(band, self._weights(band), self.flow, self.count_from)
        if band is row[0] or band is row[-1]:
            x = left + 10 + HEADING_WIDTH / 2 if band is row[0] else right - 10 - HEADING_WIDTH / 2
            self.canvas.box(
                Box(f"weights_{name}", x, y, HEADING_WIDTH, 68), "weights", *lines, fillcolor=colour, penwidth=0
            )
        else:
            self.canvas.text(strip.x, strip.top - 6, Line(", ".join(line.text for line in lines[1:]), 8, colour))

    def _cells(self) -> None:
        gaps: dict[Box, str] = {}
        for cell in self.grid.cells:
            box, colour = self.layout.cell_box(cell), band_colour(self.grid, self.grid.band_of[cell])
            if cell.column in self.layout.shown:
                self.canvas.box(box, "cell", *self._cell_lines(cell, colour), color=colour, penwidth=1.5)
            else:
                gaps[box] = colour
        for box, colour in gaps.items():
            self.canvas.box(box, "gap", Line("⋯", 22, colour), color=colour, style="rounded,dashed")
        for box, name in self.wiring.starts.items():
            lines = [Line(f"{name}₀", 11)] if self.count_from else [Line(name, 11), Line("init", 7.5, FORWARD)]
            self.canvas.box(box, "start", *lines, shape="circle", style="filled", color=FORWARD)

    def _cell_lines(self, cell: Cell, colour: str) -> list[Line]:
        band, output = self.grid.band_of[cell], next(iter(cell.computed))
        layer = superscript(f"({band.layer + self.count_from})") if len(set(self.layout.layers)) > 1 else ""
        lines = [Line(f"{output[:8]}{subscript(cell.column + self.count_from)}{layer}", 14)]
        if self.flow:
            for name, value in list(cell.computed.items())[: 1 + len(self.layout.lanes[band.row])]:
                if value.dtype.kind == "f":
                    lines.append(Line(f"d{name[:5]} {number(norm(self.flow.totals[value]))}", 10.5, GRADIENT))
            if weights := trained(self._weights(band)):
                lines.append(Line(f"dWₜ {number(joint_norm(self.flow.shares(weights, cell)))}", 10.5, colour))
        return lines

    def _inputs(self) -> None:
        for slot, x in zip(self.layout.slots, self.layout.x):
            t = slot.start
            if t in self.layout.shown:
                lines = [Line(f"t = {t + self.count_from}", 11, FORWARD)]
            else:
                inside = [link for link in self.grid.links if link.source.column in slot and link.target.column in slot]
                cuts = len({link.target.column for link in inside if link.cuts_the_state})
                hidden = counted(len(slot), "step") + f" and {counted(cuts, 'cut')}" * bool(cuts) + " folded"
                lines = [Line(self._span(slot), 11, FORWARD), Line(hidden, 9, FORWARD)]
            self.canvas.text(x, -26 - 7 * len(lines), *lines)
            if t in self.layout.shown and t in self.wiring.input_columns:
                text = f"x{subscript(t + self.count_from)}" + (f" = {self.inputs[t]}" if t in self.inputs else "")
                self.canvas.box(self.layout.input_box(t), "input", Line(text, 11), fillcolor=INPUT_FILL, color=FAINT)
        if self.wiring.input_columns:
            self.canvas.text(self.left + 10 + HEADING_WIDTH / 2, 0, Line("input", 12, FORWARD))

    def _outputs(self) -> None:
        terms, boxes = self.grid.terms, dict[Box, list[Output]]()
        for output, box in self.wiring.output_boxes.items():
            boxes.setdefault(box, []).append(output)
        for box, outputs in boxes.items():
            t, only = outputs[0].column, len(self.grid.outputs) == 1
            folded = t not in self.layout.shown and not only
            name = ("L" if terms.seeds else "y") + ("" if only else subscript("t" if folded else t + self.count_from))
            if terms.seeds:
                name = f"{'Σ ' * folded}{name} = {number(sum(map(terms.loss, outputs)))}"
            lines = [Line(name, 12)]
            lines += [Line(f"target {self.targets[t]}", 9.5, FORWARD)] if t in self.targets and not folded else []
            chosen = not self.flow or any(output in self.flow.outputs for output in outputs)
            look = {"style": "rounded,dashed"} if folded else {"fillcolor": LOSS_FILL if chosen else "white"}
            self.canvas.box(box, "loss" if terms.seeds else "output", *lines, color=LOSS_LINE, **look)
        if boxes:
            lines = [Line("loss" if terms.seeds else "output", 12, FORWARD)]
            if terms.seeds and len(self.grid.outputs) > 1:
                lines = [Line(f"L = Σ Lₜ = {number(sum(map(terms.loss, self.grid.outputs)))}", 12, FORWARD)]
            if terms.seeds and (rest := terms.loss(self.grid.rest)):
                lines.append(Line(f"and {number(rest)} from no step", 9.5, FORWARD))
            if self.flow and len(self.flow.outputs) == 1 < len(self.grid.outputs):
                alone = subscript(min(output.column for output in self.flow.outputs) + self.count_from)
                lines.append(Line(f"gradients of L{alone} alone", 9.5, GRADIENT))
            self.canvas.text(self.left + 10 + HEADING_WIDTH / 2, self.layout.output_y, *lines)

    def _cuts(self) -> None:
        layout = self.layout
        for slot in sorted(layout.cut_before):
            x = layout.x[slot] - (layout.box_width if layout.staggered else CELL_WIDTH) / 2 - layout.to_the_stop - 2
            self.canvas.rule(
                "detach", [(x, -40), (x, self.top + 4)], width=1.4, style="dashed", color=INK, arrowhead="none"
            )
            self.canvas.text(x, self.top + 16, Line("detach", 12, bold=True))
        bounds = [0, *sorted(layout.cut_before), len(layout.slots)]
        for start, stop in pairwise(bounds) if layout.cut_before else ():
            steps = range(layout.slots[start].start, layout.slots[stop - 1].stop)
            if layout.shown.issuperset(steps) and len(steps) > 1:
                x = (layout.x[start] + layout.x[stop - 1]) / 2
                self.canvas.text(x, self.top + 16, Line(f"chunk: {self._span(steps)}", 11, FORWARD))

    def _span(self, steps: Sequence[int]) -> str:
        first, last = steps[0] + self.count_from, steps[-1] + self.count_from
        return f"t = {first}" if first == last else f"t = {first}…{last}"

    def _legend(self) -> None:
        x, y = self.left + 20, -88.0

        def entry(text: str, colour: str, rightward: bool | None, **look: Any) -> None:
            nonlocal x
            if rightward is not None:
                self.canvas.rule("legend", [(x, y), (x + 42, y)][:: 1 if rightward else -1], **look)
                x += 48
            self.canvas.text(x + width_of(text, 9) / 2, y, Line(text, 10, colour), kind="legend")
            x += width_of(text, 9) + 22

        entry("forward", FORWARD, True)
        if self.flow:
            entry("gradient norm (log width):", GRADIENT, None)
            for size in (self.pen.low, (self.pen.low + self.pen.high) / 2, self.pen.high):
                entry(number(10**size), GRADIENT, False, **self.pen.style(10**size))
            if self.right - x < 380:
                x, y = self.left + 20, y - 24
            entry("dh = ‖∂L/∂hₜ‖", GRADIENT, None)
            entry("dWₜ = norm of this step’s share of ∂L/∂W", FORWARD, None)
