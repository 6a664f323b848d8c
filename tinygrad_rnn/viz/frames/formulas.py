"""A cell's formulas, read off the ops that it ran. None is written from memory, so each is true of the run."""

import re
from collections import defaultdict
from itertools import count

import numpy as np

from ...tracing.run import Operation
from ..worked.data import Stop, is_close
from .pieces import Term
from .wording import Wording, named, told_apart, weight_symbol

MAX_FORMULA = 44  # characters; a longer one's parts get letters of their own
ADDITION = "{0} + {1}"


class Formulas:
    """Quantities go by their positions in the opened cell. Those in `symbols` stand for themselves in a formula."""

    def __init__(self, wording: Wording, stop: Stop) -> None:
        assert stop.opened
        self.wording, self.stop, self.opened, self.quantities = wording, stop, stop.opened, stop.opened.quantities
        self.maker = {i: op for op in self.opened.operations for i in op.results}
        self.readers: dict[int, list[Operation]] = defaultdict(list)
        for op in self.opened.operations:
            for i in dict.fromkeys(op.inputs):
                self.readers[i].append(op)
        self.gates = {i: name for i in self.maker if re.search(r" \w$", name := self.quantities[i].name or "")}
        self.constants = {i: text for i in range(len(self.quantities)) if (text := self._constant(i))}
        self.symbols = told_apart(self._given_symbols()) | self.constants
        letters = (f"v{n}" for n in count(1) if f"v{n}" not in self.symbols.values())
        for i in (i for i in self.maker if i not in self.symbols):
            is_a_gate = self.maker[i].slope and self.maker[i].inputs[0] not in self.symbols
            if is_a_gate or len(self.readers[i]) > 1 or len(self.formula(i)) > MAX_FORMULA:
                self.symbols[i] = next(letters)
        self.steps = [i for i in self.maker if i in self.symbols and i in self.opened.by_row]  # as the cell is told
        self.terms = [self._term(i) for i in range(len(self.quantities))]

    def written(self, i: int) -> str:
        return self.symbols.get(i) or self.formula(i)

    def formula(self, i: int) -> str:
        """What a quantity was made of."""
        op, arguments = self.maker[i], [self.written(j) for j in self.maker[i].inputs]
        if op.symbol == "cat":
            return f"[{'; '.join(arguments)}]"
        if op.symbol == "split":
            return grouped(arguments[0]) + self.span(op.results, op.results.index(i), op.inputs[0])
        return self.filled(op.written, op, arguments) + (f"[{op.results.index(i)}]" if len(op.results) > 1 else "")

    def filled(self, template: str, op: Operation, arguments: list[str]) -> str:
        """Each argument in its place, in brackets unless it reads the same without."""
        if any(self.opened.tables[j].size == 1 for j in op.inputs):
            template = template.replace("⊙", "·")

        def argument(match: re.Match[str]) -> str:
            if match[1] is None:
                return match[0][0]  # a doubled brace
            text, before, after = arguments[int(match[1])], template[: match.start()], template[match.end() :]
            ends_a_term = not after or after.startswith((")", "]", ",", " + ", " − "))
            if ends_a_term and (not before or before.endswith(("(", "[", ", ", " + "))):
                return text
            if ends_a_term and before.endswith(" − "):
                return grouped(text, "^−| [+−] ")
            return grouped(text, "[−^]|(?<!⊙) (?!⊙)") if " ⊙ " in template else grouped(text)

        return re.sub(r"\{\{|\}\}|\{(\d+)\}", argument, template)

    def span(self, parts: tuple[int, ...], k: int, whole: int) -> str:
        """Where part k lies in the whole, as NumPy writes it."""
        shapes = np.array([self.quantities[i].shape for i in [*parts, whole]])
        axis = int(np.argmax(shapes[-1] - shapes[0]))
        earlier_axes = "" if whole in self.opened.by_row else ":, " * axis  # a row is written as a vector
        return f"[{earlier_axes}{shapes[:k, axis].sum()}:{shapes[: k + 1, axis].sum()}]"

    def summands(self, i: int) -> list[int]:
        """The terms of a sum; of anything else, itself."""
        op = self.maker.get(i)
        if op is None or op.written != ADDITION:
            return [i]
        return [term for j in op.inputs for term in ([j] if j in self.symbols else self.summands(j))]

    def used_in(self, *texts: str) -> list[Term]:
        """The row's values that these formulas need."""
        symbols = {i: re.escape(symbol) for i, symbol in sorted(self.symbols.items()) if i in self.opened.by_row}
        text = " ".join(texts)
        return [self.terms[i] for i in symbols if re.search(rf"(?<![\w∂]){symbols[i]}(?![a-z0-9₀-₉′])", text)]

    def _term(self, i: int) -> Term:
        meaning = self.gates.get(i) or self.written(i)
        if i in self.maker and i in self.symbols:
            meaning += f" = {self.formula(i)}"
        elif i in self.opened.inputs:
            meaning += ", this step’s input"
        elif i in self.opened.before.values():
            meaning += ", the state that this step starts from"
        is_gate = i in self.maker and self.maker[i].symbol == "σ"
        return Term(self.written(i), self.opened.tables[i], meaning, is_gate=is_gate)

    def _constant(self, i: int) -> str | None:
        quantity, opened = self.quantities[i], self.opened
        is_given = i in opened.inputs or i in opened.before.values()
        if i in self.maker or is_given or quantity.shape or quantity.name or quantity.role == "weight":
            return None
        return f"{opened.tables[i].item():.6g}".replace("-", "−")

    def _at(self, letter: str, later: int = 0) -> str:
        return self.wording.at(named(letter), self.stop.columns.start + later) + self.wording.mark(self.stop.layer)

    def _given_symbols(self) -> dict[int, str]:
        opened = self.opened
        symbols = {i: self._at(part) for part, i in opened.states.items()}
        symbols |= {i: self._input(i) for i in opened.inputs}
        symbols |= {i: self._old_state(part, i) for part, i in opened.before.items()}
        symbols |= {i: self.wording.weights[number] for i, number in opened.weights.items()}
        for i, (name, shape, *_) in enumerate(self.quantities):
            if i not in self.maker and i not in self.constants:
                symbols.setdefault(i, weight_symbol(name) if name else "M" if len(shape) > 1 else "k")
            elif name:  # "forget gate f" is f
                symbols.setdefault(i, name[-1] if i in self.gates else self._at(name) if name == "a" else named(name))
        for op in opened.operations:
            if len(op.results) > 1 or (op.slope and op.results[0] in opened.states.values()):
                symbols.setdefault(op.inputs[0], self._at("a"))
        return symbols

    def _input(self, i: int) -> str:
        if any(link.target == self.stop.id and link.kind == "input" for link in self.wording.run.links):
            return self.wording.read_by(self.stop.id, self.opened.tables[i]) or self._at("x")
        return self.wording.at("x", self.stop.columns.start)

    def _old_state(self, part: str, i: int) -> str:
        """h₂ only if it is the h₂ on the board: it may have been changed on its way, or come from elsewhere."""
        wording, stop, layer = self.wording, self.stop, self.wording.run.layers[self.stop.layer]
        later, is_a_start = 1 if layer.reverse else -1, part in wording.run.cells[stop.id].starts
        if not is_a_start and 0 <= (before := layer.cells.index(stop.id) + later) < len(layer.cells):
            later = wording.run.cells[layer.cells[before]].column - stop.columns.start  # a slow layer skips steps
        old = self._at(part, later)
        if is_a_start and not wording.index:
            old = wording.start(part, stop) + wording.mark(stop.layer)
        if (name := self.quantities[i].name or "").startswith("["):  # [xₜ; hₜ₋₁]
            x = wording.at("x", stop.columns.start)
            return f"[{'; '.join(x if word == 'xₜ' else old for word in name[1:-1].split('; '))}]"
        column = stop.columns.start + later
        other = wording.worked.stops.get(f"cell_{layer.row}_{column}")
        is_same = column in layer.columns
        if other and part in other.states:
            is_same = is_close(other.states[part], self.opened.tables[i], equal_nan=True)
        return old if is_a_start or is_same else named(f"{part[:8]}_old")


def grouped(text: str, signs: str = "[ −^]") -> str:
    """In brackets, if it has any of these signs outside its own."""
    outside = text
    while (shorter := re.sub(r"[(\[][^()\[\]]*[)\]]", "·", outside)) != outside:
        outside = shorter
    return f"({text})" if re.search(signs, outside) else text
