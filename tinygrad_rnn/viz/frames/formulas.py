"""A cell's formulas, read off the ops that it ran. Only a built-in cell's gates are written from memory."""

import re
from collections import defaultdict

import numpy as np

from ...tensors import Array
from ...tracing.run import Operation
from ..text import number
from ..worked.data import Key, Opened, Stop
from .pieces import Term
from .wording import Wording, lowered, named, told_apart, weight_symbol

MAX_FORMULA = 44  # characters; a longer one's parts get letters of their own
ADDITION = "{0} + {1}"

# PyTorch's names for the blocks of the weights. Text in brackets is left out of a cell without biases.
_GATES = {
    "lstm_step": {
        "i": "σ(W_ii {x} + W_hi {h}[ + b_i])",
        "f": "σ(W_if {x} + W_hf {h}[ + b_f])",
        "g": "tanh(W_ig {x} + W_hg {h}[ + b_g])",
        "o": "σ(W_io {x} + W_ho {h}[ + b_o])",
    },
    "gru_step": {
        "r": "σ(W_ir {x} + W_hr {h}[ + b_r])",
        "z": "σ(W_iz {x} + W_hz {h}[ + b_z])",
        "n": "tanh(W_in {x}[ + b_in] + {r} ⊙ (W_hn {h}[ + b_hn]))",
    },
}
_GRADIENTS_OF_GATES = {
    "lstm_step": {
        "o": "d{new_h} ⊙ tanh {new_c}",
        "i": "d{new_c} ⊙ {g}",
        "f": "d{new_c} ⊙ {c}",
        "g": "d{new_c} ⊙ {i}",
    },
    "gru_step": {
        "n": "d{new_h} ⊙ (1 − {z})",
        "z": "d{new_h} ⊙ ({h} − {n})",
        "r": "d{n} ⊙ (1 − {n}²) ⊙ (W_hn {h}[ + b_hn])",
    },
}
_SENT_PAST_GATES = {"lstm_step": {"c": "d{new_c} ⊙ {f}"}, "gru_step": {"h": "W_hhᵀ d{a2} + d{new_h} ⊙ {z}"}}
_NOTES = {
    "lstm_step": {
        "weights": ["The rows of W_ih and W_hh come in four blocks: i, f, g, o.[ b_i is block i of b_ih + b_hh.]"],
        "through h": ["d{new_h} ⊙ {o} ⊙ (1 − tanh² {new_c})"],
        "gates": [
            "d{a1} stacks d{i} ⊙ {i} (1 − {i}), d{f} ⊙ {f} (1 − {f}), d{g} ⊙ (1 − {g}²) and d{o} ⊙ {o} (1 − {o})."
        ],
    },
    "gru_step": {
        "weights": [
            "The rows of W_ih and W_hh come in three blocks: r, z, n.",
            "[b_r and b_z are blocks of b_ih + b_hh; b_in and b_hn are the last blocks of b_ih and of b_hh.]",
        ],
        "gates": [
            "d{a1} stacks d{r} ⊙ {r} (1 − {r}), d{z} ⊙ {z} (1 − {z}) and d{n} ⊙ (1 − {n}²). "
            "In d{a2}, the last is also ⊙ {r}."
        ],
    },
}
# For a product with the weight first or second: what goes back to its other factor, and the weight's share.
_THROUGH_A_PRODUCT = {
    ("{0} {1}", 0): ("{W}ᵀ {da}", "{da} {h}ᵀ"),
    ("{0} {1}", 1): ("{da} {W}ᵀ", "{h}ᵀ {da}"),
    ("{1} {0}", 1): ("{W}ᵀ {da}", "{da} {h}ᵀ"),
    ("{1} {0} + {2}", 1): ("{W}ᵀ {da}", "{da} {h}ᵀ"),
}


