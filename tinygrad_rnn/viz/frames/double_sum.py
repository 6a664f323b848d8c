"""The table of terms (t, k): what loss t sends to a weight's use at step k, and the factors that each is made of."""

import numpy as np

from ..worked.data import Gradients, is_close
from .backward import slope
from .derivatives import Derivatives
from .items import Words
from .pieces import ROOM, Grid, Section, Term, largest
from .sums import Sums
from .terms import quantity_gradient

Rows = dict[str, list[Term]]
ROOM_FOR_NAMES = 70


class DoubleSum:
    """It has a column for each of the last steps that fit a frame."""

    def __init__(self, sums: Sums, by_loss: dict[str, Gradients]) -> None:
        self.sums, self.wording, self.typesetter = sums, sums.wording, sums.typesetter
        self.alone = {self.wording.loss(name): gradients for name, gradients in by_loss.items()}
        size = largest(table for one in by_loss.values() for key, table in one.tables.items() if key[0] == "share")
        self.stops = sums.stops[-((ROOM - ROOM_FOR_NAMES) // self.typesetter.number_width(size)) :]
        self.terms = {name: [sums.shares([k], own) for k in self.stops] for name, own in self.alone.items()}
        totals = [sums.shares([stop], sums.gradients) for stop in self.stops]
        shown = [np.sum([term.numbers for term in column], 0) for column in zip(*self.terms.values())]
        others = [(total.numbers - part) * (not is_close(part, total.numbers)) for part, total in zip(shown, totals)]
        if np.any(others):
            self.terms["others"] = [total._replace(numbers=other) for other, total in zip(others, totals)]
        self.terms["Σ"] = totals

    def sections(self) -> list[Section]:
        """The first that fits: with the factors or without them, and with whole terms or one element of each."""
        sizes = np.nan_to_num(np.abs(self.sums.total(self.sums.gradients).numbers))
        element = divmod(int(sizes.argmax()), sizes.shape[1])
        places = [None, element] if self.sums.is_numbers else [element]
        tables = [self._table(self.terms, place, "") for place in places]
        cells = [self.sums.cells[stop] for stop in self.stops if stop in self.sums.cells and self.sums.is_numbers]
        if len(cells) == len(self.stops):
            general = [Derivatives(self.wording.in_general(cell.stop.columns.start, "k"), cell.stop) for cell in cells]
            if found := self._with_factors(cells, general):
                for table in filter(self.typesetter.fits, (self._table(found[0], place, found[1]) for place in places)):
                    return [*filter(self.typesetter.fits, self._each_loss(cells, general)), table]
        return [next(filter(self.typesetter.fits, tables), tables[-1])]

    def _with_factors(self, cells: list[Derivatives], general: list[Derivatives]) -> tuple[Rows, str] | None:
        """If each term is the outer product of a gradient and a value: the rows with those put in, and a note."""
        shares = [share for cell in general if (share := cell.share(self.sums.number)) and len(share.read) == 1]
        if len(shares) < len(cells) or len({share.formula for share in shares}) > 1:
            return None
        formula, result, [read] = shares[-1]
        d, is_weight_first, uses = general[-1].d(result), formula.endswith("ᵀ"), list(zip(cells, shares))
        values = [_turned(cell.terms[share.read[0]], not is_weight_first) for cell, share in uses]
        rows = {general[-1].written(read): values}
        for name, gradients in self.alone.items():
            own = [_turned(quantity_gradient(cell, gradients, share.result), is_weight_first) for cell, share in uses]
            if not all(is_close(a.numbers * b.numbers, c.numbers) for a, b, c in zip(own, values, self.terms[name])):
                return None
            rows |= {f"{name} {d[:2]}": own, name: self.terms[name]}
        return rows | self.terms, f"Each term is {formula}, with the {d} of that loss alone. "

    def _table(self, rows: Rows, place: tuple[int, int] | None, note: str) -> Section:
        def shown(name: str, term: Term) -> Term:
            numbers = term.numbers if name in self.terms else term.numbers.reshape(1, -1)
            if place:
                numbers = np.broadcast_to(term.numbers, self.sums.weight.numbers.shape)[place].reshape(1, 1)
            return term._replace(numbers=numbers, meaning=f"{term.meaning}, in the row of {name}")

        symbol, note = self.sums.symbol, note + "An empty place is 0, and each column adds up to one step’s share."
        note += f" Of each term, this is the element in row {place[0] + 1} and column {place[1] + 1}." if place else ""
        grid = self._grid({name: [shown(name, term) for term in row] for name, row in rows.items()}, list(self.terms))
        return Section(f"∂L/∂{symbol} = Σₜ Σₖ of what Lₜ sends to the use of {symbol} at step k", [grid, Words(note)])

    def _each_loss(self, cells: list[Derivatives], general: list[Derivatives]) -> list[Section]:
        """For a plain cell, where each loss's own da comes from."""
        olds = {(cell.written(i), cell.gradients.get(i)) for cell in general for i in cell.opened.before.values()}
        activated = [(cell, *pair) for cell in cells if (pair := cell.activated())]
        if len(olds) != 1 or len(activated) < len(cells) or activated[-1][2] not in general[-1].gradients:
            return []
        [(old, sent)], (_, h, a), names = olds, activated[-1], general[-1]
        rows = {names.slope(h): [_turned(slope(cell, h), True) for cell, h, _ in activated]}
        for name, gradients in self.alone.items():
            pairs = [[quantity_gradient(cell, gradients, i).numbers for i in own] for cell, *own in activated]
            rows[name] = [Term("", np.vstack(pair).T, f"What {name} alone sends: dh, and da", True) for pair in pairs]
        note = f"Each place holds {names.d(h)}, and beside it {names.d(a)} = {names.gradients[a]}. "
        note += f"A loss comes in from above, and step k sends {sent} back to {old}."
        section = Section("Each loss by itself, back through the steps", [self._grid(rows, []), Words(note)])
        return [section] if sent else []

    def _grid(self, rows: Rows, summed: list[str]) -> Grid:
        prefix = "k = " if len(self.stops) <= 6 else ""
        return Grid(rows, [prefix + self.wording.span(stop.columns) for stop in self.stops], summed)


def _turned(term: Term, is_a_column: bool) -> Term:
    return term._replace(numbers=term.numbers.T) if is_a_column else term
