"""The terms that several frames use, and an opened cell op by op."""

from collections.abc import Sequence

import numpy as np

from ...tensors import Array
from ..worked.data import Gradients, Key, Stop
from .formulas import Formulas
from .items import Words
from .pieces import Equation, Section, Term
from .wording import Wording, clipped

MAX_SOURCE_LINE = 180


def added(terms: Sequence[Term], total: Term) -> Equation:
    """The sum written out; with no terms, the total alone."""
    written: list[Term | str] = [part for term in terms for part in ("+", term)]
    return [*written[1:], "=", total] if terms else [total]


def scalar(label: str, x: float, meaning: str) -> Term:
    return Term(label, np.array([[x]], float), meaning)


def gradient(like: Array, gradients: Gradients, keys: Sequence[Key], label: str, meaning: str) -> Term:
    """The sum of these gradients. One that is not there is 0."""
    total = sum((gradients.tables[key] for key in keys if key in gradients.tables), np.zeros(like.shape))
    return Term(label, total, meaning, is_gradient=True)


def weight(wording: Wording, number: int) -> Term:
    name, table, *_ = wording.worked.weights[number]
    return Term(wording.weights[number], table, f"{clipped(name or 'A weight', 40)}, as the run began")


def state(wording: Wording, stop: Stop, part: str, gradients: Gradients | None = None) -> Term:
    """Given the gradients, the state's gradient."""
    symbol, table = wording.state(stop, part), stop.states[part]
    if gradients:
        return gradient(table, gradients, [("state", stop.id, part)], f"d{symbol}", f"The gradient at {symbol}")
    return Term(symbol, table, f"{symbol}, the state after {wording.place(stop)}")


def quantity_gradient(cell: Formulas, gradients: Gradients, i: int) -> Term:
    """Of something that the cell read, it is only what this cell sends back."""
    symbol = cell.terms[i].label
    label, meaning = f"to {symbol}", f"What this step sends back to {symbol}"
    if i in cell.maker:
        label, meaning = f"d{symbol}" if i in cell.symbols else "its gradient", f"The gradient at {symbol}"
    return gradient(cell.terms[i].numbers, gradients, [("quantity", cell.stop.id, i)], label, meaning)


def op_by_op(cell: Formulas, gradients: Gradients | None) -> list[Section]:
    """With the gradients, if they are known yet."""

    def line(i: int, label: str) -> Equation:
        value = cell.terms[i]._replace(label=label)
        return [value, " ", quantity_gradient(cell, gradients, i)] if gradients and i in cell.opened.by_row else [value]

    lines: list[Words | Equation] = []
    source = None
    for op in cell.opened.operations:
        if op.line and op.line != source:
            lines.append(Words(clipped(source := op.line, MAX_SOURCE_LINE)))
        lines += [line(i, cell.terms[i].meaning) for i in op.results if i not in cell.gates]
    gates = [line(i, name) for i, name in cell.gates.items()]
    read = [line(i, cell.symbols[i]) for i in [*cell.opened.inputs, *cell.opened.before.values()]]
    sections = [Section("Its gates", gates), Section("What it reads", read), Section("Op by op", lines)]
    return [section for section in sections if section.lines]
