"""What `grade` returns: feedback for the student, and data for the marker."""

import math
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .trials import Status

if TYPE_CHECKING:
    from ..viz import Plot

_MARKS = {"right": "✓", "wrong": "✗", "undecided": "?", "not given": "–"}
_PANELS_PER_ROW = 4


@dataclass
class Verdict:
    """On one gradient. `status` is "right", "wrong", "undecided" or "not given", and `facts` say where it is wrong.

    `got` is the student's gradient and `expected` the right one. Either is None if there is none to show.
    `time_axis` is their axis of steps, if the input is the sequence.
    """

    status: Status
    facts: list[str] = field(default_factory=list)
    got: Array | None = field(default=None, repr=False)
    expected: Array | None = field(default=None, repr=False)
    time_axis: int | None = field(default=None, repr=False)

    @property
    def error(self) -> float | None:
        """‖got − expected‖ / ‖expected‖, or None if they cannot be compared."""
        if self.got is None or self.expected is None or self.got.shape != self.expected.shape:
            return None
        with np.errstate(all="ignore"):
            error = np.linalg.norm(self.got - self.expected) / np.linalg.norm(self.expected)
        return float(error) if np.isfinite(error) else None


@dataclass(repr=False)
class Report:
    """Print it for the feedback. It is true if it `passed`.

    `verdicts` has one entry per floating input, by its name. `mistake` says which known mistake reproduces the
    student's numbers, if one does. `model` is what the forward pass was recognised as, and `problem` is why there
    were no gradients to grade, such as an exception. Each of those three is a string or None.
    """

    verdicts: dict[str, Verdict]
    mistake: str | None = None
    model: str | None = None
    problem: str | None = None
    note: str | None = None  # on how an assignment's part was run

    @property
    def points(self) -> int:
        """The number of right gradients."""
        return sum(verdict.status == "right" for verdict in self.verdicts.values())

    @property
    def passed(self) -> bool:
        """Whether every gradient that backward gave is right."""
        return 0 < self.points == self._given

    @property
    def _given(self) -> int:
        return sum(verdict.status != "not given" for verdict in self.verdicts.values())

    @property
    def wrong(self) -> list[str]:
        """The names of the inputs whose gradients are wrong, in order."""
        return [name for name, verdict in self.verdicts.items() if verdict.status == "wrong"]

    def plot(self) -> "Plot":
        """The student's gradients beside the right ones: the sequence's by step, the others by element.

        Returns a `viz.Plot`, and needs matplotlib.
        """
        from ..viz import Plot  # here, so that grading needs neither matplotlib nor Graphviz

        rows = math.ceil(len(self.verdicts) / _PANELS_PER_ROW)
        columns = math.ceil(len(self.verdicts) / rows)
        plot = Plot(rows, columns, size=(3.2 * columns, 2.8 * rows))
        panels = plot.figure.axes
        for axes, (name, verdict) in zip(panels, self.verdicts.items()):
            axes.set_title(f"d{name}: {verdict.status}", parse_math=False)
            _draw(axes, verdict)
        for axes in panels[len(self.verdicts) :]:
            axes.set_axis_off()
        return plot

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = self._summary()
        if not self.problem:
            for name, verdict in self.verdicts.items():
                lines.append(f"  d{name}: {verdict.status}")
                lines += [f"      {fact}" for fact in verdict.facts]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        html = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in self._summary())
        if self.problem:
            return html
        rows = []
        for name, verdict in self.verdicts.items():
            status = f"{_MARKS[verdict.status]}&nbsp;{verdict.status}"
            cells = f"<code>d{escape(name)}</code>", status, "<br>".join(map(escape, verdict.facts))
            rows.append("".join(f'<td style="text-align: left; vertical-align: top">{cell}</td>' for cell in cells))
        return f"{html}<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    def _summary(self) -> list[str]:
        notes = [self.note] if self.note else []
        if self.problem:
            return ["No gradient could be checked.", self.problem, *notes]
        paragraphs = [f"Right: {self.points} of {self._given} gradients.", *notes]
        if self.model:
            paragraphs[0] += f" The forward pass is {self.model}."
        if self.mistake:
            paragraphs.append(f"Mistake: {self.mistake}")
        elif self.wrong and self.model:
            paragraphs.append("No known mistake gives exactly these numbers. Start from the facts below.")
        elif self.wrong:
            paragraphs.append("Mistakes are named only for the textbook models. Start from the facts below.")
        return paragraphs


def _draw(axes: Any, verdict: Verdict) -> None:
    got, expected, time_axis = verdict.got, verdict.expected, verdict.time_axis
    if got is None or expected is None or got.shape != expected.shape:
        why = "nothing to compare" if got is None or expected is None else f"shape {got.shape},\nnot {expected.shape}"
        axes.text(0.5, 0.5, why, ha="center", transform=axes.transAxes)
        axes.set_axis_off()
    elif time_axis is None:
        axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
        axes.plot(expected.ravel(), got.ravel(), "o", markersize=3, color="C1")
        axes.set(xlabel="right value", ylabel="your value")
    else:
        # Equal norms can hide unequal gradients, so their difference is drawn too.
        curves = [("right", expected, "o"), ("yours", got, "x"), ("difference", got - expected, "")]
        for label, gradient, marker in curves:
            by_step = np.moveaxis(gradient, time_axis, 0).reshape(gradient.shape[time_axis], -1)
            axes.plot(np.linalg.norm(by_step, axis=1), marker=marker, label=label)
        axes.set(xlabel="step", ylabel="norm of the gradient")
        axes.locator_params(axis="x", integer=True)
        axes.set_ylim(top=1.4 * axes.get_ylim()[1])  # room for the legend
        axes.legend(frameon=False, fontsize="small", loc="upper right")
