"""The sections of one step's output: forward from the state to the loss, and back from the error to the state."""

import math
import re

import numpy as np

from ...tensors import Array
from ..worked.data import Head, Readout, Score
from .items import MAX_UNITS, Words
from .pieces import ADDS_UP_TO, Equation, Section, Term
from .terms import scalar, weight
from .wording import MAX_NAME, Wording, clipped

MAX_CLASSES = 6


class OutputLayer:
    """z is what the weights make, ŷ the prediction, p the probabilities and y the target."""

    def __init__(self, wording: Wording, name: str) -> None:
        output, readout = wording.run.outputs[name], wording.worked.readouts[name]
        self.wording, self.output, self.readout, self.head = wording, output, readout, readout.head
        self.loss = "Lₜ" if wording.index and len(wording.run.outputs) > 1 else wording.loss(name)
        cells = [stop.opened for stop in wording.worked.stops.values() if stop.opened]
        has_a_z = any(re.search(r"\bz$", one.name or "") for cell in cells for one in cell.quantities)
        z, is_activated = "s" if has_a_z else "z", bool(self.head and self.head.activation)
        made = z if readout.probabilities and not is_activated else "y" if output.loss is None else "ŷ"
        made = clipped(readout.name or made, MAX_NAME)
        letters = "u", z if is_activated else made, made, "p", "target" if made == "y" else "y"
        h, self.z, made, p, self.y = (wording.at(letter, output.column) for letter in letters)

        self.h = (self.head and wording.read_by(name, self.head.h)) or h  # u, if it is no state as it stands
        self.made = Term(made, readout.output, "The output")
        self.p = Term(p, np.array([readout.probabilities[: readout.output.size]]), "The probabilities", is_gate=True)
        self.grad = Term(f"d{made}", readout.grad, f"The gradient at {made}", True)
        slope = self.head.slope if self.head else 1
        self.dz = Term(f"d{self.z}", readout.grad * slope, f"The gradient at {self.z}", True)

    def equations(self) -> list[str]:
        equations, made, p = [], self.made.label, self.p.label
        if head := self.head:
            bias = "" if head.bias is None else f" + {self.wording.weights[head.bias]}"
            equations.append(f"{self.z} = {self._product(head)}{bias}")
            equations += [f"{made} = {head.activation[0]}({self.z})"] if head.activation else []
        elif state := self.wording.read_by(self.output.id, self.readout.output):
            equations.append(f"{made} = {state}")
        if self.readout.probabilities:
            equations.append(f"{p} = softmax({made})")
        if score := self.readout.score:
            term = f"−log {p}[target]" if self.readout.probabilities else f"Σ ({made} − {self.y})²"
            rows = "Σ over rows of " if self.wording.worked.batch > 1 else ""
            equations.append(" ".join([f"{self.loss} = {rows}{term}", *_times(score)]))
        return equations

    def forward(self) -> Section:
        lines: list[Words | Equation] = [[self.made]]
        if head := self.head:
            z, product = Term(self.z, head.z, "What the weights make"), self._product(head)
            lines = [[z._replace(label=self.equations()[0])]]
            if head.bias is not None and (bias := weight(self.wording, head.bias)).numbers.shape == head.z.shape:
                lines = [[Term(product, head.z - bias.numbers, product), "+", bias, "=", z]]
            lines += [[self.made._replace(label=self.equations()[1])]] if head.activation else []
        lines += self._softmax() if self.readout.probabilities else []
        lines += [] if self.output.loss is None else self._scored(self.output.loss)
        heading = f"From the state to {self.made.label if self.output.loss is None else self.loss}"
        return Section(heading, lines, [self._read(head)] if head else [])

    def backward(self) -> Section:
        head, grad = self.head, self.grad
        lines: list[Equation] = [[grad]]
        if score := self.readout.score:
            difference, error = self._error(score)
            signs = [*([] if self.readout.probabilities else ["× 2"]), *_times(score)]
            lines = [[*difference, error], [error, *signs, "=", grad]] if signs else [[*difference, grad]]
        if head is None:
            return Section(f"From {self.loss} back to the output", lines)
        if head.activation:
            slope = Term(head.activation[1].format(y=self.made.label), head.slope, "The activation’s slope")
            lines.append([grad, "⊙", slope, "=", self.dz])
        W = weight(self.wording, head.weight)
        formula = f"{W.label}ᵀ d{self.z}" if head.is_weight_first else f"d{self.z} {W.label}ᵀ"
        lines += [[W]] if max(W.numbers.shape) <= MAX_UNITS else []
        lines.append([Term(f"to {self.h}: {formula}", head.sent, "What goes down to the state", True)])
        return Section(f"From {self.loss} back through {W.label}", lines, [self.made] if head.activation else [])

    def share(self, number: int) -> tuple[str, list[Term], Array]:
        """What this step adds to the gradient of that weight: the formula, the terms in it, and its value."""
        head, dz = self.head, self.dz
        if head is None or number != head.weight:
            return dz.label if head and number == head.bias else "", [dz], dz.numbers
        if head.is_weight_first:
            return f"{dz.label} {self.h}ᵀ", [dz, self._read(head)], dz.numbers.T @ head.h
        return f"{self.h}ᵀ {dz.label}", [dz, self._read(head)], head.h.T @ dz.numbers

    def _read(self, head: Head) -> Term:
        return Term(self.h, head.h, "What the output layer reads")

    def _product(self, head: Head) -> str:
        W = self.wording.weights[head.weight]
        return f"{W} {self.h}" if head.is_weight_first else f"{self.h} {W}"

    def _error(self, score: Score) -> tuple[Equation, Term]:
        """The left side of its equation, and the right."""
        made, target = self.p if self.readout.probabilities else self.made, self.y
        target += "" if self.readout.target is None else f": ‘{self.wording.class_name(self.readout.target)}’"
        error = Term(f"{made.label} − {self.y}", made.numbers - score.target, "The error")
        return [made, "−", Term(target, score.target, "The target"), "="], error

    def _softmax(self) -> list[Words | Equation]:
        p, made = self.readout.probabilities, self.made.label
        if len(p) > (2 * MAX_UNITS if self.wording.units <= MAX_UNITS else MAX_UNITS):
            names = {k: self.wording.class_name(k) + "✓" * (k == self.readout.target) for k in likeliest(self.readout)}
            shown = [[Term(name, np.array([[p[k]]]), "Its probability", is_gate=True)] for k, name in names.items()]
            others = f" Not shown: {len(p) - MAX_CLASSES:,} more, less likely." if len(p) > MAX_CLASSES else ""
            return [Words(f"The probabilities {self.p.label} = softmax({made}).{others}"), *shown]
        powers = Term(f"exp({made})", np.exp(self.readout.output), "The softmax’s numerators")
        total = scalar("Σ", powers.numbers.sum(), "The softmax’s denominator")
        return [[powers, ADDS_UP_TO, total], [self.p._replace(label=f"{self.p.label} = {powers.label} / Σ")]]

    def _scored(self, value: float) -> list[Words | Equation]:
        loss, score, lines = scalar(self.loss, value, "This step’s loss"), self.readout.score, list[Equation]()
        if score is None:
            return [[loss]]
        if (target := self.readout.target) is not None:
            label = f"−log {self.p.label}[‘{self.wording.class_name(target)}’]"
            own = scalar(label, -np.log(self.readout.probabilities[target]), "The cross-entropy of the target")
        else:
            difference, error = self._error(score)
            squares = Term(f"({error.label})²", error.numbers**2, "The squared errors")
            own = scalar("Σ", squares.numbers.sum(), "The squared error")
            lines = [[*difference, error], [squares, ADDS_UP_TO, own]]
        if not math.isclose(own.numbers.item() * score.factor, value, rel_tol=1e-3, abs_tol=1e-6):
            return [*lines, [own], [loss], Words(" ".join([f"{self.loss} is the sum over all rows", *_times(score)]))]
        return [*lines, [own, *_times(score), "=", loss]]


def likeliest(readout: Readout, count: int = MAX_CLASSES) -> list[int]:
    """The target and the likeliest other classes, in their own order."""
    ranked = sorted(range(len(readout.probabilities)), key=lambda k: (k != readout.target, -readout.probabilities[k]))
    return sorted(ranked[: min(count, MAX_CLASSES)])


def _times(score: Score) -> list[str]:
    """The sign for its factor, if it has one."""
    divisor = 1 / score.factor
    sign = f"÷ {divisor:.0f}" if math.isclose(divisor, round(divisor)) else f"× {score.factor:.4g}"
    return [] if score.factor == 1 else [sign]
