"""The sections of one step's output: forward from the state to the loss, and back from the error to the state."""

import math
import re

import numpy as np

from ...tensors import Array
from ..scene import Box, Shape
from ..style import LOSS_LINE, tint
from ..worked.data import Readout
from .items import LINE_HEIGHT, MAX_UNITS, Drawn, Hint, Piece, Words, text_at, text_width
from .numbers import Digits
from .pieces import ADDS_UP_TO, Equation, Section, Term
from .terms import scalar, weight
from .wording import MAX_NAME, Wording, clipped

MAX_CLASSES, BAR_HEIGHT = 6, 40


class OutputLayer:
    """z is what the weights make, ŷ the prediction, p the probabilities and y the target."""

    def __init__(self, wording: Wording, name: str) -> None:
        self.wording, self.output, self.readout = wording, wording.run.outputs[name], wording.worked.readouts[name]
        self.head, self.score = self.readout.head, self.readout.score
        self.loss = "Lₜ" if wording.index and len(wording.run.outputs) > 1 else wording.loss(name)
        self.h = wording.read_by(name) or self.at("h")
        cells = [stop.opened for stop in wording.worked.stops.values() if stop.opened]
        has_a_z = any(re.search(r"\bz$", one.name or "") for cell in cells for one in cell.quantities)
        self.z = self.at("s" if has_a_z else "z")
        is_activated = bool(self.head and self.head.activation)
        letter = "y" if self.output.loss is None else "ŷ"
        self.made = self.z if self.readout.probabilities and not is_activated else self.at(letter)
        if self.readout.name:
            self.made = self.at(clipped(self.readout.name, MAX_NAME))
        self.z = self.z if is_activated else self.made
        self.p, self.y = self.at("p"), self.at("y" if self.made != self.at("y") else "target")

    def at(self, letter: str) -> str:
        return self.wording.at(letter, self.output.column)

    def equations(self) -> list[str]:
        equations = []
        if head := self.head:
            bias = "" if head.bias is None else f" + {self.wording.weights[head.bias]}"
            equations.append(f"{self.z} = {self._product()}{bias}")
            equations += [f"{self.made} = {head.activation[0]}({self.z})"] if head.activation else []
        if self.readout.probabilities:
            equations.append(f"{self.p} = softmax({self.made})")
        if self.score:
            term = f"−log {self.p}[target]" if self.readout.probabilities else f"Σ ({self.made} − {self.y})²"
            rows = "Σ over rows of " if self.wording.worked.batch > 1 else ""
            equations.append(" ".join([f"{self.loss} = {rows}{term}", *self._factor()]))
        return equations

    def forward(self, digits: Digits) -> Section:
        head, output = self.head, self._output()
        lines: list[Words | Equation] = [[output]]
        given = [Term(self.h, head.h, "What the output layer reads")] if head else []
        if head:
            z, product = Term(self.z, head.z, "What the weights make"), self._product()
            lines = [[z._replace(label=f"{self.z} = {product}")]]
            if head.bias is not None and weight(self.wording, head.bias).numbers.shape == head.z.shape:
                lines = [[Term(product, head.product, product), "+", weight(self.wording, head.bias), "=", z]]
            elif head.bias is not None:
                lines = [[z._replace(label=self.equations()[0])]]
            lines += [[output._replace(label=self.equations()[1])]] if head.activation else []
        if self.readout.probabilities:
            lines += self._softmax(digits)
        if self.output.loss is not None:
            lines += self._scored(self.output.loss)
        return Section(f"From the state to {self.made if self.output.loss is None else self.loss}", lines, given)

    def backward(self) -> Section:
        head, grad, lines = self.head, self._gradient(), list[Words | Equation]()
        if self.score:
            difference, error = self._error()
            signs = [*([] if self.readout.probabilities else ["× 2"]), *self._factor()]
            lines += [[*difference, error], [error, *signs, "=", grad]] if signs else [[*difference, grad]]
        else:
            lines.append([grad])
        if head is None:
            return Section(f"From {self.loss} back to the output", lines)
        if head.activation:
            slope = Term(head.activation[1].format(y=self.made), head.slope, "The activation’s slope")
            lines.append([grad, "⊙", slope, "=", self._dz()])
        W = self.wording.weights[head.weight]
        formula = f"{W}ᵀ d{self.z}" if head.is_weight_first else f"d{self.z} {W}ᵀ"
        lines += [[weight(self.wording, head.weight)]] if max(head.h.size, head.z.size) <= MAX_UNITS else []
        lines.append([Term(f"to {self.h}: {formula}", head.sent, "What goes down to the state", True)])
        return Section(f"From {self.loss} back through {W}", lines, [self._output()] if head.activation else [])

    def share(self, number: int) -> tuple[str, list[Term], Array]:
        """What this step adds to the gradient of that weight: the formula, the terms in it, and its value."""
        head, dz = self.head, self._dz()
        if head is None or number != head.weight:
            return dz.label if head and number == head.bias else "", [dz], dz.numbers
        h = Term(self.h, head.h, "What the output layer reads")
        if head.is_weight_first:
            return f"{dz.label} {h.label}ᵀ", [dz, h], dz.numbers.T @ h.numbers
        return f"{h.label}ᵀ {dz.label}", [dz, h], h.numbers.T @ dz.numbers

    def _output(self) -> Term:
        return Term(self.made, self.readout.output, "The output")

    def _dz(self) -> Term:
        grad = self.readout.grad * (self.head.slope if self.head else 1)
        return Term(f"d{self.z}", grad, f"How {self.loss} changes with {self.z}", True)

    def _gradient(self) -> Term:
        return Term(f"d{self.made}", self.readout.grad, f"How {self.loss} changes with {self.made}", True)

    def _product(self) -> str:
        assert self.head
        W = self.wording.weights[self.head.weight]
        return f"{W} {self.h}" if self.head.is_weight_first else f"{self.h} {W}"

    def _factor(self) -> list[str]:
        factor = self.score.factor if self.score else 1
        if factor == 1:
            return []
        return [f"÷ {1 / factor:.0f}" if math.isclose(1 / factor, round(1 / factor)) else f"× {factor:.4g}"]

    def _probabilities(self) -> Term:
        p = np.array([self.readout.probabilities[: self.readout.output.size]])
        return Term(self.p, p, "The probabilities")._replace(is_gate=True)

    def _error(self) -> tuple[Equation, Term]:
        """The left side of its equation, and the right."""
        assert self.score
        made, target = self._output(), self.y
        if self.readout.probabilities:
            made = self._probabilities()
            target += "" if self.readout.target is None else f": ‘{self.wording.class_name(self.readout.target)}’"
        error = Term(f"{made.label} − {self.y}", made.numbers - self.score.target, "The error")
        return [made, "−", Term(target, self.score.target, "The target"), "="], error

    def _softmax(self, digits: Digits) -> list[Words | Equation]:
        classes = len(self.readout.probabilities)
        if classes > (2 * MAX_UNITS if self.wording.units <= MAX_UNITS else MAX_UNITS):
            bars = [self._bar(k, digits) for k in likeliest(self.readout)]
            others = f" Not shown: {classes - MAX_CLASSES:,} more, less likely." if classes > MAX_CLASSES else ""
            return [Words(f"The probabilities {self.p} = softmax({self.made}).{others}"), bars]
        powers = Term(f"exp({self.made})", np.exp(self.readout.output), "The softmax’s numerators")
        total = scalar("Σ", powers.numbers.sum(), "The softmax’s denominator")
        return [[powers, ADDS_UP_TO, total], [self._probabilities()._replace(label=f"{self.p} = {powers.label} / Σ")]]

    def _scored(self, value: float) -> list[Words | Equation]:
        loss = scalar(self.loss, value, "This step’s part of the loss")
        if self.score is None:
            return [[loss]]
        lines: list[Words | Equation] = []
        if (target := self.readout.target) is not None:
            label, p = f"−log {self.p}[‘{self.wording.class_name(target)}’]", self.readout.probabilities[target]
            own = scalar(label, -np.log(p), "The cross-entropy of the target")
        else:
            difference, error = self._error()
            squares = Term(f"({error.label})²", error.numbers**2, "The squared errors")
            own = scalar("Σ", squares.numbers.sum(), "The squared error")
            lines = [[*difference, error], [squares, ADDS_UP_TO, own]]
        if not math.isclose(own.numbers.item() * self.score.factor, value, rel_tol=1e-3, abs_tol=1e-6):
            return [*lines, [own], [loss], Words(" ".join([f"{self.loss} is the sum over all rows", *self._factor()]))]
        return [*lines, [own, *self._factor(), "=", loss]]

    def _bar(self, k: int, digits: Digits) -> Piece:
        width, p = max(70, text_width(self.wording.class_name(k)) + 22), self.readout.probabilities
        room = Box("", width / 2, -LINE_HEIGHT - BAR_HEIGHT / 2, 44, BAR_HEIGHT)
        top = room.bottom + (BAR_HEIGHT * p[k] / max(p) if math.isfinite(p[k]) else 0)
        above = text_at((room.x, top + LINE_HEIGHT / 2), digits.text(p[k]))
        bar = probability_bar(self.wording, self.readout, k, room, max(p))
        return Piece(width, BAR_HEIGHT + 2 * LINE_HEIGHT, (above, *bar))


def likeliest(readout: Readout, count: int = MAX_CLASSES) -> list[int]:
    """The target and the likeliest other classes, in their own order."""
    ranked = sorted(range(len(readout.probabilities)), key=lambda k: (k != readout.target, -readout.probabilities[k]))
    return sorted(ranked[: min(count, MAX_CLASSES)])


def probability_bar(wording: Wording, readout: Readout, k: int, room: Box, full: float = 1) -> list[Drawn]:
    """A bar that fills `room` at the probability `full`, with its class written beneath."""
    is_target, probability = k == readout.target, readout.probabilities[k]
    height = max(room.height * probability / full, 1) if math.isfinite(probability) else 1
    bar = Box("", room.x, room.bottom + height / 2, room.width, height)
    name = wording.class_name(k)
    meaning = f"The probability of {name}{', the target' if is_target else ''}: {probability:.4g}"
    return [
        Shape(bar, "probability", fill=LOSS_LINE if is_target else tint(LOSS_LINE, 0.45), form="square"),
        text_at((room.x, room.bottom - LINE_HEIGHT / 2), name + "✓" * is_target, bold=is_target),
        Hint(Box("", room.x, room.y - LINE_HEIGHT / 2, room.width, room.height + LINE_HEIGHT), meaning),
    ]
