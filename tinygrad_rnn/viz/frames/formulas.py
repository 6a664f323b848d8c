"""A cell's formulas, read off the ops that it ran. Only a built-in cell's gates are written from memory."""

import re
from collections import defaultdict

import numpy as np

from ...tracing.run import Operation
from ..text import number
from ..worked.data import Key, Opened, Stop
from .wording import LONGEST_NAME, Wording, clipped, told_apart, weight_symbol

LONGEST_FORMULA = 44  # characters; a longer one's parts get letters of their own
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
    "gru_step": {"n": "d{new_h} ⊙ (1 − {z})", "z": "d{new_h} ⊙ ({h} − {n})"},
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

    def __init__(self, wording: Wording, stop: Stop, opened: Opened) -> None:
        self.wording, self.stop, self.opened = wording, stop, opened
        self.quantities, self.column = opened.ops.quantities, stop.columns.start
        self.maker = {i: op for op in opened.ops.operations for i in op.results}
        self.readers: dict[int, list[Operation]] = defaultdict(list)
        for op in opened.ops.operations:
            for i in op.inputs:
                self.readers[i].append(op)
        self.constants = {i: text for i in range(len(self.quantities)) if (text := self._constant(i))}
        self.symbols = told_apart(self._given_symbols()) | self.constants
        self.gates = self._gates()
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

    def written(self, i: int) -> str:
        return self.symbols.get(i) or self.formula(i)

    def formula(self, i: int) -> str:
        """What a quantity was made of."""
        if i in self.gates:
            return self.gates[i]
        op = self.maker[i]
        text = _filled(op.written, [self.written(j) for j in op.inputs])
        return text if len(op.results) == 1 else f"{text}[{op.results.index(i)}]"

    def summands(self, i: int) -> list[int]:
        """The terms of a sum; of anything else, itself."""
        op = self.maker.get(i)
        if op is None or op.written != ADDITION:
            return [i]
        return [term for j in op.inputs for term in ([j] if j in self.symbols else self.summands(j))]

    def activation_of(self, i: int) -> tuple[int, str] | None:
        """If this quantity is an activation's result: its input, and its slope."""
        op = self.maker.get(i)
        if op is None or not op.slope or op.inputs[0] not in self.opened.by_row:
            return None
        return op.inputs[0], op.slope.format(y=self.symbols[i])

    def gradient_formula(self, i: int) -> str | None:
        """How a gate's gradient, or what the cell sends back to something that it read, comes about."""
        core, letters = self.opened.core, self._letters()
        if core and self.gates:
            for letter, formula in _GRADIENTS_OF_GATES[core.formula].items():
                if core.made[letter] == i:
                    return formula.format(**letters)
            if core.before.get("c") == i and len(self.readers[i]) == 1:
                return "d{new_c} ⊙ {f}".format(**letters)
        found = self._product_reading(i)
        return found[0] if found and i not in self.maker else None

    def share_formula(self) -> str | None:
        """dW_t, if the followed weight is used once, in a product."""
        weight = self.opened.followed
        if weight is None or len(self.readers[weight]) != 1:
            return None
        op = self.readers[weight][0]
        others = [i for i in op.inputs[:2] if i != weight]
        found = self._through(op, weight, others[0]) if others else None
        if found is None:
            return None
        total = self.sum_after(op.results[0])
        if total in self.steps() or not self.gates:
            return found[1]
        is_all_gates = len(self.readers[total][0].results) == 4
        meaning = "(i, f, g, o) before σ, tanh" if is_all_gates else self.formula(total)
        return f"{found[1]}; {self.symbols[total]} = {meaning}"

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
        value = float(self.wording.worked.values[Key("quantity", self.stop.id, i)][0, 0])
        return f"{value:.6g}".replace("-", "−") if np.isfinite(value) else number(value)

    def _given_symbols(self) -> dict[int, str]:
        opened, at = self.opened, self.wording.at
        symbols = {i: at(part, self.column) for part, i in opened.states.items()}
        symbols |= {i: self._old_state(part, i) for part, i in opened.before.items()}
        symbols |= dict.fromkeys(opened.inputs, at("x", self.column))
        if opened.followed is not None:
            symbols[opened.followed] = weight_symbol(self.quantities[opened.followed].name)
        for letter, i in opened.core.made.items() if opened.core else ():
            symbols.setdefault(i, at(letter, self.column) if letter == "a" else letter)
        for i, quantity in enumerate(self.quantities):
            if i in symbols or i in self.constants:
                continue
            if i not in self.maker:
                is_weight = quantity.role == "weight" or len(quantity.shape) > 1
                unnamed = ("W" if len(quantity.shape) > 1 else "w") if is_weight else "k"
                symbols[i] = weight_symbol(quantity.name) if quantity.name else unnamed
            elif quantity.name:
                symbols[i] = clipped(quantity.name, LONGEST_NAME)
        for op in opened.ops.operations:
            if len(op.results) > 1 or (op.slope and op.results[0] in opened.states.values()):
                symbols.setdefault(op.inputs[0], at("a", self.column))
        if opened.core:
            for i in [opened.core.x, *opened.core.before.values()]:
                symbols.setdefault(i, "u")
        return symbols

    def _old_state(self, part: str, i: int) -> str:
        """h₂ only if it is the h₂ on the board: it may have been changed on its way, or come from elsewhere."""
        wording, stop = self.wording, self.stop
        band, values = wording.run.layers[stop.band], wording.worked.values
        column = self.column + (1 if band.reverse else -1)
        is_a_start = part in wording.run.cells[stop.id].starts
        if (name := self.quantities[i].name or "").startswith("["):  # [xₜ; hₜ₋₁]
            old = wording.start(part, stop) if is_a_start else wording.at(part, column)
            parts = [wording.at("x", self.column) if word == "xₜ" else old for word in name[1:-1].split("; ")]
            return f"[{'; '.join(parts)}]"
        if is_a_start:
            return wording.start(part, stop)
        shown = values.get(Key("state", f"cell_{band.row}_{column}", part))
        if shown is None:
            is_same = column in band.columns
        else:
            is_same = np.array_equal(shown, values[Key("quantity", stop.id, i)], equal_nan=True)
        return wording.at(part, column) if is_same else f"{clipped(part, 8)}_old"

    def _letters(self) -> dict[str, str]:
        core = self.opened.core
        if core is None:
            return {}
        made = {f"new_{letter}" if letter in "hc" else letter: i for letter, i in core.made.items()}
        return {letter: self.symbols[i] for letter, i in {"x": core.x, **core.before, **made}.items()}

    def _gates(self) -> dict[int, str]:
        core = self.opened.core
        if core is None or core.formula not in _GATES:
            return {}
        has_bias = any(op.is_product and len(op.inputs) == 3 for op in self.readers[core.x])
        gates = {}
        for letter, formula in _GATES[core.formula].items():
            formula = re.sub(r"\[(.*?)\]", r"\1" if has_bias else "", formula)
            gates[core.made[letter]] = formula.format(**self._letters())
        return gates

    def _shorten(self, op: Operation) -> None:
        """A value that is read twice, or whose formula is long, gets a letter."""
        for i in op.results:
            if i not in self.symbols and (len(self.readers[i]) > 1 or len(self.formula(i)) > LONGEST_FORMULA):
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
        ends_a_term = not after or after.startswith((")", ",", " + ", " − "))
        if ends_a_term and (not before or before.endswith(("(", ", ", " + "))):
            return text
        if ends_a_term and before.endswith(" − ") and not re.search(" [+−] ", _outside_brackets(text)):
            return text
        return _grouped(text)

    return re.sub(r"\{\{|\}\}|\{(\d+)\}", argument, template)


def _grouped(text: str) -> str:
    return f"({text})" if re.search(r"[ −^]", _outside_brackets(text)) else text


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return text
