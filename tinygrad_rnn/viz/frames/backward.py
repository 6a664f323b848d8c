"""The sections of the backward pass through a cell, and of the chain of Jacobians."""

from collections import defaultdict

import numpy as np

from ...diagnosis.report import counted
from ...tracing.run import Run
from ..choices import column_of
from ..worked.data import Gradients, Stop, is_close
from .derivatives import Derivatives
from .items import Words
from .pieces import Equation, Section, Term
from .terms import added, gradient, quantity_gradient, state
from .wording import Wording

MAX_LABEL = 48  # characters; a longer formula stands on a line of its own, which can wrap


class Backward:
    """`run` has the cuts that are being shown, and `gradients` are those under them."""

    def __init__(self, wording: Wording, cells: dict[Stop, Derivatives], run: Run, gradients: Gradients) -> None:
        self.wording, self.stop_of, self.cells = wording, wording.worked.stop_of, cells
        self.run, self.gradients = run, gradients

    def cell(self, stop: Stop) -> tuple[str, list[Section]]:
        """What the caption says of it, and its sections."""
        if stop.is_folded:
            note = f"Each of these {counted(len(stop.cells), 'step')} adds its share."
            note += " A cut among them stops the gradient." if self._is_cut_off(stop) else ""
            return "the folded steps add their shares", [Section("Folded steps", [Words(note)])]
        parts = [part for part, x in self.run.cells[stop.id].states.items() if x.dtype.kind == "f"]
        totals = [state(self.wording, stop, part, self.gradients) for part in parts]
        arrivals, cell = [self._arrivals(stop, part) for part in parts], self.cells.get(stop)
        given = cell.used_in(*(term.label for terms in arrivals for term in terms)) if cell else []
        symbols = " and ".join(self.wording.state(stop, part) for part in parts)
        sections = [Section(f"What reaches {symbols} adds up", list(map(added, arrivals, totals)), given)]
        sections += [self._through(cell, totals)] if cell and totals else []

        reach = ["no gradient reaches", "one gradient reaches", "two gradients meet at", "several gradients meet at"]
        summary = f"{reach[min(len(arrivals[0]), 3) if arrivals else 0]} {self.wording.state(stop)}"
        return "the cut stops the gradient here" if self._is_cut_off(stop) else summary, sections

    @np.errstate(all="ignore")
    def chain(self, gradients: Gradients) -> list[Section]:
        """Each step back from one loss, for as long as its gradient has no other path."""
        loss, links = str(gradients.loss), dict(enumerate(self.run.links))
        read = [n for n, link in links.items() if link.target == loss and ("link", n) in gradients.tables]
        if len(read) != 1 or column_of(self.run, links[read[0]].source) != column_of(self.run, loss):
            return []
        stop, name, sections = self.stop_of[links[read[0]].source], self.wording.loss(loss), list[Section]()
        if links[read[0]].state_name != next(iter(stop.states)):  # the loss reads something else of its cell
            return []
        last, product = self.wording.state(stop), None
        start = Term(f"∂{name}/∂{last}", gradients.tables["link", read[0]], "What the loss sends to its own step", True)
        while stop.jacobian is not None and links[read[0]].passage == "open":
            back = {link.state_name: n for n, link in links.items() if link.target == stop.id and link.kind == "state"}
            if {links[n].passage for n in back.values()} != {"open"}:
                break
            if (previous := self.stop_of[links[min(back.values())].source]).is_folded:
                break
            old, new = self._whole_state(previous), self._whole_state(stop)
            jacobian = Term(f"∂{new}/∂{old}", stop.jacobian, "The Jacobian of one step")
            numbers = product.numbers @ stop.jacobian if product else stop.jacobian[: start.numbers.size]
            longer = Term(f"∂{last}/∂{old}", numbers, "The product of the steps’ Jacobians")
            parts = [gradients.tables.get(("link", back.get(part, -1)), 0 * x) for part, x in previous.states.items()]
            sent = Term(f"∂{name}/∂{old}", np.hstack(parts), f"What {name} sends back along the chain", True)
            if not is_close(start.numbers @ numbers, sent.numbers):
                break
            lines: list[Equation] = [[product, "×", jacobian, "=", longer]] if product else []
            stepping_back = Section(f"From {last} back to {old}", [*lines, [start, "×", longer, "=", sent]])
            sections += self._with_its_origin(stop, jacobian, stepping_back)
            stop, product = previous, longer
        return sections

    def _whole_state(self, stop: Stop) -> str:
        symbols = [self.wording.state(stop, part) for part in stop.states]
        return symbols[0] if len(symbols) == 1 else f"({', '.join(symbols)})"

    def _with_its_origin(self, stop: Stop, jacobian: Term, section: Section) -> list[Section]:
        """A plain cell's Jacobian takes one more line. Any other takes a section."""
        cell = self.cells.get(stop)
        formulas = cell.jacobians() if cell and not cell.opened.is_held else []
        if cell and len(formulas) == 1 and (activated := cell.activated()):
            factor = slope(cell, activated[0])
            given = [factor, *cell.used_in(formulas[0].replace(factor.label, ""))]
            return [section._replace(lines=[*section.lines, Words(formulas[0])], given=given)]
        notes = formulas or ["Row i is what the cell sends back for a gradient of 1 at its element i alone."]
        heading, given = f"The Jacobian of {self.wording.place(stop)}", cell.used_in(*formulas) if cell else []
        return [Section(heading, [[jacobian], *map(Words, notes)], given), section]

    def _is_cut_off(self, stop: Stop) -> bool:
        """Whether one of its cells sends nothing back to the state before it."""
        links = [link for link in self.run.links if link.kind == "state" and self.stop_of[link.target] is stop]
        return bool({link.target for link in links} - {link.target for link in links if link.passage != "cut"})

    def _arrivals(self, stop: Stop, part: str) -> list[Term]:
        wording, gradients, like = self.wording, self.gradients, stop.states[part]
        groups: dict[str, dict[int, int]] = defaultdict(dict)  # by the kind of path, each link's step
        for number, link in enumerate(self.run.links):
            is_own = link.source == stop.id and link.state_name == part and link.passage == "open"
            if is_own and (gradients.loss is None or ("link", number) in gradients.tables):
                column = column_of(self.run, link.target)
                groups["above" if column in stop.columns and link.kind != "state" else link.kind][number] = column

        terms = []
        for path in sorted(groups, key=lambda path: path != "above"):
            steps, keys = wording.steps(groups[path].values()), [("link", number) for number in groups[path]]
            labels = {"above": "from above", "state": f"from {steps}", "output": "from the loss"}
            meaning = f"The gradient that reaches {wording.state(stop, part)} along this path"
            terms.append(gradient(like, gradients, keys, labels.get(path, f"via {path}"), meaning))
        if (key := ("within", stop.id, part)) in gradients.tables:
            label, meaning = "within the step", "What comes through this step’s own later ops"
            if (cell := self.cells.get(stop)) and cell.opened.is_held:
                label, meaning = "row has ended", "This row has ended, so its gradient passes this step by"
            elif cell and cell.readers[i := cell.opened.states.get(part, -1)]:
                label = cell.gradients.get(i, label)
            terms.append(gradient(like, gradients, [key], label, meaning))
        return terms

    def _through(self, cell: Derivatives, totals: list[Term]) -> Section:
        opened, stop, lines, formulas = cell.opened, cell.stop, list[Words | Equation](), list[str]()
        inside = [i for i in reversed(cell.steps) if i not in opened.states.values()]
        heading = "Back through the gates" if cell.gates else "Back through the cell"
        if activated := cell.activated():
            h, a = activated
            lines.append([totals[0], "⊙", slope(cell, h), "=", quantity_gradient(cell, self.gradients, a)])
            heading, formulas = f"Back through the {cell.maker[h].symbol}, and on", [cell.slope(h)]
            inside = [i for i in inside if i != a]

        is_fed = any(link.target == stop.id and link.kind != "state" for link in self.run.links)
        wants_gradient = is_fed or bool(self.run.gradients and self.run.gradients.inputs[stop.id])
        for i in [*inside, *opened.before.values(), *(opened.inputs if wants_gradient else ())]:
            if i in opened.by_row:
                term, formula = quantity_gradient(cell, self.gradients, i), cell.gradients.get(i, "")
                label = f"{term.label}{' =' if i in cell.maker else ':'} {formula}" if formula else term.label
                lines += [[term._replace(label=label)]] if len(label) <= MAX_LABEL else [Words(label), [term]]
                formulas.append(formula)
        if self._is_cut_off(stop):
            lines.append(Words("The old state was detached: what goes back to it stops at the cut."))
        return Section(heading, lines, [*cell.used_in(*formulas), *totals])


def slope(cell: Derivatives, i: int) -> Term:
    return Term(cell.slope(i), cell.opened.slopes[i], "The activation’s slope")
