"""What the frames call things."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from functools import lru_cache

import numpy as np

from ...tensors import Array
from ..text import LOWER, RAISE, subscript, superscript, visible
from ..worked.data import Stop, Worked, is_close

MAX_NAME = 16
_BUILT_IN_WEIGHT = re.compile(r"(?:.*?(\w*)\.)?(weight|bias)(?:_(ih|hh)(?:_l\d+)?(?:_reverse)?)?")


class Wording:
    def __init__(
        self, worked: Worked, inputs: dict[int, str], targets: dict[int, str], classes: Sequence[str], count_from: int
    ) -> None:
        self.worked, self.run = worked, worked.run
        self.inputs, self.targets, self.classes, self.count_from = inputs, targets, classes, count_from
        self.has_layers = len({layer.depth for layer in self.run.layers}) > 1
        self.units = max(table.shape[1] for stop in worked.stops.values() for table in stop.states.values())
        self.index, self.now = "", 0
        symbols = [weight_symbol(weight.name) for weight in worked.weights]
        marks = ["" if weight.layer is None else self.mark(weight.layer) for weight in worked.weights]
        self.weights = told_apart({i: name + marks[i] * (symbols.count(name) > 1) for i, name in enumerate(symbols)})

    def in_general(self, now: int, index: str = "t") -> "Wording":
        """The same, but that step is written as the index, and the others by their distance from it."""
        general = copy(self)
        general.index, general.now = index, now
        return general

    def at(self, letter: str, column: int) -> str:
        """h₃, L₃, or hₜ₋₁. A letter that has a subscript gets the step after a comma."""
        step = f"{self.index}{column - self.now:+}".removesuffix("+0") if self.index else column + self.count_from
        return letter.replace(RAISE, f",{step}{RAISE}", 1) if RAISE in letter else letter + subscript(step)

    def mark(self, number: int) -> str:
        """What tells this layer's symbols from another's: ⁽²⁾, and ← for a reverse direction."""
        layer = self.run.layers[number]
        return superscript(f"({layer.depth + self.count_from})") * self.has_layers + "←" * layer.reverse

    def read_by(self, target: str, table: Array) -> str | None:
        """The one or two states that a cell or an output reads from below, unless they were changed on their way."""
        links = [link for link in self.run.links if link.target == target and link.kind in ("input", "output")]
        read = [(self.worked.stop_of[link.source], link.state_name) for link in links]
        read.sort(key=lambda pair: pair[0].layer)
        if len(read) not in (1, 2) or not all(part in stop.states for stop, part in read):
            return None
        names = "; ".join(self.state(stop, part) for stop, part in read)
        is_same = is_close(np.hstack([stop.states[part] for stop, part in read]), table, equal_nan=True)
        return None if not is_same else names if len(read) == 1 else f"[{names}]"

    def over(self, letter: str, columns: range) -> str:
        """dW₃, or Σ dW, steps 3–9."""
        if len(columns) == 1:
            return self.at(letter, columns.start)
        return f"Σ {letter}, {self.steps(columns)}"

    def span(self, columns: Iterable[int]) -> str:
        numbers = sorted({column + self.count_from for column in columns})
        return str(numbers[0]) if len(numbers) == 1 else f"{numbers[0]}–{numbers[-1]}"

    def steps(self, columns: Iterable[int]) -> str:
        span = self.span(columns)
        return f"steps {span}" if "–" in span else f"step {span}"

    def place(self, stop: Stop) -> str:
        """ "step 3 of 4", with the layer and the direction if there are several."""
        layer, words = self.run.layers[stop.layer], [self.steps(stop.columns)]
        if self.count_from == 1 and not stop.is_folded:
            words[0] += f" of {self.run.steps}"
        if self.has_layers:
            words.append(f"layer {layer.depth + self.count_from}")
        if layer.reverse:
            words.append("reverse")
        return ", ".join(words)

    def state(self, stop: Stop, part: str | None = None) -> str:
        """h₃⁽²⁾. By default, the first part."""
        return self.at(named(part or next(iter(stop.states))), stop.columns.start) + self.mark(stop.layer)

    def start(self, part: str, stop: Stop) -> str:
        is_first = stop.columns.start == 0 and not self.run.layers[stop.layer].reverse
        return self.at(named(part), -1) if is_first and self.count_from else named(f"{part[:8]}_init")

    def loss(self, output: str) -> str:
        return self.at("L", self.run.outputs[output].column) if len(self.run.outputs) > 1 else "L"

    def class_name(self, number: int) -> str:
        return clipped(self.classes[number], 12) if self.classes else str(number)


@lru_cache(256)
def named(name: str) -> str:
    """A user's name, with what follows its first underscore as a subscript."""
    return re.sub(r"(?<=[^\W_])_(\w+)", rf"{LOWER}\1{RAISE}", clipped(name, MAX_NAME))


def weight_symbol(name: str | None) -> str:
    """W_hh for rnn.weight_hh_l0, and b_head for head.bias."""
    if match := _BUILT_IN_WEIGHT.fullmatch(name or ""):
        owner, kind, part = match.groups()
        return named(f"{'W' if kind == 'weight' else 'b'}_{part or owner or ''}".rstrip("_"))
    return named((name or "W").split(".")[-1])


def clipped(text: str, length: int) -> str:
    text = visible(text, keep_spaces=True)
    return text if len(text) <= length else text[: length - 1] + "…"


def told_apart(symbols: dict[int, str]) -> dict[int, str]:
    """The second x is x′, and the third x′′."""
    seen: Counter[str] = Counter()
    distinct = {}
    for key, symbol in symbols.items():
        distinct[key] = symbol + ("′" * seen[symbol] if seen[symbol] < 3 else f"({seen[symbol] + 1})")
        seen[symbol] += 1
    return distinct
