"""The terms that several frames use, and an opened cell op by op."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ..worked.data import Key, Stop, Tables
from .formulas import Formulas
from .items import Words
from .pieces import Equation, Section, Term
from .wording import Wording, clipped

MAX_SOURCE_LINE = 90
T = TypeVar("T")


def joined(parts: Sequence[T], sign: str) -> list[T | str]:
    return [item for part in parts for item in (sign, part)][1:]


def scalar(label: str, x: float, meaning: str) -> Term:
    return Term(label, np.array([[x]], float), meaning)


def gradient(like: Term, grads: Tables, keys: Sequence[Key], label: str, meaning: str) -> Term:
    """The sum of these gradients. One that is not there is 0."""
    total = sum((grads[key] for key in keys if key in grads), np.zeros(like.numbers.shape))
    return Term(label, total, meaning, is_gradient=True)


def weight(wording: Wording, number: int) -> Term:
    name = clipped(wording.worked.weights[number].name or "A weight", 40)
    return Term(wording.weights[number], wording.worked.values[Key("weight", number)], f"{name}, as the run began")


def state(wording: Wording, stop: Stop, part: str) -> Term:
    symbol = wording.state(stop, part)
    meaning = f"{symbol}, the state after {wording.place(stop)}; {wording.row()}"
    return Term(symbol, wording.worked.values[Key("state", stop.id, part)], meaning)


def state_gradient(wording: Wording, grads: Tables, stop: Stop, part: str) -> Term:
    value = state(wording, stop, part)
    meaning = f"How the loss changes with {value.label}; {wording.row()}"
    return gradient(value, grads, [Key("state", stop.id, part)], f"d{value.label}", meaning)


def quantity(formulas: Formulas, i: int) -> Term:
    if i not in formulas.terms:
        what = formulas.written(i)
        if i in formulas.maker and i in formulas.symbols:
            what += f" = {formulas.formula(i)}"
        if i in formulas.gates:
            what = f"The {formulas.quantities[i].name}: {what}"
        elif i in formulas.opened.inputs:
            what += ", this step’s input"
        elif i in formulas.opened.before.values():
            what += ", the state that this step starts from"
        meaning = f"{what}; {formulas.wording.row() if i in formulas.opened.by_row else 'all of it'}"
        is_gate = i in formulas.maker and formulas.maker[i].symbol == "σ"
        formulas.terms[i] = Term(formulas.written(i), formulas.value(i), meaning, is_gate=is_gate)
    return formulas.terms[i]


def quantity_gradient(formulas: Formulas, grads: Tables, i: int) -> Term:
    """Of something that the cell read, it is only what this cell sends back."""
    value, row = quantity(formulas, i), formulas.wording.row()
    if i in formulas.maker:
        label, meaning = f"d{value.label}", f"How the loss changes with {value.label}; {row}"
        label = label if i in formulas.symbols else "its gradient"
    else:
        label, meaning = f"to {value.label}", f"What this step sends back to {value.label}; {row}"
    return gradient(value, grads, [Key("quantity", formulas.stop.id, i)], label, meaning)


def kept_for_backward(formulas: Formulas) -> list[Term]:
    """The values that the cell's slopes are made of."""
    needed = {*formulas.steps(), *formulas.opened.before.values()}
    if (activation := formulas.activation()) and formulas.steps() == [activation[0], formulas.output]:
        needed = {formulas.output}
    return [quantity(formulas, i) for i in sorted(needed)]


def source_line(formulas: Formulas) -> list[Words]:
    """Where the user wrote the op that makes the state."""
    operations = formulas.opened.ops.operations
    line = operations[-1].line if operations and not formulas.opened.core else None
    return [Words(clipped(line, MAX_SOURCE_LINE))] if line else []


def op_by_op(formulas: Formulas, grads: Tables | None) -> list[Section]:
    opened = formulas.opened

    def with_gradient(i: int, label: str) -> Equation:
        value = quantity(formulas, i)._replace(label=label)
        has_gradient = grads is not None and i in opened.by_row
        return [value, " ", quantity_gradient(formulas, grads or {}, i)] if has_gradient else [value]

    lines: list[Words | Equation] = []
    source = None
    for op in opened.ops.operations:
        if op.line and op.line != source:
            lines.append(Words(clipped(source := op.line, 2 * MAX_SOURCE_LINE)))
        for i in (i for i in op.results if i not in formulas.gates):
            name = formulas.symbols.get(i)
            lines.append(with_gradient(i, f"{name} = {formulas.formula(i)}" if name else formulas.formula(i)))
    gates = [with_gradient(i, str(formulas.quantities[i].name)) for i in formulas.gates]
    read = [with_gradient(i, formulas.written(i)) for i in [*opened.inputs, *opened.before.values()]]
    sections = [Section("Its gates", gates), Section("What it reads", read), Section("Op by op", lines)]
    return [section for section in sections if section.lines]
