"""The sections of the opening frame, of the forward pass through a cell, and of the loss."""

from collections.abc import Iterable

import numpy as np

from ...diagnosis.report import counted
from ...tracing.run import Output
from ..choices import outputs_by_slot
from ..worked.data import Stop
from .formulas import Formulas
from .items import Words
from .outputs import OutputLayer
from .pieces import Equation, Section, Term, words
from .terms import added, scalar, state, weight
from .wording import Wording


def given(wording: Wording, cells: Iterable[Formulas]) -> list[Section]:
    """The model's equations, and the numbers that all others follow from."""
    worked, equations, notes, data = wording.worked, list[str](), dict[Words, None](), list[Term]()
    constants = {term.label: term for term in (weight(wording, number) for number in range(len(worked.weights)))}
    for cell in cells:
        general, read = Formulas(wording.in_general(cell.stop.columns.start), cell.stop), worked.run.cells[cell.stop.id]
        equations += [f"{general.symbols[i]} = {general.formula(i)}" for i in general.steps]
        for i in sorted(cell.symbols.keys() - cell.maker.keys() - cell.constants.keys()):
            term = cell.terms[i]
            if i in cell.opened.inputs or i in cell.opened.before.values():
                data += [term] if (read.inputs if i in cell.opened.inputs else read.starts) else []
            elif not np.array_equal(constants.setdefault(term.label, term).numbers, term.numbers, equal_nan=True):
                notes[Words(f"{term.label} changes during the run. Below is its first value.")] = None
    for name in worked.readouts:
        equations += OutputLayer(wording.in_general(worked.run.outputs[name].column), name).equations()
    sections = [
        Section("The model", [*([words(text)] for text in dict.fromkeys(equations)), *notes]),
        Section("Its weights", [[term] for term in constants.values()]),
        Section("What it starts from, and its inputs", [[term] for term in sorted(data, key=lambda t: t.label[0])]),
    ]
    return [section for section in sections if section.lines]


def cell_forward(wording: Wording, stop: Stop, cell: Formulas | None) -> Section:
    if stop.is_folded:
        note = f"The same cell runs {counted(len(stop.cells), 'more time')}. Choose steps= to see any of them."
        return Section("Folded steps", [Words(note)])
    if cell is None:
        states = [[state(wording, stop, part)] for part in stop.states]
        return Section("The new state", [*states, Words("This cell has too many ops to open.")])

    lines: list[Words | Equation] = [[cell.terms[i]] for i in [*cell.opened.inputs, *cell.opened.before.values()]]
    for i in cell.steps:
        summands, made = [cell.terms[j] for j in cell.summands(i)], cell.terms[i]
        if 1 < len(summands) <= 4 and all(term.numbers.shape == made.numbers.shape for term in summands):
            lines.append(added(summands, made))
        else:
            lines.append([made._replace(label=f"{made.label} = {cell.formula(i)}")])
    if cell.opened.is_held:
        lines.append(Words("This row has ended, so its old state is carried on in place of the new one."))
    return Section("What the cell reads, and what it makes", lines)


def total_loss(wording: Wording, chunk: range, slots: list[range]) -> Section:
    run, is_whole = wording.run, len(chunk) == wording.run.steps
    parts = [loss_of(wording, group) for group in outputs_by_slot(run, slots) if group[0].column in chunk]
    if is_whole and run.rest:
        parts.append(scalar("from no step", run.rest, "The part of the loss from no step, such as weight decay"))
    whole = scalar("L" if is_whole else "together", sum(part.numbers.item() for part in parts), "The loss")
    note = "backward() starts here. From now on, dv stands for the gradient with respect to v."
    if not run.gradients:
        note = "backward() has not run, so there are no gradients to follow."
    if len(parts) == 1:
        return Section("The loss", [parts, Words(note)])
    return Section("The steps’ losses add up", [added(parts, whole), Words(note)])


def loss_of(wording: Wording, outputs: list[Output]) -> Term:
    columns = range(outputs[0].column, outputs[-1].column + 1)
    label = wording.loss(outputs[0].id) if len(outputs) == 1 else wording.over("L", columns)
    loss = sum(output.loss or 0 for output in outputs)
    return scalar(label, loss, f"The part of the loss from {wording.steps(columns)}")
