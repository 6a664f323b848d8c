"""All the frames of a worked example, under one choice of cuts and of loss."""

import numpy as np

from ..layout.slots import Slots
from ..worked.data import Tables, Truncation
from .backward import Backward
from .board import Board
from .formulas import Formulas
from .forward import cell_forward, given, total_loss
from .items import PANEL_HEIGHT, Deck, Frame, Panel
from .numbers import Digits, entries
from .order import Moment, Order, chunks
from .outputs import OutputLayer
from .pieces import TALL, Section, Typesetter, height_of, largest
from .sizes import BoardLayout
from .sums import Sums
from .terms import op_by_op, scalar
from .wording import Wording


class Storyboard:
    """It sets the forward pass once, since no cut and no choice of loss changes that."""

    @np.errstate(all="ignore")
    def __init__(self, wording: Wording, slots: Slots, decimals: int) -> None:
        worked = wording.worked
        self.wording, self.worked, self.slots = wording, worked, slots
        self.stops = {stop.id: stop for stop in worked.stops}
        self.formulas = {name: Formulas(wording, self.stops[name], opened) for name, opened in worked.opened.items()}
        self.typesetter = typesetter = Typesetter(Digits(decimals), wording.units)
        states = [table for key, table in [*worked.values.items(), *worked.grads.items()] if key.what == "state"]
        has_probabilities = any(readout.probabilities for readout in worked.readouts.values())
        self.layout = BoardLayout(slots, wording.units, typesetter.number_width(largest(states)), has_probabilities)

        sections = {Moment("given"): given(wording, self.formulas)}
        for term in (term for section in sections[Moment("given")] for term in section.terms()):
            for entry in entries(term.numbers) if typesetter.shape_as_numbers(term.numbers) else ():
                typesetter.digits.settle(entry)  # no sum may round a given number the other way
        typesetter.settle([total_loss(wording, range(worked.run.steps), slots.slots)])
        for name, stop in self.stops.items():
            sections[Moment("forward", name)] = [cell_forward(wording, stop, self.formulas.get(name))]
        for name, output in worked.run.outputs.items():
            if name in worked.readouts:
                sections[Moment("output", name)] = [OutputLayer(wording, name).forward(typesetter.digits)]
            elif output.loss is not None and output.column in slots.shown:
                loss = scalar(wording.loss(name), output.loss, "This step’s part of the loss")
                sections[Moment("output", name)] = [Section("This step’s part of the loss", [[loss]])]
        typesetter.settle(section for own in sections.values() for section in own)
        self._forward = {
            moment: typesetter.panels(own, TALL if moment.kind == "given" else PANEL_HEIGHT)
            for moment, own in sections.items()
        }

    @np.errstate(all="ignore")
    def deck(self, truncation: Truncation, loss: str | None) -> Deck:
        run = self.worked.run._replace(links=truncation.links)
        grads = truncation.by_loss[loss] if loss else truncation.grads
        order = Order(self.worked, run, self.slots.slots, grads, loss)
        digits = self.typesetter.digits
        typesetter = Typesetter(Digits(digits.decimals, digits.settled), self.wording.units)
        backward = Backward(self.wording, run, order, self.formulas, grads, loss)
        sums = {number: Sums(backward, truncation, typesetter, number) for number in self.worked.followed}
        told = [self._told(moment, backward, sums, truncation) for moment in order.moments]
        typesetter.settle(section for _, sections in told for section in sections)

        frames = []
        for now, (moment, (caption, sections)) in enumerate(zip(order.moments, told)):
            cell = str(moment.of) if moment.of in self.formulas else None
            for page, panel in enumerate(self._forward.get(moment) or typesetter.panels(sections)):
                name, has_board = f"{moment.kind} {moment.of} {page}", height_of(panel) <= PANEL_HEIGHT
                title = f"{caption.partition(':')[0]}, continued" if page else caption
                frames.append(Frame(name, title, now, panel, has_board, self._focus(moment), cell))
        return Deck(self.layout.width, Board(backward, self.layout, typesetter).cues, frames)

    def opened(self, cell: str, grads: Tables | None) -> Panel:
        """A cell op by op, with its gradients if they are known yet."""
        sections = op_by_op(self.formulas[cell], grads)
        return tuple(block for section in sections for block in self.typesetter.blocks(section))

    def _told(
        self, moment: Moment, backward: Backward, sums: dict[int, Sums], truncation: Truncation
    ) -> tuple[str, list[Section]]:
        """The caption, and the sections unless they are set already."""
        wording, (kind, of), loss = self.wording, moment, backward.loss
        back = f"Backward from {wording.loss(loss)}" if loss else "Backward"
        if isinstance(of, range):
            return self._loss_caption(of, backward), [total_loss(wording, of, self.slots.slots)]
        if isinstance(of, int):
            if kind == "terms":
                return f"The terms: what each loss sends to {wording.weights[of]} at each step", sums[of].terms()
            whose = f"what {wording.loss(loss)} sends to" if loss else "the gradient of"
            return f"The sum: {whose} {wording.weights[of]} is all the steps’ shares together", sums[of].whole()
        if kind == "given":
            return "What is given: the model, its weights and its inputs", []
        if kind == "chain":
            if not (loss := loss or next(reversed(truncation.by_loss), None)):
                return "", []
            chain = backward.chain(loss, truncation.by_loss[loss])
            return f"The chain of {wording.loss(loss)}: each step back multiplies by a Jacobian", chain
        if of in self.stops:
            stop = self.stops[of]
            if kind == "forward":
                summary = "these steps are folded" if stop.is_folded else f"the cell makes {wording.state(stop)}"
                return f"Forward, {wording.place(stop)}: {summary}", []
            shares = [sums[number].running(stop) for number in stop.weights]
            return f"{back}, {wording.place(stop)}: {backward.summary(stop)}", [*backward.cell(stop), *shares]
        output = self.worked.run.outputs[of]
        step = wording.steps([output.column])
        if kind == "output":
            return f"Forward, {step}: the output{'' if output.loss is None else ' and its loss'}", []
        return f"{back}, {step}: the gradient starts at the output", [OutputLayer(wording, of).backward()]

    def _loss_caption(self, shown: range, backward: Backward) -> str:
        """Chunks are counted in the run, where a gap may hide some."""
        run = backward.run
        if len(shown) == run.steps:
            return "The loss: one number for the whole run"
        numbers = [i for i, chunk in enumerate(chunks(run, list(range(run.steps))), 1) if chunk.start in shown]
        which = f"chunk {numbers[0]}" if len(numbers) == 1 else f"chunks {numbers[0]}–{numbers[-1]}"
        return f"The loss of {which}, {self.wording.steps(shown)}"

    def _focus(self, moment: Moment) -> float:
        if moment.of in self.stops:
            return self.layout.box(self.stops[str(moment.of)].cells[0]).x
        output = self.worked.run.outputs.get(str(moment.of))
        return self.layout.column_x(output.column) if output else 0 if moment.kind == "given" else self.layout.width
