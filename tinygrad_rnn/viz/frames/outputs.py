"""The sections of one step's output: forward from the state to the loss, and back from the error to the state."""

import math

import numpy as np

from ..scene import Box, Line, Shape, Text
from ..style import FORWARD, INK, LOSS_LINE, tint
from ..worked.data import Readout
from .items import FONT_SIZE, LINE_HEIGHT, MAX_UNITS, Drawn, Hint, Piece, Words
from .numbers import Digits
from .pieces import ADDS_UP_TO, Equation, Section, Term, text_width
from .terms import scalar, weight
from .wording import MAX_NAME, Wording, clipped

MAX_CLASSES, BAR_HEIGHT = 6, 40


class OutputLayer:
    """z is what the weights make, ŷ the prediction, p the probabilities and y the target."""

    def __init__(self, wording: Wording, name: str, is_general: bool = False) -> None:
        self.wording, self.output, self.readout = wording, wording.run.outputs[name], wording.worked.readouts[name]
        self.head, self.score = self.readout.head, self.readout.score
        self.now = self.output.column if is_general else None
        self.loss = "Lₜ" if is_general and len(wording.run.outputs) > 1 else wording.loss(name)
        self.h = wording.read_by(name, self.now) or self.at("h")
        has_a_z = any("z" in opened.core.made for opened in wording.worked.opened.values() if opened.core)
        self.z = self.at("s" if has_a_z else "z")
        is_activated = bool(self.head and self.head.activation)
        letter = "y" if self.output.loss is None else "ŷ"
        self.made = self.z if self.readout.probabilities and not is_activated else self.at(letter)
        if self.readout.name:
            self.made = self.at(clipped(self.readout.name, MAX_NAME))
        self.z = self.z if is_activated else self.made
        self.p, self.y = self.at("p"), self.at("y" if self.made != self.at("y") else "target")

    def at(self, letter: str) -> str:
        return self.wording.at(letter, self.output.column, self.now)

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
        head, output = self.head, self._term(self.made, self.readout.output, "The output")
        lines: list[Words | Equation] = [[output]]
        if head:
            z, product = self._term(self.z, head.z, "What the weights make"), self._product()
            lines = [[z._replace(label=f"{self.z} = {product}")]]
            if head.bias is not None and weight(self.wording, head.bias).numbers.shape == head.z.shape:
                lines = [[self._term(product, head.product, product), "+", weight(self.wording, head.bias), "=", z]]
            elif head.bias is not None:
                lines = [[z._replace(label=self.equations()[0])]]
            lines += [[output._replace(label=self.equations()[1])]] if head.activation else []
        if self.readout.probabilities:
            lines += self._softmax(digits)
        if self.output.loss is not None:
            lines += self._scored(self.output.loss)
        return Section(f"From the state to {self.made if self.output.loss is None else self.loss}", lines, self.read())

    def backward(self) -> Section:
        head, grad, lines = self.head, self._gradient(), list[Words | Equation]()
        if self.score:
            *_, error = difference = self._error()
            assert isinstance(error, Term)
            signs = [*([] if self.readout.probabilities else ["× 2"]), *self._factor()]
            lines += [difference, [error, *signs, "=", grad]] if signs else [[*difference[:-1], grad]]
        else:
            lines.append([grad])
        if head is None:
            return Section(f"From {self.loss} back to the output", lines)
        if head.activation:
            slope = self._term(head.activation[1].format(y=self.made), head.slope, "The activation’s slope")
            lines.append([grad, "⊙", slope, "=", self.dz()])
        W = self.wording.weights[head.weight]
        formula = f"{W}ᵀ d{self.z}" if head.is_weight_first else f"d{self.z} {W}ᵀ"
        lines += [[weight(self.wording, head.weight)]] if max(head.h.size, head.z.size) <= MAX_UNITS else []
        lines.append([self._term(f"to {self.h}: {formula}", head.sent, "What goes down to the state", True)])
        given = [self._term(self.made, self.readout.output, "The output")] if head.activation else []
        return Section(f"From {self.loss} back through {W}", lines, given)

    def read(self) -> list[Term]:
        return [self._term(self.h, self.head.h, "What the output layer reads")] if self.head else []

    def dz(self) -> Term:
        grad = self.readout.grad * (self.head.slope if self.head else 1)
        return self._term(f"d{self.z}", grad, f"How {self.loss} changes with {self.z}", True)

    def _gradient(self) -> Term:
        return self._term(f"d{self.made}", self.readout.grad, f"How {self.loss} changes with {self.made}", True)

    def _term(self, label: str, numbers: np.ndarray, meaning: str, is_gradient: bool = False) -> Term:
        return Term(label, numbers, f"{meaning}; {self.wording.row()}", is_gradient)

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
        return self._term(self.p, p, "The probabilities")._replace(is_gate=True)

    def _error(self) -> Equation:
        assert self.score
        made, target = self._term(self.made, self.readout.output, "The output"), self.y
        if self.readout.probabilities:
            made = self._probabilities()
            target += "" if self.readout.target is None else f": ‘{self.wording.class_name(self.readout.target)}’"
        error = self._term(f"{made.label} − {self.y}", made.numbers - self.score.target, "The error")
        return [made, "−", self._term(target, self.score.target, "The target"), "=", error]

    def _softmax(self, digits: Digits) -> list[Words | Equation]:
        classes = len(self.readout.probabilities)
        if classes > (2 * MAX_UNITS if self.wording.units <= MAX_UNITS else MAX_UNITS):
            bars = [self._bar(k, digits) for k in likeliest(self.readout, MAX_CLASSES)]
            others = f" Not shown: {classes - MAX_CLASSES:,} more, less likely." if classes > MAX_CLASSES else ""
            return [Words(f"The probabilities {self.p} = softmax({self.made}).{others}"), bars]
        powers = self._term(f"exp({self.made})", np.exp(self.readout.output), "The softmax’s numerators")
        total = scalar("Σ", powers.numbers.sum(), "The softmax’s denominator")
        return [[powers, ADDS_UP_TO, total], [self._probabilities()._replace(label=f"{self.p} = {powers.label} / Σ")]]

    def _scored(self, value: float) -> list[Words | Equation]:
        loss = scalar(self.loss, value, "This step’s part of the loss")
        if self.score is None:
            return [[loss]]
        lines: list[Words | Equation] = []
        if (target := self.readout.target) is not None:
            label, p = f"−log {self.p}[‘{self.wording.class_name(target)}’]", self.readout.probabilities[target]
            own = scalar(label, -np.log(p), f"The cross-entropy of the target; {self.wording.row()}")
        else:
            *_, error = difference = self._error()
            assert isinstance(error, Term)
            squares = self._term(f"({error.label})²", error.numbers**2, "The squared errors")
            own = scalar("Σ", squares.numbers.sum(), f"The squared error; {self.wording.row()}")
            lines = [difference, [squares, ADDS_UP_TO, own]] if squares.numbers.size > 1 else [difference]
            own = own if squares.numbers.size > 1 else squares
        if not math.isclose(own.numbers.item() * self.score.factor, value, rel_tol=1e-3, abs_tol=1e-6):
            return [*lines, [own], [loss], Words(" ".join([f"{self.loss} is the sum over all rows", *self._factor()]))]
        return [*lines, [own, *self._factor(), "=", loss]]

    def _bar(self, k: int, digits: Digits) -> Piece:
        width, p = max(70, text_width(self.wording.class_name(k)) + 22), self.readout.probabilities
        room = Box("room", width / 2, -LINE_HEIGHT - BAR_HEIGHT / 2, 44, BAR_HEIGHT)
        top = room.bottom + (BAR_HEIGHT * p[k] / max(p) if math.isfinite(p[k]) else 0)
        above = Text((room.x, top + LINE_HEIGHT / 2), (Line(digits.text(p[k]), FONT_SIZE),))
        bar = probability_bar(self.wording, self.readout, k, room, max(p))
        return Piece(width, BAR_HEIGHT + 2 * LINE_HEIGHT, (above, *bar))


