"""The sections about one weight's gradient: each step's share, and their sum."""

import math

from ..scene import Box, Shape
from ..style import FORWARD, GRADIENT, PAPER, tint
from ..worked.data import Gradients, Stop, is_close
from .backward import Backward
from .items import LINE_HEIGHT, MAX_UNITS, Drawn, Hint, Piece, Words, text_at, text_width
from .outputs import OutputLayer
from .pieces import ROOM, Equation, Section, Term, Typesetter
from .terms import added, gradient, quantity_gradient, weight
from .wording import clipped

BAR_HEIGHT = 40


class Sums:
    """Of the weight with this `number`. The backward pass has `visited` these stops, in this order."""

    def __init__(self, backward: Backward, visited: list[Stop], typesetter: Typesetter, number: int) -> None:
        self.wording, self.worked, self.cells = backward.wording, backward.wording.worked, backward.cells
        self.gradients, self.typesetter, self.number = backward.gradients, typesetter, number
        self.weight = weight(self.wording, number)
        self.symbol, self.is_numbers = self.weight.label, typesetter.shape_as_numbers(self.weight.numbers) is not None
        self.visited = [stop for stop in visited if stop in self.worked.followed[number]]
        self.stops = sorted(self.visited, key=lambda stop: stop.columns.start)

    def running(self, stop: Stop) -> Section:
        earlier, share = self.visited[: self.visited.index(stop)], self.shares([stop], self.gradients)
        equation: Equation = [share]
        if earlier and self.is_numbers:
            before = self.shares(earlier, self.gradients, "" if len(earlier) == 1 else "before")
            equation = added([before, share], self.shares([*earlier, stop], self.gradients, "so far"))
        formula, given = self._origin(stop)
        heading = f"This step’s share of the gradient of {self.symbol}"
        if formula:
            heading += f": {share.label} = {'Σ over rows of ' if self.worked.batch > 1 else ''}{formula}"
        return Section(heading, [equation, [self._bars(stop)]], given)

    def whole(self, window: int | None) -> list[Section]:
        gradients, total, followed = self.gradients, self.total(self.gradients), self.worked.weights[self.number]
        terms = [self.shares([stop], gradients) for stop in self.stops]
        if (rest := gradients.tables.get(("rest", self.number))) is not None:
            meaning = "From uses outside the cells, such as weight decay or a tied output layer"
            terms.append(Term("other uses", rest, meaning, True))
        name = clipped(followed.name or "the weight", 40)
        verdict = f"This is {name}.grad."
        if gradients.loss:
            verdict = f"This is the part of the gradient that comes from {self.wording.loss(gradients.loss)}."
        elif window:
            verdict = f"This is what {name}.grad would be with this window."
        elif not followed.is_its_grad:
            verdict = f"{name}.grad differs from this: it was cleared, clipped, or added to outside the trace."
        lines: list[Words | Equation] = [*self._by_gate(terms, total), [self._bars(None)], Words(verdict, "heading")]
        size, column = gradients.largest[self.number]
        if size and any(stop.is_folded and column in stop.columns for stop in self.stops):
            where = f"{self.wording.steps([column])}, with a norm of {self.typesetter.digits.size(size)}"
            lines.append(Words(f"The largest single share is folded away: {where}. Choose steps= to see it."))
        sections = [Section(f"Each step’s share of the gradient of {self.symbol}", lines)]
        if gradients.uncut:
            uncut = self.total(gradients.uncut)._replace(label="with no cut")
            lost = Term("lost at the cuts", uncut.numbers - total.numbers, "What truncation leaves out", True)
            sections.append(Section("The same gradient with no cut", [added([total, lost], uncut)]))
        return sections

    def _origin(self, stop: Stop) -> tuple[str, list[Term]]:
        """The formula of a share, and the terms in it."""
        if (cell := self.cells.get(stop)) and (share := cell.share(self.number)):
            result = quantity_gradient(cell, self.gradients, share.result)._replace(label=cell.d(share.result))
            return share.formula, [result, *(cell.terms[i] for i in share.read)]
        for name in self.worked.readouts:
            if self.worked.run.outputs[name].column in stop.columns:
                formula, given, numbers = OutputLayer(self.wording, name).share(self.number)
                if formula and is_close(numbers, self.shares([stop], self.gradients).numbers):
                    return formula, given
        return "", []

    def shares(self, stops: list[Stop], gradients: Gradients, label: str = "") -> Term:
        whose = f"The share of {self.wording.steps(stops[0].columns)}" if len(stops) == 1 else "The shares so far"
        keys = [("share", stop.id, self.number) for stop in stops]
        label = label or self.wording.over(f"d{self.symbol}", stops[0].columns)
        return gradient(self.weight.numbers, gradients, keys, label, f"{whose} in the gradient of {self.symbol}")

    def total(self, gradients: Gradients) -> Term:
        """Added in the order of the running sum, so that it is the same number to the last bit."""
        stops = dict.fromkeys([*self.visited, *self.worked.followed[self.number]])
        keys = [*(("share", stop.id, self.number) for stop in stops), ("rest", self.number)]
        label = f"∂{self.wording.loss(gradients.loss) if gradients.loss else 'L'}/∂{self.symbol}"
        return gradient(self.weight.numbers, gradients, keys, label, f"The gradient of {self.symbol}")

    def _by_gate(self, terms: list[Term], total: Term) -> list[Equation]:
        """A sum of tall tables, as one sum for each gate's rows."""
        rows, units = len(self.weight.numbers), self.wording.units
        if not self.is_numbers or rows <= MAX_UNITS or rows % units or units == 1 or len(terms) <= 2:
            return [added(terms, total)]

        def block(term: Term, i: int) -> Term:
            return term._replace(label=f"{term.label} [{i}:{i + units}]", numbers=term.numbers[i : i + units])

        return [added([block(term, i) for term in terms], block(total, i)) for i in range(0, rows, units)]

    def _bars(self, now: Stop | None) -> Piece:
        """The norms of the shares that are known by now. A hollow bar is that of several steps together."""
        known = self.visited[: self.visited.index(now) + 1] if now else self.visited
        norms = [self.gradients.norms.get(("share", stop.id, self.number), 0) for stop in self.stops]
        tallest, left = max(filter(math.isfinite, norms), default=0) or 1, 48
        pitch, floor = min((ROOM - left) / max(len(norms), 1), 64), -LINE_HEIGHT - BAR_HEIGHT
        items: list[Drawn] = [text_at((left / 2 - 2, floor + 10), "norm", FORWARD)]
        for place, (stop, norm) in enumerate(zip(self.stops, norms)):
            x, name = left + pitch * (place + 0.5), self.wording.span(stop.columns)
            name = name if text_width(name) < pitch + 8 else "⋯"
            items.append(text_at((x, floor - LINE_HEIGHT / 2), name, FORWARD, "step"))
            if stop not in known:
                items.append(text_at((x, floor + 10), "?", FORWARD))
                continue
            height = max(BAR_HEIGHT * norm / tallest, 1) if math.isfinite(norm) else BAR_HEIGHT
            box, size = Box("", x, floor + height / 2, pitch * 0.7, height), self.typesetter.digits.size(norm)
            colour = GRADIENT if now in (stop, None) else tint(GRADIENT, 0.5)
            items.append(Shape(box, "bar", (), PAPER if stop.is_folded else colour, colour, form="square"))
            items.append(Hint(Box("", x, floor + BAR_HEIGHT / 2, pitch, BAR_HEIGHT), f"The norm of this share: {size}"))
            if text_width(size) < pitch:
                items.append(text_at((x, box.top + LINE_HEIGHT / 2), size, GRADIENT, "norm"))
        return Piece(left + pitch * len(norms), BAR_HEIGHT + 2 * LINE_HEIGHT, tuple(items))
