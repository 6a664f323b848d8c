"""The panels of the forward pass and of the loss."""

import math

from ...diagnosis.report import counted
from ...tracing.run import Output
from ..scene import Box, Line, Shape, Text
from ..style import FORWARD, INK, LOSS_LINE, tint
from ..text import number
from ..worked.data import Key, Readout, Stop
from .formulas import Formulas
from .items import FONT_SIZE, Drawn, Hint, Piece, Words
from .pieces import LINE_HEIGHT, Content, Equation, Term, lone_number, text_width
from .terms import joined, quantity, source_line, state
from .wording import Wording

MOST_CLASSES = 6
BAR_HEIGHT = 56


def cell_forward(wording: Wording, stop: Stop, formulas: Formulas | None) -> Content:
    if stop.is_folded:
        note = f"The same cell runs {counted(len(stop.cells), 'more time')}. Choose steps= to see any of them."
        return [Words("Folded steps", "heading"), Words(note)]
    if formulas is None:
        states = [state(wording, stop, part) for part in wording.run.cells[stop.id].states]
        return [
            Words("The new state", "heading"),
            Equation(joined(states)),
            Words("This cell has too many ops to open."),
        ]

    opened = formulas.opened
    read = [quantity(formulas, i) for i in [*opened.inputs, *opened.before.values()]]
    lines: list[Words | Equation] = [Words("What the cell reads, and what it makes", "heading")]
    if read:
        lines.append(Equation(joined(read)))
    singles: list[Term] = []
    for i in formulas.steps():
        summands, made = [quantity(formulas, j) for j in formulas.summands(i)], quantity(formulas, i)
        if 1 < len(summands) <= 4 and all(term.shape == made.shape for term in summands):
            lines += _one_to_a_line(singles)
            lines.append(Equation([*joined(summands, "+"), "=", made], is_sum=True))
            singles = []
        else:
            singles.append(made._replace(label=f"{made.label} = {formulas.formula(i)}"))
    lines += _one_to_a_line(singles)
    if opened.is_held:
        lines.append(Words("This row has ended, so its old state is carried on in place of the new one."))
    return [*lines, *source_line(formulas)]


def _one_to_a_line(terms: list[Term]) -> list[Equation]:
    indent = max((text_width(term.label) for term in terms), default=0) + 14
    return [Equation([term._replace(indent=indent)]) for term in terms]


def output_forward(wording: Wording, output: Output) -> Content:
    readout, name = wording.worked.readouts.get(output.id), wording.at("y", output.column)
    lines: list[Words | Equation] = []
    if readout and readout.probabilities:
        lines += [Words(f"The probabilities {wording.at('p', output.column)}", "heading")]
        lines += [Equation([_class_bar(wording, readout, k) for k in likeliest(readout, MOST_CLASSES)])]
        if (others := len(readout.probabilities) - MOST_CLASSES) > 0:
            lines.append(Words(f"Not shown: {others:,} more, less likely."))
    elif readout:
        key, meaning = Key("output", output.id), f"The output at {wording.steps([output.column])}, {wording.row()}"
        term = Term(readout.name or name, (key,), wording.worked.values[key].shape, meaning)
        lines += [Words("The output", "heading"), Equation([term])]
    if output.loss is None:
        return lines
    label = wording.loss(output.id)
    lines.append(Words("This step’s part of the loss" if len(wording.run.outputs) > 1 else "The loss", "heading"))
    if readout is None or readout.target is None:
        return [*lines, Equation([loss_number(wording, [output])])]
    probability = readout.probabilities[readout.target]
    own = -math.log(probability) if probability else math.inf
    formula = f"−log p({wording.class_name(readout.target)})"
    surprise = lone_number(formula, number(own), f"{formula} = {own:.4g}, for {wording.row()}")
    if math.isclose(own, output.loss, rel_tol=1e-4, abs_tol=1e-6):
        return [*lines, Equation([surprise, "=", loss_number(wording, [output])])]
    note = Words(f"{label} is over all rows, and after any averaging.")
    return [*lines, Equation([surprise, " ", " ", loss_number(wording, [output])]), note]


def weight_forward(wording: Wording, stop: Stop) -> Content:
    if stop.weight is None:
        return []
    key, symbol = Key("weight", stop.weight), wording.weight(stop.weight)
    name = wording.worked.weights[stop.weight].name or "The weight"
    term = Term(symbol, (key,), wording.worked.values[key].shape, f"{name}, as the run began")
    is_shared = wording.run.layers[stop.band].shared
    return [Words(f"Every step uses the one {symbol}" if is_shared else "The weight", "heading"), Equation([term])]


def loss_panel(wording: Wording, chunk: range, slots: list[range]) -> Content:
    run = wording.run
    groups = [
        [output for output in run.outputs.values() if output.column in slot] for slot in slots if slot[0] in chunk
    ]
    parts = [loss_number(wording, group) for group in groups if group]
    total = sum(output.loss or 0 for group in groups for output in group)
    is_whole = len(chunk) == run.steps
    if is_whole and run.rest:
        meaning = f"The part of the loss that belongs to no step, such as weight decay: {run.rest:.4g}"
        parts.append(lone_number("from no step", number(run.rest), meaning))
        total += run.rest
    whole = lone_number("L" if is_whole else "this chunk’s L", number(total), f"The loss: {total:.4g}")
    heading = "The steps’ losses add up" if len(parts) > 1 else "The loss"
    lines: list[Words | Equation] = [Words(heading, "heading")]
    lines.append(Equation([*joined(parts, "+"), "=", whole] if len(parts) > 1 else [whole]))
    if not run.gradients:
        return [*lines, Words("backward() has not run, so there are no gradients to follow.")]
    return [*lines, Words("backward() starts here, and visits the cells from the last one to the first.")]


def loss_number(wording: Wording, outputs: list[Output]) -> Piece:
    loss, columns = sum(output.loss or 0 for output in outputs), range(outputs[0].column, outputs[-1].column + 1)
    label = wording.loss(outputs[0].id) if len(outputs) == 1 else wording.over("L", columns)
    return lone_number(label, number(loss), f"The part of the loss from {wording.steps(columns)}: {loss:.4g}")


def likeliest(readout: Readout, most: int) -> list[int]:
    """The target and the likeliest other classes, in their own order."""
    ranked = sorted(range(len(readout.probabilities)), key=lambda k: (k != readout.target, -readout.probabilities[k]))
    return sorted(ranked[:most])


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


def _class_bar(wording: Wording, readout: Readout, k: int) -> Piece:
    width, probability = max(62, text_width(wording.class_name(k)) + 22), readout.probabilities[k]
    room = Box("room", width / 2, -LINE_HEIGHT - BAR_HEIGHT / 2, 44, BAR_HEIGHT)
    full = max(readout.probabilities)
    top = room.bottom + (BAR_HEIGHT * probability / full if math.isfinite(probability) else 0)
    above = Text((room.x, top + LINE_HEIGHT / 2), (Line(f"{probability:.2f}", FONT_SIZE),))
    return Piece(width, BAR_HEIGHT + 2 * LINE_HEIGHT, (above, *probability_bar(wording, readout, k, room, full)))