def likeliest(readout: Readout, count: int) -> list[int]:
    """The target and the likeliest other classes, in their own order."""
    ranked = sorted(range(len(readout.probabilities)), key=lambda k: (k != readout.target, -readout.probabilities[k]))
    return sorted(ranked[:count])


def probability_bar(wording: Wording, readout: Readout, k: int, room: Box, full: float = 1) -> list[Drawn]:
    """A bar that fills `room` at the probability `full`, with its class written beneath."""
    is_target, probability = k == readout.target, readout.probabilities[k]
    height = max(room.height * probability / full, 1) if math.isfinite(probability) else 1
    bar = Box("bar", room.x, room.bottom + height / 2, room.width, height)
    name = wording.class_name(k)
    label = Line(f"{name}✓" if is_target else name, FONT_SIZE, INK if is_target else FORWARD, bold=is_target)
    meaning = f"The probability of {name}{', the target' if is_target else ''}, for {wording.row()}: {probability:.4g}"
    return [
        Shape(bar, "probability", fill=LOSS_LINE if is_target else tint(LOSS_LINE, 0.45), form="square"),
        Text((room.x, room.bottom - LINE_HEIGHT / 2), (label,)),
        Hint(Box("class", room.x, room.y - LINE_HEIGHT / 2, room.width, room.height + LINE_HEIGHT), meaning),
    ]
