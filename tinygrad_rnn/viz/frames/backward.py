"""The panels of the backward pass, and of the sum that ends it."""

from collections import defaultdict

from ...diagnosis.report import counted
from ...tracing.run import Link, Run
from ..choices import column_of
from ..scene import Box, Line, Text
from ..style import FORWARD, GRADIENT, tint
from ..worked.data import Key, Stop, Tables
from .formulas import Formulas
from .items import FONT_SIZE, Bar, Drawn, Piece, Words
from .order import Order
from .pieces import (
    LINE_HEIGHT,
    MAP_WIDTH,
    PADDING,
    Content,
    Equation,
    Term,
    fits_as_numbers,
    text_width,
    width_of_numbers,
)
from .terms import joined, quantity_gradient, source_line, state, state_gradient
from .wording import Wording

BAR_HEIGHT = 34


class Backward:
    """`run` has the cuts that are being shown, and `grads` the gradients of the whole loss under them."""

    def __init__(self, wording: Wording, run: Run, order: Order, grads: Tables) -> None:
        self.wording, self.worked, self.run, self.order, self.grads = wording, wording.worked, run, order, grads
        self._links_from: dict[str, list[tuple[int, Link]]] = defaultdict(list)
        self._links_into: dict[str, list[Link]] = defaultdict(list)
        for number, link in enumerate(run.links):
            self._links_from[link.source].append((number, link))
            self._links_into[link.target].append(link)

    def summary(self, stop: Stop) -> str:
        """For the caption."""
        if stop.is_folded:
            return "the folded steps add their shares"
        part = next(iter(self.run.cells[stop.id].states))
        count, symbol = len(self._arrivals(stop, part)), self.wording.at(part, stop.columns.start)
        if self._is_cut_off(stop.id):
            return "the cut stops the gradient here"
        if count < 2:
            return f"{'one gradient reaches' if count else 'no gradient reaches'} {symbol}"
        return f"{['two', 'three', 'several'][min(count, 4) - 2]} gradients meet at {symbol}"

    def cell(self, stop: Stop, formulas: Formulas | None) -> Content:
        if stop.is_folded:
            note = f"Each of these {counted(len(stop.cells), 'step')} adds its share."
            if cuts := sum(self._is_cut_off(cell) for cell in stop.cells):
                note += f" The gradient is stopped by {counted(cuts, 'cut')} among them."
            return [Words("Folded steps", "heading"), Words(note)]
        parts = [part for part, x in self.run.cells[stop.id].states.items() if x.dtype.kind == "f"]
        symbols = " and ".join(self.wording.at(part, stop.columns.start) for part in parts)
        lines: list[Words | Equation] = [Words(f"What reaches {symbols} adds up", "heading")]
        for part in parts:
            arrivals, total = self._arrivals(stop, part), state_gradient(self.wording, stop, part)
            lines.append(Equation([*joined(arrivals, "+"), "=", total] if arrivals else [total], is_sum=True))
        if formulas:
            lines += self._through(stop, formulas)
        if self._is_cut_off(stop.id):
            lines.append(Words("The old state was detached: what goes back to it stops at the cut."))
        return [*lines, *source_line(formulas)] if formulas else lines

    def running_sum(self, stop: Stop, formulas: Formulas | None, width: float) -> Content:
        if stop.weight is None:
            return []
        now, symbol = self.order.backward[stop.id], self.wording.weight(stop.weight)
        earlier = [other for other in self._stops_of(stop.weight) if self.order.backward[other.id] < now]
        share = self._shares([stop])
        terms: list[Term | str] = [share, "=", self._shares([*earlier, stop], "so far")]
        if earlier:
            terms = [self._shares(earlier, "" if len(earlier) == 1 else "before"), "+", *terms]
        lines: list[Words | Equation] = [Words(f"One {symbol}, so its gradient is a sum", "heading")]
        lines.append(Equation(terms, is_sum=True))
        if formula := formulas and formulas.share_formula():
            lines.append(Words(f"{share.label} = {'Σ over rows of ' if self.worked.batch > 1 else ''}{formula}"))
        return [*lines, Equation([self._bars(stop.weight, now, width)], is_needed=False)]

    def whole_sum(self, weight: int, is_as_run: bool, width: float) -> Content:
        followed, symbol = self.worked.weights[weight], self.wording.weight(weight)
        stops = sorted(self._stops_of(weight), key=lambda stop: stop.columns.start)
        shape = self.worked.values[Key("weight", weight)].shape
        rest = Term(
            "other uses", (Key("rest", weight),), shape, "From uses outside the steps, such as weight decay", True
        )
        rests = [rest] if rest.keys[0] in self.grads else []
        term_width = max(width_of_numbers(shape[1]) if fits_as_numbers(shape) else 0, MAP_WIDTH) + 28
        room = max(int((width - 2 * PADDING) / term_width) - 1 - len(rests), 2)
        terms = [self._shares([stop]) for stop in stops[: room - 1]]
        if others := stops[room - 1 :]:
            terms.append(self._shares(others, "" if len(others) == 1 else f"{len(others)} more"))
        keys = tuple(key for term in [*terms, *rests] for key in term.keys)
        total = Term(f"∂L/∂{symbol}", keys, shape, f"The gradient of {followed.name or 'the weight'}", True)

        name = followed.name or symbol
        verdict = f"This is {name}.grad."
        if not is_as_run:
            verdict = f"This is what {name}.grad would be with this window."
        elif not followed.is_its_grad:
            verdict = f"{name}.grad differs from this: it was cleared, clipped, or added to outside the trace."
        return [
            Words(f"Each step’s share of the gradient of {name}", "heading"),
            Equation([*joined([*terms, *rests], "+"), "=", total], is_sum=True),
            Words(verdict, "verdict"),
            Equation([self._bars(weight, self.order.end, width)], is_needed=False),
        ]

    def _is_cut_off(self, cell: str) -> bool:
        passages = {link.passage for link in self._links_into[cell] if link.kind == "state"}
        return passages == {"cut"}

    def _arrivals(self, stop: Stop, part: str) -> list[Term]:
        wording, value = self.wording, state(self.wording, stop, part)
        groups: dict[str, list[tuple[int, Link]]] = defaultdict(list)
        for number, link in self._links_from[stop.id]:
            if link.state_name == part and link.passage == "open":
                is_above = column_of(self.run, link.target) == stop.columns.start and link.kind != "state"
                groups["above" if is_above else link.kind].append((number, link))

        terms = []
        for way, links in sorted(groups.items(), key=lambda group: group[0] != "above"):
            steps = wording.steps(column_of(self.run, link.target) for _, link in links)
            labels = {"above": "from above", "state": f"from {steps}", "output": "from the loss"}
            ends = [wording.loss(link.target) for _, link in links if link.target in self.run.outputs]
            ends += [
                wording.place(self.order.stop_of[link.target]) for _, link in links if link.target in self.run.cells
            ]
            meaning = f"The gradient that reaches {value.label} from {'; '.join(dict.fromkeys(ends))}; {wording.row()}"
            keys = tuple(Key("link", number) for number, _ in links)
            terms.append(Term(labels.get(way, f"via {way}"), keys, value.shape, meaning, True))
        if Key("within", stop.id, part) in self.grads:
            label, meaning = self._within(stop, part)
            terms.append(Term(label, (Key("within", stop.id, part),), value.shape, f"{meaning}; {wording.row()}", True))
        return terms

    def _within(self, stop: Stop, part: str) -> tuple[str, str]:
        opened = self.worked.opened.get(stop.id)
        if opened and opened.is_held:
            return "row has ended", "This row has ended, so its gradient passes this step by"
        if opened and opened.core and opened.core.made.get("c") == opened.states.get(part):
            output = self.wording.at(next(iter(opened.states)), stop.columns.start)
            return f"through {output}", f"What comes through {output} = o ⊙ tanh(c), in this same step"
        return "within the step", "What comes through this step’s own later ops"

    def _through(self, stop: Stop, formulas: Formulas) -> list[Words | Equation]:
        opened, lines = formulas.opened, list[Words | Equation]()
        output = next(iter(opened.states.values()), -1)
        inside = [i for i in formulas.steps() if i not in opened.states.values()]
        heading = "Back through the gates" if formulas.gates else "Back through the cell"
        if (activation := formulas.activation_of(output)) and len(formulas.readers[activation[0]]) == 1:
            total = state_gradient(self.wording, stop, next(iter(opened.states)))
            slope = Term(activation[1], (Key("slope", stop.id, output),), total.shape, "The activation’s slope here")
            lines.append(Equation([total, "⊙", slope, "=", quantity_gradient(formulas, activation[0])]))
            heading = f"Back through the {formulas.maker[output].symbol}, and on"
            inside = [i for i in inside if i != activation[0]]

        def explained(i: int) -> Term:
            term, formula = quantity_gradient(formulas, i), formulas.gradient_formula(i)
            sign = " =" if i in formulas.maker else ":"
            return term._replace(label=f"{term.label}{sign} {formula}") if formula else term

        is_fed = any(link.kind != "state" for link in self._links_into[stop.id])
        sent = [*opened.before.values(), *(opened.inputs if is_fed or self._wants_gradient(stop) else ())]
        if inside:
            lines.append(Equation(joined([explained(i) for i in inside]), is_needed=False))
        if sent := [i for i in sent if i in opened.by_row]:
            lines.append(Equation(joined([explained(i) for i in sent])))
        return [Words(heading, "heading"), *lines]

    def _wants_gradient(self, stop: Stop) -> bool:
        return bool(self.run.gradients and self.run.gradients.inputs[stop.id])

    def _stops_of(self, weight: int) -> list[Stop]:
        stops = [stop for stop in self.worked.stops if stop.weight == weight]
        return sorted(stops, key=lambda stop: self.order.backward[stop.id])

    def _shares(self, stops: list[Stop], label: str = "") -> Term:
        weight = stops[0].weight
        assert weight is not None
        shape, symbol = self.worked.values[Key("weight", weight)].shape, self.wording.weight(weight)
        steps = self.wording.steps(t for stop in stops for t in (stop.columns[0], stop.columns[-1]))
        whose = f"The share of {steps}" if len(stops) == 1 else f"The sum of {len(stops)} shares"
        meaning = f"{whose} in the gradient of {symbol}, from all rows of the batch"
        keys = tuple(Key("share", stop.id) for stop in stops)
        return Term(label or self.wording.over("dW", stops[0].columns), keys, shape, meaning, True)

    def _bars(self, weight: int, now: int, width: float) -> Piece:
        """‖dW_t‖ from left to right, for the steps that have been visited."""
        stops = sorted(self._stops_of(weight), key=lambda stop: stop.columns.start)
        peers, left, width = tuple(Key("share norm", stop.id) for stop in stops), 62, min(width - 2 * PADDING, 900)
        pitch, floor = (width - left) / len(stops), -LINE_HEIGHT - BAR_HEIGHT
        items: list[Drawn] = [Text((0, floor + 10), (Line("‖dWₜ‖", FONT_SIZE, FORWARD),), align="left")]
        for place, (stop, key) in enumerate(zip(stops, peers)):
            x, frame = left + pitch * (place + 0.5), self.order.backward[stop.id]
            step = "⋯" if stop.is_folded else str(stop.columns.start + self.wording.count_from)
            if text_width(step) < pitch - 4:
                items.append(Text((x, floor - LINE_HEIGHT / 2), (Line(step, FONT_SIZE, FORWARD),)))
            if frame > now:
                items.append(Text((x, floor + 10), (Line("?", FONT_SIZE, FORWARD),)))
                continue
            box = Box("bar", x, floor + BAR_HEIGHT / 2, min(pitch * 0.7, 60), BAR_HEIGHT)
            colour = GRADIENT if now in (frame, self.order.end) else tint(GRADIENT, 0.5)
            meaning = f"The norm of the share of {self.wording.place(stop)}"
            items.append(Bar(box, key, peers, colour, pitch >= 60, meaning))
        return Piece(width, BAR_HEIGHT + 2 * LINE_HEIGHT, tuple(items))
