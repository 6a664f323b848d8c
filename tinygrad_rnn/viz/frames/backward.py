"""The sections of the backward pass through a cell, and of the chain of Jacobians."""

from collections import defaultdict

import numpy as np

from ...diagnosis.report import counted
from ...tensors import Array
from ...tracing.run import Link, Run
from ..choices import column_of
from ..worked.data import Key, Stop, Tables, is_close
from .formulas import Formulas
from .items import Words
from .order import Order
from .pieces import Equation, Section, Term
from .terms import gradient, joined, kept_for_backward, quantity, quantity_gradient, state, state_gradient
from .wording import Wording


class Backward:
    """`run` has the cuts that are being shown, and `grads` the gradients under them, of one `loss` or of all."""

    def __init__(
        self, wording: Wording, run: Run, order: Order, formulas: dict[str, Formulas], grads: Tables, loss: str | None
    ) -> None:
        self.wording, self.worked, self.run, self.order = wording, wording.worked, run, order
        self.formulas, self.grads, self.loss = formulas, grads, loss
        self._links_from: dict[str, list[tuple[int, Link]]] = defaultdict(list)
        self._links_into: dict[str, list[tuple[int, Link]]] = defaultdict(list)
        for number, link in enumerate(run.links):
            self._links_from[link.source].append((number, link))
            self._links_into[link.target].append((number, link))

    def summary(self, stop: Stop) -> str:
        """For the caption."""
        if stop.is_folded:
            return "the folded steps add their shares"
        if self._is_cut_off(stop.id):
            return "the cut stops the gradient here"
        part = next(iter(self.run.cells[stop.id].states))
        count, symbol = len(self._arrivals(stop, part)), self.wording.state(stop)
        if count < 2:
            return f"{'one gradient reaches' if count else 'no gradient reaches'} {symbol}"
        return f"{['two', 'three', 'several'][min(count, 4) - 2]} gradients meet at {symbol}"

    def cell(self, stop: Stop) -> list[Section]:
        if stop.is_folded:
            note = f"Each of these {counted(len(stop.cells), 'step')} adds its share."
            if cuts := sum(self._is_cut_off(cell) for cell in stop.cells):
                note += f" The gradient is stopped by {counted(cuts, 'cut')} among them."
            return [Section("Folded steps", [Words(note)])]
        parts = [part for part, x in self.run.cells[stop.id].states.items() if x.dtype.kind == "f"]
        totals = [state_gradient(self.wording, self.grads, stop, part) for part in parts]
        lines: list[Words | Equation] = []
        for part, total in zip(parts, totals):
            arrivals = self._arrivals(stop, part)
            lines.append([*joined(arrivals, "+"), "=", total] if arrivals else [total])
        formulas = self.formulas.get(stop.id)
        given = (
            [quantity(formulas, formulas.letters[letter]) for letter in "oc"] if formulas and formulas.is_lstm else []
        )
        symbols = " and ".join(self.wording.state(stop, part) for part in parts)
        sections = [Section(f"What reaches {symbols} adds up", lines, given)]
        return [*sections, self._through(formulas, totals)] if formulas and totals else sections

    @np.errstate(all="ignore")
    def chain(self, loss: str, grads: Tables) -> list[Section]:
        """One section for each step back from this loss, for as long as its gradient has no other path."""
        wording, stop_of, name = self.wording, self.order.stop_of, self.wording.loss(loss)
        column = self.run.outputs[loss].column
        read = [(number, link) for number, link in self._links_into[loss] if Key("link", number) in grads]
        if len(read) != 1 or read[0][1].passage != "open" or column_of(self.run, read[0][1].source) != column:
            return []
        stop, sections = stop_of[read[0][1].source], list[Section]()
        last = wording.state(stop)
        start = Term(f"∂{name}/∂{last}", grads[Key("link", read[0][0])], "What the loss sends to its own step", True)
        product: Term | None = None
        while (table := self.worked.values.get(Key("jacobian", stop.id))) is not None:
            links = [(n, link) for n, link in self._links_into[stop.id] if link.kind == "state"]
            if {link.passage for _, link in links} != {"open"} or stop_of[links[0][1].source].is_folded:
                break
            previous = stop_of[links[0][1].source]
            old, new = self._whole_state(previous), self._whole_state(stop)
            jacobian = Term(f"∂{new}/∂{old}", table, "The Jacobian of one step")
            given, note = self._origin(stop, jacobian)
            numbers = product.numbers @ table if product else table[: start.numbers.size]
            longer = Term(f"∂{last}/∂{old}", numbers, "The product of the steps’ Jacobians")
            arrived = self._arrived(previous, links, grads)
            if arrived.shape[1] != numbers.shape[1] or not is_close(start.numbers @ numbers, arrived):
                break
            sent = Term(f"∂{name}/∂{old}", arrived, f"What {name} sends back along the chain", True)
            lines: list[Words | Equation] = [[product, "×", jacobian, "=", longer]] if product else []
            lines += [[jacobian]] if not product and longer.label != jacobian.label else []
            lines += [[start, "×", longer, "=", sent], Words(note)]
            sections.append(
                Section(f"From {last} back to {old}: {counted(len(sections) + 1, 'Jacobian')}", lines, given)
            )
            stop, product = previous, longer
        return sections

    def _whole_state(self, stop: Stop) -> str:
        symbols = [self.wording.state(stop, part) for part in self.run.cells[stop.id].states]
        return symbols[0] if len(symbols) == 1 else f"({', '.join(symbols)})"

    def _arrived(self, stop: Stop, links: list[tuple[int, Link]], grads: Tables) -> Array:
        """What these links bring to the parts of the stop's state, side by side."""
        keys = {link.state_name: [Key("link", number)] for number, link in links}
        parts = [(state(self.wording, stop, part), keys.get(part, [])) for part in self.run.cells[stop.id].states]
        return np.hstack([gradient(like, grads, own, "", "").numbers for like, own in parts])

    def _origin(self, stop: Stop, jacobian: Term) -> tuple[list[Term], str]:
        """What a Jacobian follows from, and how."""
        formulas = self.formulas.get(stop.id)
        if formulas and (activation := formulas.activation()):
            slope = self._slope(formulas, activation[1])
            for W in (quantity(formulas, i) for i in formulas.opened.weights):
                for sign, matrix in ("", W.numbers), ("ᵀ", W.numbers.T):
                    if matrix.shape == jacobian.numbers.shape and is_close(slope.numbers.T * matrix, jacobian.numbers):
                        return [slope], f"{jacobian.label} = diag({slope.label}) {W.label}{sign}"
        note = f"Row i of {jacobian.label} is what the cell sends back for a gradient of 1 at its element i alone."
        return kept_for_backward(formulas) if formulas else [], note

    def _slope(self, formulas: Formulas, label: str) -> Term:
        return Term(
            label, self.worked.values[Key("slope", formulas.stop.id, formulas.output)], "The activation’s slope"
        )

    def _is_cut_off(self, cell: str) -> bool:
        return {link.passage for _, link in self._links_into[cell] if link.kind == "state"} == {"cut"}

    def _arrivals(self, stop: Stop, part: str) -> list[Term]:
        wording, value = self.wording, state(self.wording, stop, part)
        groups: dict[str, list[tuple[int, Link]]] = defaultdict(list)
        for number, link in self._links_from[stop.id]:
            is_used = self.loss is None or Key("link", number) in self.grads
            if link.state_name == part and link.passage == "open" and is_used:
                is_above = column_of(self.run, link.target) == stop.columns.start and link.kind != "state"
                groups["above" if is_above else link.kind].append((number, link))

        terms = []
        for path, links in sorted(groups.items(), key=lambda group: group[0] != "above"):
            steps = wording.steps(column_of(self.run, link.target) for _, link in links)
            labels = {"above": "from above", "state": f"from {steps}", "output": "from the loss"}
            ends = [
                wording.loss(target) if target in self.run.outputs else wording.place(self.order.stop_of[target])
                for target in (link.target for _, link in links)
            ]
            meaning = f"The gradient that reaches {value.label} from {'; '.join(dict.fromkeys(ends))}; {wording.row()}"
            keys = [Key("link", number) for number, _ in links]
            terms.append(gradient(value, self.grads, keys, labels.get(path, f"via {path}"), meaning))
        if (key := Key("within", stop.id, part)) in self.grads:
            terms.append(gradient(value, self.grads, [key], *self._within(stop, part)))
        return terms

    def _within(self, stop: Stop, part: str) -> tuple[str, str]:
        formulas = self.formulas.get(stop.id)
        if formulas and formulas.opened.is_held:
            return "row has ended", "This row has ended, so its gradient passes this step by"
        if formulas and formulas.is_lstm and formulas.letters["c"] == formulas.opened.states.get(part):
            return formulas.note("through h")[0], "What comes through h = o ⊙ tanh(c), in this same step"
        return "within the step", "What comes through this step’s own later ops"

    def _through(self, formulas: Formulas, totals: list[Term]) -> Section:
        opened, stop, lines = formulas.opened, formulas.stop, list[Words | Equation]()
        inside = [i for i in formulas.steps() if i not in opened.states.values()] + formulas.before_gates()
        heading = "Back through the gates" if formulas.gates else "Back through the cell"
        if activation := formulas.activation():
            da = quantity_gradient(formulas, self.grads, activation[0])
            lines.append([totals[0], "⊙", self._slope(formulas, activation[1]), "=", da])
            heading = f"Back through the {formulas.maker[formulas.output].symbol}, and on"
            inside = [i for i in inside if i != activation[0]]

        is_fed = any(link.kind != "state" for _, link in self._links_into[stop.id])
        wants_gradient = is_fed or bool(self.run.gradients and self.run.gradients.inputs[stop.id])
        for i in [*inside, *opened.before.values(), *(opened.inputs if wants_gradient else ())]:
            if i in opened.by_row:
                term, formula = quantity_gradient(formulas, self.grads, i), formulas.gradient_formula(i)
                sign = " =" if i in formulas.maker else ":"
                lines.append([term._replace(label=f"{term.label}{sign} {formula}") if formula else term])
        lines += map(Words, formulas.note("gates"))
        if self._is_cut_off(stop.id):
            lines.append(Words("The old state was detached: what goes back to it stops at the cut."))
        return Section(heading, lines, [*kept_for_backward(formulas), *totals])
