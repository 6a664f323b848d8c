"""What the frames call things."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..text import subscript, superscript, visible
from ..worked.data import Stop, Worked

LONGEST_NAME = 16
_BUILT_IN_WEIGHT = re.compile(r"(?:.*\.)?(weight|bias)_(ih|hh)(?:_l\d+)?(?:_reverse)?")


class Wording:
    def __init__(
        self, worked: Worked, inputs: dict[int, str], targets: dict[int, str], classes: Sequence[str], count_from: int
    ) -> None:
        self.worked, self.run = worked, worked.run
        self.inputs, self.targets, self.classes, self.count_from = inputs, targets, classes, count_from
        self.has_layers = len({band.depth for band in self.run.layers}) > 1

    def at(self, letter: str, column: int) -> str:
        """h₃, or L₃."""
        return clipped(letter, 8) + subscript(column + self.count_from)

    def over(self, letter: str, columns: range) -> str:
        """dW₃, or Σ dW₃…₉."""
        if len(columns) == 1:
            return self.at(letter, columns.start)
        return f"Σ {self.at(letter, columns.start)}…{subscript(columns[-1] + self.count_from)}"

    def steps(self, columns: Iterable[int]) -> str:
        numbers = sorted({column + self.count_from for column in columns})
        return f"step {numbers[0]}" if len(numbers) == 1 else f"steps {numbers[0]}–{numbers[-1]}"

    def place(self, stop: Stop) -> str:
        """ "step 3 of 4", with the layer and the direction if there are several."""
        band, words = self.run.layers[stop.band], [self.steps(stop.columns)]
        if self.count_from == 1 and not stop.is_folded:
            words[0] += f" of {self.run.steps}"
        if self.has_layers:
            words.append(f"layer {band.depth + self.count_from}")
        if band.reverse:
            words.append("reverse")
        return ", ".join(words)

    def state(self, stop: Stop) -> str:
        """h₃⁽²⁾, as on the board."""
        if stop.is_folded:
            return "⋯"
        cell, band = self.run.cells[stop.id], self.run.layers[stop.band]
        layer = superscript(f"({band.depth + self.count_from})") if self.has_layers else ""
        return self.at(next(iter(cell.states)), cell.column) + layer

    def start(self, part: str, stop: Stop) -> str:
        is_first = stop.columns.start == 0 and not self.run.layers[stop.band].reverse
        return self.at(part, -1) if is_first and self.count_from else f"{clipped(part, 8)}_init"

    def loss(self, output: str) -> str:
        return self.at("L", self.run.outputs[output].column) if len(self.run.outputs) > 1 else "L"

    def weight(self, number: int) -> str:
        return weight_symbol(self.worked.weights[number].name)

    def whose(self, weight: int) -> str:
        """ "W_hh", with its layer and steps where another weight is written the same."""
        symbol = self.weight(weight)
        if sum(self.weight(other) == symbol for other in range(len(self.worked.weights))) == 1:
            return symbol
        band = next(self.run.layers[stop.band] for stop in self.worked.stops if stop.weight == weight)
        words = [f"layer {band.depth + self.count_from}"] if self.has_layers else []
        if len(band.columns) < self.run.steps:
            words.append(self.steps(band.columns))
        if band.reverse:
            words.append("reverse")
        return f"{symbol} ({', '.join(words)})" if words else symbol

    def class_name(self, number: int) -> str:
        return clipped(self.classes[number], 12) if self.classes else str(number)

    def row(self) -> str:
        return f"row {self.worked.row + self.count_from} of {self.worked.batch}"

    def footer(self) -> str:
        sentences = ["The batch has one row."]
        if self.worked.batch > 1:
            sentences = [f"Showing {self.row()} of the batch; losses and dWₜ cover all rows."]
        sentences.append("Heat maps are cropped." if self.worked.is_cropped else "Numbers are rounded.")
        return " ".join(sentences)


def weight_symbol(name: str | None) -> str:
    """W_hh for rnn.weight_hh_l0."""
    if match := _BUILT_IN_WEIGHT.fullmatch(name or ""):
        return f"{'W' if match[1] == 'weight' else 'b'}_{match[2]}"
    return clipped(".".join((name or "W").split(".")[-2:]), LONGEST_NAME)


def clipped(text: str, most: int) -> str:
    text = visible(text, keep_spaces=True)
    return text if len(text) <= most else text[: most - 1] + "…"


def told_apart(symbols: dict[int, str]) -> dict[int, str]:
    """The second x is x′, and the third x′′."""
    seen: Counter[str] = Counter()
    distinct = {}
    for key, symbol in symbols.items():
        distinct[key] = symbol + ("′" * seen[symbol] if seen[symbol] < 3 else f"({seen[symbol] + 1})")
        seen[symbol] += 1
    return distinct
