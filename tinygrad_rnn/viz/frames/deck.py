"""All the frames of a worked example, under one choice of cuts."""

from ..slots import Slots
from ..worked.data import Stop, Truncation
from .backward import Backward
from .board import Board
from .formulas import Formulas
from .forward import cell_forward, loss_panel, output_forward, weight_forward
from .items import MOST_NUMBERS, WIDTH, Deck, Frame, Panel
from .order import Moment, Order
from .pieces import Content, fitted, set_in_full
from .places import EDGE, Places
from .terms import op_by_op
from .wording import Wording

BETWEEN_PANELS = 12
FULL_WIDTH = WIDTH - 2 * EDGE


class Storyboard:
    def __init__(self, wording: Wording, slots: Slots) -> None:
        self.wording, self.worked, self.slots = wording, wording.worked, slots
        self.places = Places(self.worked, slots)
        self._left_width = 660 if self.places.units < MOST_NUMBERS else 700
        self._right_width = FULL_WIDTH - BETWEEN_PANELS - self._left_width
        self._formulas = {
            stop.id: Formulas(wording, stop, self.worked.opened[stop.id])
            for stop in self.worked.stops
            if stop.id in self.worked.opened
        }
        self._forward_frames: dict[str, Frame] = {}  # no cut changes them

    def deck(self, truncation: Truncation | None = None) -> Deck:
        """With no truncation, the run as it was."""
        run = self.worked.run._replace(links=truncation.links) if truncation else self.worked.run
        order = Order(self.worked, run, self.slots.slots)
        backward = Backward(self.wording, run, order, truncation.grads if truncation else self.worked.grads)
        is_as_run = truncation is None or truncation.window is None
        frames = [self._frame(moment, order, backward, is_as_run) for moment in order.moments]
        return Deck(Board(self.wording, self.places, run, order).cues, frames)

    def opened_cells(self) -> dict[str, tuple[str, Panel]]:
        """Each cell's title, and its ops."""
        return {
            name: (f"The cell at {self.wording.place(formulas.stop)}", set_in_full(op_by_op(formulas), FULL_WIDTH))
            for name, formulas in self._formulas.items()
        }

    def _frame(self, moment: Moment, order: Order, backward: Backward, is_as_run: bool) -> Frame:
        wording, stop = self.wording, moment.stop
        if moment.kind == "sum":
            caption = f"The sum: the gradient of {wording.whose(moment.weight)} is all its steps’ shares together"
            content = backward.whole_sum(moment.weight, is_as_run, FULL_WIDTH)
            return Frame(f"sum {moment.weight}", "Σ dWₜ", caption, (fitted(content, FULL_WIDTH),), WIDTH / 2)
        if stop is None:
            caption = "The loss: one number for the whole run"
            if len(order.chunks) > 1:
                caption = f"The loss of chunk {order.chunks.index(moment.chunk) + 1}, {wording.steps(moment.chunk)}"
            content = loss_panel(wording, moment.chunk, self.slots.slots)
            return Frame(
                f"loss {moment.chunk[-1]}",
                "L",
                caption,
                (fitted(content, FULL_WIDTH),),
                self.places.x(moment.chunk[-1]),
            )
        if moment.kind == "forward":
            if stop.id not in self._forward_frames:
                self._forward_frames[stop.id] = self._forward(stop, order)
            return self._forward_frames[stop.id]
        formulas = self._formulas.get(stop.id)
        panels = self._two(backward.cell(stop, formulas), backward.running_sum(stop, formulas, self._right_width))
        return self._at(stop, "backward", backward.summary(stop), panels)

    def _forward(self, stop: Stop, order: Order) -> Frame:
        wording, run = self.wording, self.worked.run
        outputs = [output for output in run.outputs.values() if order.output[output.id] == order.forward[stop.id]]
        outputs = [output for output in outputs if output.column in self.slots.shown]
        own = [output for output in outputs if output.column in stop.columns] or outputs
        right = output_forward(wording, own[-1]) if own else []
        panels = self._two(
            cell_forward(wording, stop, self._formulas.get(stop.id)), right or weight_forward(wording, stop)
        )
        if stop.is_folded:
            return self._at(stop, "forward", "these steps are folded", panels)
        symbol = wording.at(next(iter(run.cells[stop.id].states)), stop.columns.start)
        return self._at(stop, "forward", f"the cell makes {symbol}", panels)

    def _at(self, stop: Stop, kind: str, summary: str, panels: tuple[Panel, ...]) -> Frame:
        caption = f"{kind.capitalize()}, {self.wording.place(stop)}: {summary}"
        cell = stop.id if stop.id in self._formulas else None
        return Frame(f"{kind} {stop.id}", self.wording.state(stop), caption, panels, self.places.boxes[stop.id].x, cell)

    def _two(self, left: Content, right: Content) -> tuple[Panel, ...]:
        return fitted(left, self._left_width), fitted(right, self._right_width)
