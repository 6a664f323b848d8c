"""The sections of the opening frame, of the forward pass through a cell, and of the loss."""

import numpy as np

from ...diagnosis.report import counted
from ...tracing.run import Output
from ..worked.data import Stop
from .formulas import Formulas
from .items import Words
from .outputs import OutputLayer
from .pieces import Equation, Section, Term, words
from .terms import joined, quantity, scalar, source_line, state, weight
from .wording import Wording


def given(wording: Wording, formulas: dict[str, Formulas]) -> list[Section]:
    """The model's equations, and the numbers that all others follow from."""
    worked = wording.worked
    equations: dict[str, None] = {}
    notes: dict[str, None] = {}
    constants = {term.label: term for term in (weight(wording, number) for number in range(len(worked.weights)))}
    data: list[Term] = []
    for own in formulas.values():
        general, opened = Formulas(wording, own.stop, own.opened, is_general=True), own.opened
        equations |= {f"{general.symbols[i]} = {general.formula(i)}": None for i in general.steps()}
        notes |= dict.fromkeys(general.note("weights") if own.stop.layer == 0 else [])
        for i in own.symbols.keys() - own.maker.keys() - own.constants.keys():
            term = quantity(own, i)
            if i in opened.inputs or i in opened.before.values():
                cell = worked.run.cells[own.stop.id]
                if cell.inputs if i in opened.inputs else cell.starts:
                    data.append(term)
            elif not np.array_equal(constants.setdefault(term.label, term).numbers, term.numbers, equal_nan=True):
                notes[f"{term.label} changes during the run. Below is its first value."] = None
    for name in worked.readouts:
        equations |= dict.fromkeys(OutputLayer(wording, name, is_general=True).equations())
    sections = [
        Section("The model", [*([words(text)] for text in equations), *map(Words, notes)]),
        Section("Its weights", [[term] for term in constants.values()]),
        Section("What it starts from, and its inputs", [[term] for term in sorted(data, key=lambda t: t.label[0])]),
    ]
    return [section for section in sections if section.lines]


def cell_forward(wording: Wording, stop: Stop, formulas: Formulas | None) -> Section:
    if stop.is_folded:
        note = f"The same cell runs {counted(len(stop.cells), 'more time')}. Choose steps= to see any of them."
        return Section("Folded steps", [Words(note)])
    if formulas is None:
        states = [state(wording, stop, part) for part in wording.run.cells[stop.id].states]
        return Section("The new state", [*([term] for term in states), Words("This cell has too many ops to open.")])

    opened, lines = formulas.opened, list[Words | Equation]()
    for i in formulas.steps():
        summands, made = [quantity(formulas, j) for j in formulas.summands(i)], quantity(formulas, i)
        if 1 < len(summands) <= 4 and all(term.numbers.shape == made.numbers.shape for term in summands):
            lines.append([*joined(summands, "+"), "=", made])
        else:
            lines.append([made._replace(label=f"{made.label} = {formulas.formula(i)}")])
    if opened.is_held:
        lines.append(Words("This row has ended, so its old state is carried on in place of the new one."))
    read = [[quantity(formulas, i)] for i in [*opened.inputs, *opened.before.values()]]
    return Section("What the cell reads, and what it makes", [*read, *lines, *source_line(formulas)])


def total_loss(wording: Wording, chunk: range, slots: list[range]) -> Section:
    run, is_whole = wording.run, len(chunk) == wording.run.steps
    groups = [[out for out in run.outputs.values() if out.column in slot] for slot in slots if slot[0] in chunk]
    parts = [_loss_of(wording, group) for group in groups if group]
    if is_whole and run.rest:
        parts.append(scalar("from no step", run.rest, "The part of the loss from no step, such as weight decay"))
    whole = scalar("L" if is_whole else "together", sum(part.numbers.item() for part in parts), "The loss")
    note = "backward() starts here. From now on, dv stands for the gradient with respect to v."
    if not run.gradients:
        note = "backward() has not run, so there are no gradients to follow."
    if len(parts) == 1:
        return Section("The loss", [parts, Words(note)])
    return Section("The steps’ losses add up", [[*joined(parts, "+"), "=", whole], Words(note)])


def _loss_of(wording: Wording, outputs: list[Output]) -> Term:
    columns = range(outputs[0].column, outputs[-1].column + 1)
    label = wording.loss(outputs[0].id) if len(outputs) == 1 else wording.over("L", columns)
    loss = sum(output.loss or 0 for output in outputs)
    return scalar(label, loss, f"The part of the loss from {wording.steps(columns)}")
