"""All the frames of a worked example, under one choice of cuts and of loss."""

from itertools import chain

import numpy as np

from ..layout.slots import Slots
from ..worked.data import Gradients, Stop, Truncation
from .backward import Backward
from .board import Board
from .derivatives import Derivatives
from .double_sum import DoubleSum
from .forward import cell_forward, given, loss_of, total_loss
from .items import MAX_UNITS, PANEL_HEIGHT, Cue, Deck, Frame, Panel
from .numbers import Digits, entries
from .order import Moment, Order, chunks
from .outputs import OutputLayer
from .pieces import TALL, Section, Typesetter, height_of, largest
from .sizes import BoardLayout
from .sums import Sums
from .terms import op_by_op
from .wires import Wires
from .wording import Wording

Told = dict[Moment, tuple[str, list[Section]]]  # a caption, and the arithmetic
Frames = dict[Moment, list[Frame]]


class Storyboard:
    """It sets the forward pass once, and the backward pass once for each different `Gradients`."""

    @np.errstate(all="ignore")
    def __init__(self, wording: Wording, slots: Slots, own: Gradients, decimals: int | None) -> None:
        """The run's `own` gradients decide how much room a number gets and, by default, how many decimals."""
        self.wording, self.worked, self.slots = wording, wording.worked, slots
        worked, self.order = self.worked, Order(self.worked, slots)
        self.cells = {stop: Derivatives(wording, stop) for stop in worked.stops.values() if stop.opened}
        share = largest(table for key, table in own.tables.items() if key[0] == "share")
        decimals = int(decimals or (3 if not 0 < share < 0.02 else 4 if share >= 0.002 else 5))
        self.typesetter = typesetter = Typesetter(Digits(decimals), wording.units)
        states = [table for stop in worked.stops.values() for table in stop.states.values()]
        states += [table for key, table in own.tables.items() if key[0] == "state"]
        has_probabilities = any(readout.probabilities for readout in worked.readouts.values())
        self.layout = BoardLayout(slots, wording.units, typesetter.number_width(largest(states)), has_probabilities)

        told = self._forward_pass()
        for term in (term for section in told[Moment("given")][1] for term in section.terms()):
            for entry in entries(term.numbers) if typesetter.shape_as_numbers(term.numbers) else ():
                typesetter.digits.settle(entry)  # no sum may round a given number the other way
        typesetter.settle([total_loss(wording, range(worked.run.steps), slots.slots)])
        self._opened: dict[object, Panel] = {}
        self._forward = self._set(told, typesetter, None)
        self._board = Board(wording, self.layout, self.order, typesetter)
        self._backward: dict[Gradients, tuple[Frames, tuple[Cue, ...]]] = {}
        self._wires: dict[int | None, Wires] = {}

    @np.errstate(all="ignore")
    def deck(self, truncation: Truncation, loss: str | None) -> Deck:
        gradients, board = truncation.by_loss[loss] if loss else truncation.of_all, self._board
        moments = self.order.moments(truncation.run, gradients)
        if gradients not in self._backward:
            digits = self.typesetter.digits
            typesetter = Typesetter(Digits(digits.decimals, digits.settled), self.wording.units)
            frames = self._set(self._backward_pass(moments, truncation, gradients, typesetter), typesetter, gradients)
            self._backward[gradients] = frames, tuple(board.gradients(typesetter, gradients))
        if truncation.window not in self._wires:
            self._wires[truncation.window] = Wires(self.wording, self.layout, self.order, truncation.run)
        (backward, states), wires = self._backward[gradients], self._wires[truncation.window]
        frames = self._forward | self._set(self._losses(moments, truncation), self.typesetter, None) | backward
        return Deck(
            (board.bands, wires.values, tuple(wires.gradients(gradients)), board.boxes, states, board.buttons),
            tuple(frame for moment in moments for frame in frames.get(moment, ())),
        )

    def footer(self) -> str:
        worked, sentences = self.worked, ["Rounded so that sums add up."] if self.wording.units <= MAX_UNITS else []
        if not (self.layout.has_numbers and all(self.typesetter.shape_as_numbers(w.table) for w in worked.weights)):
            sentences.append(f"Blue and red are +, ochre and violet −.{' Maps are cropped.' * worked.is_cropped}")
        if worked.batch > 1:
            sentences.append(f"Row {worked.row + self.wording.count_from} of {worked.batch}; L and dW are of all.")
        return " ".join(sentences)

    def _forward_pass(self) -> Told:
        wording, run, caption = self.wording, self.worked.run, "What is given: the model, its weights and its inputs"
        told = {Moment("given"): (caption, given(wording, self.cells.values()))}
        for name, stop in self.worked.stops.items():
            summary = "these steps are folded" if stop.is_folded else f"the cell makes {wording.state(stop)}"
            section = cell_forward(wording, stop, self.cells.get(stop))
            told[Moment("forward", name)] = f"Forward, {wording.place(stop)}: {summary}", [section]
        for name, output in run.outputs.items():
            if self.order.made[name].kind == "output":
                section = Section("This step’s part of the loss", [[loss_of(wording, [output])]])
                if name in self.worked.readouts:
                    section = OutputLayer(wording, name).forward()
                what = "the output" if output.loss is None else "the output and its loss"
                told[Moment("output", name)] = f"Forward, {wording.steps([output.column])}: {what}", [section]
        return told

    def _losses(self, moments: list[Moment], truncation: Truncation) -> Told:
        """Chunks are counted in the run, where a gap may hide some."""
        told, steps = {}, range(truncation.run.steps)
        in_the_run = chunks(truncation.run, list(steps))
        for shown in (moment.of for moment in moments if isinstance(moment.of, range)):
            numbers = [i for i, chunk in enumerate(in_the_run, 1) if chunk.start in shown]
            which = f"chunk {numbers[0]}" if len(numbers) == 1 else f"chunks {numbers[0]}–{numbers[-1]}"
            caption = f"The loss of {which}, {self.wording.steps(shown)}"
            caption = "The loss: one number for the whole run" if shown == steps else caption
            told[Moment("loss", shown)] = caption, [total_loss(self.wording, shown, self.slots.slots)]
        return told

    def _backward_pass(
        self, moments: list[Moment], truncation: Truncation, gradients: Gradients, typesetter: Typesetter
    ) -> Told:
        wording, loss, told = self.wording, gradients.loss, Told()
        backward = Backward(wording, self.cells, truncation.run, gradients)
        visited = [self.worked.stops[str(of)] for kind, of in moments if kind == "backward"]
        sums = [Sums(backward, visited, typesetter, number) for number in self.worked.followed]
        back = f"Backward from {wording.loss(loss)}" if loss else "Backward"
        for name in (str(of) for kind, of in moments if kind == "error"):
            caption = f"{back}, {wording.steps([wording.run.outputs[name].column])}: the gradient starts at the output"
            told[Moment("error", name)] = caption, [OutputLayer(wording, name).backward()]
        for stop in visited:
            summary, sections = backward.cell(stop)
            sections += [own.running(stop) for own in sums if stop in own.visited]
            told[Moment("backward", stop.id)] = f"{back}, {wording.place(stop)}: {summary}", sections
        if followed := loss or next(reversed(truncation.by_loss), None):
            caption = f"The chain of {wording.loss(followed)}: each step back multiplies by a Jacobian"
            told[Moment("chain")] = caption, backward.chain(truncation.by_loss[followed])
        for own in sums if visited else ():
            if not loss and len(truncation.by_loss) > 1 and len(own.stops) > 1:
                caption = f"The terms: what each loss sends to {own.symbol} at each step"
                told[Moment("terms", own.number)] = caption, DoubleSum(own, truncation.by_loss).sections()
            whose = f"what {wording.loss(loss)} sends to" if loss else "the gradient of"
            caption = f"The sum: {whose} {own.symbol} is all the steps’ shares together"
            told[Moment("sum", own.number)] = caption, own.whole(truncation.window)
        return told

    def _set(self, told: Told, typesetter: Typesetter, gradients: Gradients | None) -> Frames:
        typesetter.settle(section for _, sections in told.values() for section in sections)
        frames: Frames = {}
        for moment, (caption, sections) in told.items():
            stop, focus = self.worked.stops.get(str(moment.of)), 0 if moment.kind == "given" else self.layout.width
            if stop or moment.of in self.worked.run.outputs:
                focus = self.layout.box(stop.cells[0] if stop else str(moment.of)).x
            ops, frames[moment] = self._op_by_op(stop, gradients) if stop in self.cells else None, []
            for panel in typesetter.panels(sections, TALL if moment.kind == "given" else PANEL_HEIGHT):
                frames[moment].append(Frame(str(moment), caption, panel, height_of(panel) <= PANEL_HEIGHT, focus, ops))
                caption = caption.partition(":")[0].removesuffix(", continued") + ", continued"
        return frames

    def _op_by_op(self, stop: Stop, gradients: Gradients | None) -> Panel:
        """Most cuts leave a cell's gradients as they are, so each panel is kept."""
        keys = [("quantity", stop.id, i) for i in self.cells[stop].opened.by_row]
        same = stop, gradients and b"".join(gradients.tables.get(key, np.zeros(1)).tobytes() for key in keys)
        if same not in self._opened:
            self._opened[same] = tuple(chain(*map(self.typesetter.blocks, op_by_op(self.cells[stop], gradients))))
        return self._opened[same]