class Formulas:
    """Quantities go by their positions in the opened cell. Those in `symbols` stand for themselves in a formula."""

    def __init__(self, wording: Wording, stop: Stop, opened: Opened, is_general: bool = False) -> None:
        """`is_general` writes this step as t."""
        self.wording, self.stop, self.opened = wording, stop, opened
        self.quantities, self.column = opened.ops.quantities, stop.columns.start
        self.now, self.output = self.column if is_general else None, next(iter(opened.states.values()), -1)
        self.letters = opened.core.made if opened.core else {}
        self.kind = opened.core.formula if opened.core and opened.core.formula in _GATES else ""
        self.is_lstm = self.kind == "lstm_step"
        self.terms: dict[int, Term] = {}  # each is made once
        self.maker = {i: op for op in opened.ops.operations for i in op.results}
        self.readers: dict[int, list[Operation]] = defaultdict(list)
        for op in opened.ops.operations:
            for i in op.inputs:
                self.readers[i].append(op)
        self.constants = {i: text for i in range(len(self.quantities)) if (text := self._constant(i))}
        self.symbols = told_apart(self._given_symbols()) | self.constants
        self.gates = {self.letters[gate]: self._from_memory(text) for gate, text in _GATES.get(self.kind, {}).items()}
        for op in opened.ops.operations:
            self._shorten(op)

    def steps(self) -> list[int]:
        """The quantities that the forward pass is told in, in the order they were made."""
        told = [i for i in self.maker if i in self.symbols and i in self.opened.by_row]
        core = self.opened.core
        if core is None or not self.gates:
            return told
        # The gates' formulas already say how the sums before them were made.
        inside, last = self._made_from({core.x, *core.before.values()}), max(core.made.values())
        return [i for i in told if i in core.made.values() or i not in inside or i > last]

    def before_gates(self) -> list[int]:
        """The sums that a built-in cell splits into its gates."""
        splits = [op.inputs[0] for op in self.opened.ops.operations if len(op.results) > 2]
        return splits[-1 if self.is_lstm else -2 :] if self.kind else []

    def note(self, about: str) -> list[str]:
        return list(filter(None, map(self._from_memory, _NOTES.get(self.kind, {}).get(about, []))))

    def value(self, i: int) -> Array:
        return self.wording.worked.values[Key("quantity", self.stop.id, i)]

    def written(self, i: int) -> str:
        return self.symbols.get(i) or self.formula(i)

    def formula(self, i: int) -> str:
        """What a quantity was made of."""
        if i in self.gates:
            return self.gates[i]
        op = self.maker[i]
        template = op.written
        if op.symbol == "cat":
            template = f"[{'; '.join(f'{{{j}}}' for j in range(len(op.inputs)))}]"
        elif any(self.value(j).size == 1 for j in op.inputs):
            template = template.replace("⊙", "·")
        text = _filled(template, [self.written(j) for j in op.inputs])
        return text if len(op.results) == 1 else f"{text}[{op.results.index(i)}]"

    def summands(self, i: int) -> list[int]:
        """The terms of a sum; of anything else, itself."""
        op = self.maker.get(i)
        if op is None or op.written != ADDITION:
            return [i]
        return [term for j in op.inputs for term in ([j] if j in self.symbols else self.summands(j))]

    def activation(self) -> tuple[int, str] | None:
        """If the state is an activation of something that nothing else reads: that input, and the slope."""
        op = self.maker.get(self.output)
        if op is None or not op.slope or op.inputs[0] not in self.opened.by_row or len(self.readers[op.inputs[0]]) > 1:
            return None
        return op.inputs[0], op.slope.format(y=self.symbols[self.output])

    def gradient_formula(self, i: int) -> str | None:
        """How a gate's gradient, or what the cell sends back to something that it read, comes about."""
        if self.kind and (core := self.opened.core):
            known = {core.made[gate]: text for gate, text in _GRADIENTS_OF_GATES[self.kind].items()}
            for part, text in _SENT_PAST_GATES[self.kind].items():
                if len(self.readers[core.before[part]]) == (1 if self.is_lstm else 2):
                    known[core.before[part]] = text
            if i in known:
                return self._from_memory(known[i])
        found = self._product_reading(i)
        return found[0] if found and i not in self.maker else None

    def share_formula(self, number: int) -> tuple[str, int, list[int]] | None:
        """If this weight is used once, as a factor or a bias: dW_t, the sum that it goes into, and its other factor."""
        weight = next((i for i, own in self.opened.weights.items() if own == number), None)
        if weight is None or len(self.readers[weight]) != 1:
            return None
        op = self.readers[weight][0]
        total, others = self.sum_after(op.results[0]), [i for i in op.inputs[:2] if i != weight]
        if op.written == ADDITION or (op.is_product and len(others) == 2):
            is_plain = total in self.symbols and self.value(total).shape == self.value(weight).shape
            return (f"d{self.symbols[total]}", total, []) if is_plain else None
        found = self._through(op, weight, others[0]) if others else None
        return (found[1], total, others) if found else None

    def sum_after(self, i: int) -> int:
        """The sum that a quantity goes into, and whose gradient it therefore has."""
        while i not in self.symbols and [op.written for op in self.readers[i]] == [ADDITION]:
            total = self.readers[i][0].results[0]
            if self.quantities[total].shape != self.quantities[i].shape:
                break
            i = total
        return i

    def _product_reading(self, i: int) -> tuple[str, str] | None:
        if len(self.readers[i]) != 1:
            return None
        op = self.readers[i][0]
        weights = [j for j in op.inputs[:2] if j not in self.opened.by_row and len(self.quantities[j].shape) == 2]
        return self._through(op, weights[0], i) if len(weights) == 1 and i in op.inputs[:2] else None

    def _through(self, op: Operation, weight: int, other: int) -> tuple[str, str] | None:
        formulas = _THROUGH_A_PRODUCT.get((op.written, op.inputs.index(weight)))
        total = self.sum_after(op.results[0])
        is_plain = len(self.quantities[weight].shape) == 2 and len(self.quantities[other].shape) <= 2
        if not (formulas and is_plain and total in self.symbols):
            return None
        parts = {
            "W": _grouped(self.written(weight)),
            "h": _grouped(self.written(other)),
            "da": f"d{self.symbols[total]}",
        }
        return formulas[0].format(**parts), formulas[1].format(**parts)

    def _constant(self, i: int) -> str | None:
        quantity, opened = self.quantities[i], self.opened
        is_given = i in opened.inputs or i in opened.before.values()
        if i in self.maker or is_given or quantity.shape or quantity.name or quantity.role == "weight":
            return None
        value = float(self.value(i)[0, 0])
        return f"{value:.6g}".replace("-", "−") if np.isfinite(value) else number(value)

    def _at(self, letter: str, column: int | None = None) -> str:
        column = self.column if column is None else column
        return self.wording.at(named(letter), column, self.now) + self.wording.mark(self.stop.layer)

    def _given_symbols(self) -> dict[int, str]:
        opened = self.opened
        symbols = {i: self._at(part) for part, i in opened.states.items()}
        symbols |= {i: self._input(i) for i in opened.inputs}
        symbols |= {i: self._old_state(part, i) for part, i in opened.before.items()}
        symbols |= {i: self.wording.weights[number] for i, number in opened.weights.items()}
        for letter, i in self.letters.items():
            symbols.setdefault(i, self._at(letter) if letter == "a" else letter)
        for i, quantity in enumerate(self.quantities):
            if i in symbols or i in self.constants:
                continue
            if i not in self.maker:
                unnamed = "M" if len(quantity.shape) > 1 else "k"
                symbols[i] = weight_symbol(quantity.name) if quantity.name else unnamed
            elif quantity.name:
                symbols[i] = named(quantity.name)
        for op in opened.ops.operations:
            if len(op.results) > 1 or (op.slope and op.results[0] in opened.states.values()):
                symbols.setdefault(op.inputs[0], self._at("a"))
        if opened.core:
            for i in [opened.core.x, *opened.core.before.values()]:
                symbols.setdefault(i, "u")
        return symbols

    def _input(self, i: int) -> str:
        """The lower layer's state by its own name, unless it was changed on its way."""
        wording = self.wording
        links = [link for link in wording.run.links if link.target == self.stop.id and link.kind == "input"]
        keys = sorted(Key("state", link.source, link.state_name) for link in links)
        below = [wording.worked.values.get(key, np.zeros((1, 0))) for key in keys]
        if not below:
            return wording.at("x", self.column, self.now)
        is_same = np.array_equal(np.hstack(below), self.value(i), equal_nan=True)
        return (wording.read_by(self.stop.id, self.now) if is_same else None) or self._at("x")

    def _old_state(self, part: str, i: int) -> str:
        """h₂ only if it is the h₂ on the board: it may have been changed on its way, or come from elsewhere."""
        wording, stop = self.wording, self.stop
        layer = wording.run.layers[stop.layer]
        column = self.column + (1 if layer.reverse else -1)
        is_a_start = part in wording.run.cells[stop.id].starts
        old = self._at(part, column)
        if is_a_start and self.now is None:
            old = wording.start(part, stop) + wording.mark(stop.layer)
        if (name := self.quantities[i].name or "").startswith("["):  # [xₜ; hₜ₋₁]
            x = wording.at("x", self.column, self.now)
            return f"[{'; '.join(x if word == 'xₜ' else old for word in name[1:-1].split('; '))}]"
        shown = wording.worked.values.get(Key("state", f"cell_{layer.row}_{column}", part))
        is_same = column in layer.columns if shown is None else np.array_equal(shown, self.value(i), equal_nan=True)
        return old if is_a_start or is_same else named(f"{part[:8]}_old")

    def _from_memory(self, text: str) -> str:
        core = self.opened.core
        assert core
        has_bias = any(op.is_product and len(op.inputs) == 3 for op in self.readers[core.x])
        letters = {f"new_{letter}" if letter in "hc" else letter: i for letter, i in core.made.items()}
        letters |= {"x": core.x, **core.before} | dict(zip(["a1", "a2"], self.before_gates()))
        text, mark = re.sub(r"\[(.*?)\]", r"\1" * has_bias, text), self.wording.mark(self.stop.layer)
        text = re.sub(r"\b[Wb]_[a-z]+", lambda name: lowered(name[0]) + mark, text)
        return text.format(**{letter: self.symbols[i] for letter, i in letters.items()})

    def _shorten(self, op: Operation) -> None:
        """A value that is read twice, or whose formula is long, gets a letter."""
        for i in op.results:
            if i not in self.symbols and (len(self.readers[i]) > 1 or len(self.formula(i)) > MAX_FORMULA):
                self.symbols[i] = next(
                    f"v{n}" for n in range(1, len(self.quantities) + 2) if f"v{n}" not in self.symbols.values()
                )

    def _made_from(self, sources: set[int]) -> set[int]:
        made: set[int] = set()
        for op in self.opened.ops.operations:
            if any(i in sources or i in made for i in op.inputs):
                made.update(op.results)
        return made


def _filled(template: str, arguments: list[str]) -> str:
    """Each argument in its place, in brackets unless it reads the same without."""

    def argument(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]  # a doubled brace
        text, before, after = arguments[int(match[1])], template[: match.start()], template[match.end() :]
        ends_a_term = not after or after.startswith((")", "]", ";", ",", " + ", " − "))
        if ends_a_term and (not before or before.endswith(("(", "[", "; ", ", ", " + "))):
            return text
        if ends_a_term and before.endswith(" − ") and not re.search(" [+−] ", _outside_brackets(text)):
            return text
        return _grouped(text)

    return re.sub(r"\{\{|\}\}|\{(\d+)\}", argument, template)


def _grouped(text: str) -> str:
    return f"({text})" if re.search(r"[ −^]", _outside_brackets(text)) else text


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"[(\[][^()\[\]]*[)\]]", "", text)) != text:
        text = shorter
    return text
