"""The sections about one weight's gradient: each step's share, the terms (t, k), and the whole sum."""

import math

import numpy as np

from ..scene import Box, Line, Shape, Text
from ..style import FORWARD, GRADIENT, PAPER, tint
from ..worked.data import Key, Stop, Tables, Truncation, is_close
from .backward import Backward
from .items import FONT_SIZE, LINE_HEIGHT, MAX_UNITS, Drawn, Hint, Piece, Words
from .outputs import OutputLayer
from .pieces import ROOM, TALL, Equation, Grid, Section, Term, Typesetter, text_width
from .terms import gradient, joined, quantity, quantity_gradient, weight
from .wording import clipped

BAR_HEIGHT = 40


class Sums:
    def __init__(self, backward: Backward, truncation: Truncation, typesetter: Typesetter, number: int) -> None:
        self.wording, self.worked, self.order = backward.wording, backward.worked, backward.order
        self.formulas, self.grads, self.loss = backward.formulas, backward.grads, backward.loss
        self.truncation, self.typesetter, self.number = truncation, typesetter, number
        self.weight = weight(self.wording, number)
        self.symbol, self.is_numbers = self.weight.label, typesetter.shape_as_numbers(self.weight.numbers) is not None
        self.users = [stop for stop in self.worked.stops if number in stop.weights]
        visited = [stop for stop in self.users if stop.id in self.order.backward]
        self.visited = sorted(visited, key=lambda stop: self.order.backward[stop.id])
        self.stops = sorted(visited, key=lambda stop: stop.columns.start)

    def running(self, stop: Stop) -> Section:
        earlier, share = self.visited[: self.visited.index(stop)], self._shares([stop])
        equation: Equation = [share]
        if earlier and self.is_numbers:
            before = self._shares(earlier, "" if len(earlier) == 1 else "before")
            equation = [before, "+", share, "=", self._shares([*earlier, stop], "so far")]
        formula, given = self._origin(stop, share)
        heading = f"This step’s share of the gradient of {self.symbol}"
        if formula:
            heading += f": {share.label} = {'Σ over rows of ' if self.worked.batch > 1 else ''}{formula}"
        return Section(heading, [equation, [self._bars(self.order.backward[stop.id])]], given)

    def terms(self) -> list[Section]:
        """Row t is what L_t alone sends to each step k. A large table shows one element of each term."""
        by_loss, wording = self.truncation.by_loss, self.wording
        if self.loss or len(by_loss) < 2 or len(self.stops) < 2:
            return []
        rows = {wording.loss(name): [self._shares([k], grads=own) for k in self.stops] for name, own in by_loss.items()}
        totals = [self._shares([stop]) for stop in self.stops]
        shown = [sum((row[k].numbers for row in rows.values()), 0 * total.numbers) for k, total in enumerate(totals)]
        if not all(is_close(part, total.numbers) for part, total in zip(shown, totals)):
            rows["others"] = [total._replace(numbers=total.numbers - part) for part, total in zip(shown, totals)]
        for name, row in rows.items():
            row[:] = [term._replace(meaning=f"{term.meaning}, through {name}") for term in row]
        grid = Grid(rows | {"Σ": totals}, [self._name(stop, "k = ") for stop in self.stops])
        heading = f"∂L/∂{self.symbol} = Σₜ Σₖ of what Lₜ sends to the use of {self.symbol} at step k"
        notes = ["An empty place is 0. Each column adds up to one step’s share. Each row is one loss alone."]
        left, across, down = self.typesetter.grid_size(grid)
        if not self.is_numbers or left + across * len(totals) > ROOM or down * len(grid.rows) > TALL - 150:
            whole = np.nan_to_num(np.abs(self._whole(self.grads).numbers))
            i, j = np.unravel_index(whole.argmax(), whole.shape)
            picked = {
                name: [term._replace(numbers=term.numbers[i : i + 1, j : j + 1]) for term in row]
                for name, row in grid.rows.items()
            }
            grid = Grid(picked, [self._name(stop) for stop in self.stops])
            notes.append(f"Of each term, this is the element in row {i + 1} and column {j + 1}.")
        return [Section(heading, [grid, *map(Words, notes)])]

    def whole(self) -> list[Section]:
        total, followed = self._whole(self.grads), self.worked.weights[self.number]
        terms = [self._shares([stop]) for stop in self.stops]
        if (rest := Key("rest", self.number)) in self.grads:
            terms.append(
                Term("other uses", self.grads[rest], "From uses outside the steps, such as weight decay", True)
            )
        name = clipped(followed.name or "the weight", 40)
        verdict = f"This is {name}.grad."
        if self.loss:
            verdict = f"This is the part of the gradient that comes from {self.wording.loss(self.loss)}."
        elif self.truncation.window:
            verdict = f"This is what {name}.grad would be with this window."
        elif not followed.is_its_grad:
            verdict = f"{name}.grad differs from this: it was cleared, clipped, or added to outside the trace."
        lines: list[Words | Equation] = [*self._by_gate([*joined(terms, "+"), "=", total] if terms else [total])]
        lines += [[self._bars(self.order.end)], Words(verdict, "heading"), *self._hidden_largest()]
        sections = [Section(f"Each step’s share of the gradient of {self.symbol}", lines)]
        if (uncut_grads := self.truncation.uncut.get(self.loss)) is not None:
            uncut = self._whole(uncut_grads)._replace(label="with no cut")
            lost = Term("lost at the cuts", uncut.numbers - total.numbers, "What truncation leaves out", True)
            sections.append(Section("The same gradient with no cut", self._by_gate([total, "+", lost, "=", uncut])))
        return sections

    def _by_gate(self, equation: Equation) -> list[Equation]:
        """A sum of tall tables, as one sum for each gate's rows."""
        rows, units = len(self.weight.numbers), self.wording.units
        if not self.is_numbers or rows <= MAX_UNITS or rows % units or units == 1 or len(equation) <= 5:
            return [equation]

        def block(term: Term, i: int) -> Term:
            return term._replace(label=f"{term.label} [{i}:{i + units}]", numbers=term.numbers[i : i + units])

        starts = range(0, rows, units)
        return [[block(part, i) if isinstance(part, Term) else part for part in equation] for i in starts]

    def _origin(self, stop: Stop, share: Term) -> tuple[str, list[Term]]:
        """The formula of a share, and the terms in it."""
        formulas = self.formulas.get(stop.id)
        if formulas and (found := formulas.share_formula(self.number)):
            formula, total, read = found
            return formula, [quantity_gradient(formulas, self.grads, total), *(quantity(formulas, i) for i in read)]
        for name, readout in self.worked.readouts.items():
            head = readout.head
            if (
                head
                and self.number in (head.weight, head.bias)
                and self.worked.run.outputs[name].column in stop.columns
            ):
                layer = OutputLayer(self.wording, name)
                dz, [h] = layer.dz(), layer.read()
                if self.number == head.bias:
                    formula, given, numbers = dz.label, [dz], dz.numbers
                elif head.is_weight_first:
                    formula, given, numbers = f"{dz.label} {h.label}ᵀ", [dz, h], dz.numbers.T @ h.numbers
                else:
                    formula, given, numbers = f"{h.label}ᵀ {dz.label}", [dz, h], h.numbers.T @ dz.numbers
                if numbers.shape == share.numbers.shape and is_close(numbers, share.numbers):
                    return formula, given
        return "", []

    def _shares(self, stops: list[Stop], label: str = "", grads: Tables | None = None) -> Term:
        whose = f"The share of {self.wording.steps(stops[0].columns)}" if len(stops) == 1 else "The shares so far"
        keys = [Key("share", stop.id, self.number) for stop in stops]
        label = label or self.wording.over(f"d{self.symbol}", stops[0].columns)
        meaning = f"{whose} in the gradient of {self.symbol}, from all rows of the batch"
        return gradient(self.weight, self.grads if grads is None else grads, keys, label, meaning)

    def _whole(self, grads: Tables) -> Term:
        """Added in the order of the running sum, so that it is the same number to the last bit."""
        stops = [*self.visited, *(stop for stop in self.users if stop not in self.visited)]
        keys = [*(Key("share", stop.id, self.number) for stop in stops), Key("rest", self.number)]
        label = f"∂{self.wording.loss(self.loss) if self.loss else 'L'}/∂{self.symbol}"
        return gradient(self.weight, grads, keys, label, f"The gradient of {self.symbol}")

    def _name(self, stop: Stop, prefix: str = "") -> str:
        return prefix + self.wording.steps(stop.columns).split()[1]

    def _norms(self, stop: Stop) -> list[float]:
        return list(self.grads.get(Key("share norm", stop.id, self.number), np.zeros((1, 3)))[0].tolist())

    def _hidden_largest(self) -> list[Words]:
        stop = max(self.stops, key=lambda stop: self._norms(stop)[1], default=None)
        if stop is None or not stop.is_folded:
            return []
        _, size, column = self._norms(stop)
        where = f"{self.wording.steps([int(column)])}, with a norm of {self.typesetter.digits.size(size)}"
        return [Words(f"The largest single share is folded away: {where}. Choose steps= to see it.")]

    def _bars(self, now: int) -> Piece:
        """The norms of the shares that are known by now. A hollow bar is that of several steps together."""
        norms = [self._norms(stop)[0] for stop in self.stops]
        tallest, left = max(filter(math.isfinite, norms), default=0) or 1, 48
        pitch, floor = min((ROOM - left) / max(len(norms), 1), 64), -LINE_HEIGHT - BAR_HEIGHT
        items: list[Drawn] = [Text((0, floor + 10), (Line("norm", FONT_SIZE, FORWARD),), align="left")]
        for place, (stop, norm) in enumerate(zip(self.stops, norms)):
            x, moment = left + pitch * (place + 0.5), self.order.backward[stop.id]
            name = self._name(stop) if text_width(self._name(stop)) < pitch + 8 else "⋯"
            items.append(Text((x, floor - LINE_HEIGHT / 2), (Line(name, FONT_SIZE, FORWARD),), "step"))
            if moment > now:
                items.append(Text((x, floor + 10), (Line("?", FONT_SIZE, FORWARD),)))
                continue
            height = max(BAR_HEIGHT * norm / tallest, 1) if math.isfinite(norm) else BAR_HEIGHT
            box, size = Box("bar", x, floor + height / 2, pitch * 0.7, height), self.typesetter.digits.size(norm)
            colour = GRADIENT if now in (moment, self.order.end) else tint(GRADIENT, 0.5)
            items.append(Shape(box, "bar", (), PAPER if stop.is_folded else colour, colour, form="square"))
            meaning = f"The norm of the share of {self.wording.place(stop)}: {size}"
            items.append(Hint(Box("bar", x, floor + BAR_HEIGHT / 2, pitch, BAR_HEIGHT), meaning))
            if text_width(size) < pitch:
                items.append(Text((x, box.top + LINE_HEIGHT / 2), (Line(size, FONT_SIZE, GRADIENT),), "norm"))
        return Piece(left + pitch * len(norms), BAR_HEIGHT + 2 * LINE_HEIGHT, tuple(items))
