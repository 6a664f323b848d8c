"""The terms that several panels use, and the panel of an opened cell."""

from collections.abc import Sequence
from typing import TypeVar

from ..worked.data import Key, Stop
from .formulas import Formulas
from .items import Words
from .pieces import Content, Equation, Term
from .wording import Wording, clipped

LONGEST_SOURCE_LINE = 64
T = TypeVar("T")


def joined(parts: Sequence[T], sign: str = " ") -> list[T | str]:
    return [item for part in parts for item in (sign, part)][1:]


def state(wording: Wording, stop: Stop, part: str) -> Term:
    key, symbol = Key("state", stop.id, part), wording.at(part, stop.columns.start)
    meaning = f"{symbol}, the state after {wording.place(stop)}; {wording.row()}"
    return Term(symbol, (key,), wording.worked.values[key].shape, meaning)


def state_gradient(wording: Wording, stop: Stop, part: str) -> Term:
    value = state(wording, stop, part)
    meaning = f"∂L/∂{value.label}, how the loss changes with this state; {wording.row()}"
    return value._replace(label=f"∂L/∂{value.label}", meaning=meaning, is_gradient=True)


def quantity(formulas: Formulas, i: int) -> Term:
    wording, key = formulas.wording, Key("quantity", formulas.stop.id, i)
    what = formulas.written(i)
    if i in formulas.maker and i in formulas.symbols:
        what += f" = {formulas.formula(i)}"
    if i in formulas.gates:
        what = f"The {formulas.quantities[i].name}: {what}"
    elif i in formulas.opened.inputs:
        what += ", this step’s input"
    elif i in formulas.opened.before.values():
        what += ", the state that this step starts from"
    rows = wording.row() if i in formulas.opened.by_row else "all of it"
    return Term(formulas.written(i), (key,), wording.worked.values[key].shape, f"{what}; {rows}")


def quantity_gradient(formulas: Formulas, i: int) -> Term:
    """Of something that the cell read, it is only what this cell sends back."""
    value, row = quantity(formulas, i), formulas.wording.row()
    if i in formulas.maker:
        label, meaning = f"d{value.label}", f"The gradient of the loss with respect to {value.label}; {row}"
        label = label if i in formulas.symbols else "its gradient"
    else:
        label, meaning = f"to {value.label}", f"What this step sends back to {value.label}; {row}"
    return value._replace(label=label, meaning=meaning, is_gradient=True)


def source_line(formulas: Formulas) -> list[Words]:
    """Where the user wrote the op that makes the state."""
    operations = formulas.opened.ops.operations
    line = operations[-1].line if operations and not formulas.opened.core else None
    return [Words(clipped(line, LONGEST_SOURCE_LINE))] if line else []


def op_by_op(formulas: Formulas) -> Content:
    wording, opened = formulas.wording, formulas.opened

    def with_gradient(i: int, label: str) -> Equation:
        terms = [quantity(formulas, i)._replace(label=label)]
        if wording.run.gradients and i in opened.by_row:
            terms.append(quantity_gradient(formulas, i))
        return Equation(joined(terms))

    lines: list[Words | Equation] = [Words("What it reads", "heading")]
    lines += [with_gradient(i, formulas.written(i)) for i in [*opened.inputs, *opened.before.values()]]
    lines.append(Words("What it computes, op by op", "heading"))
    source = None
    for op in opened.ops.operations:
        if op.line and op.line != source:
            lines.append(Words(source := op.line))
        for i in op.results:
            name = formulas.quantities[i].name if i in formulas.gates else formulas.symbols.get(i)
            lines.append(with_gradient(i, f"{name} = {formulas.formula(i)}" if name else formulas.formula(i)))
    return lines
