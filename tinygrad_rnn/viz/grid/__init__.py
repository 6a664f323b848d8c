"""The unrolled grid: one box per cell, time to the right, depth upward.

`viz.layout` places the boxes and routes the wires. `picture` and `arrows` paint them.
"""

from collections.abc import Iterable
from typing import Any

from ...tensors import Tensor
from ...tracing import Trace
from ...tracing.analysis import Loss
from ...tracing.run import Run
from ...tracing.views import as_run
from ..choices import is_dark, shown_steps, step_labels
from ..dot import PinnedDot
from ..figure import Figure
from .picture import Picture


def unrolled(
    run: Trace | Run, inputs: Iterable[Any] | None = None, *, targets: Iterable[Any] | None = None,
    steps: Iterable[int] | None = None, loss: Loss = None, weight: Tensor | None = None,
    gradients: bool = True, title: str | None = None, count_from: int = 0,
    values: bool = False, theme: str = "light", compact: bool = False,
) -> Figure:  # fmt: skip
    """Draw a traced run as its time × depth grid, with its gradients if backward() has run.

    inputs, targets   a label for each step's input and for each loss
    steps             the steps to show; the others fold into gaps. By default a long run shows its ends.
    loss              the gradient of one loss alone, as in `Trace`
    weight            the parameter whose dW_t to show. By default, all of each layer's together.
    count_from        1 numbers the labels as textbooks do. Arguments always count from 0.
    values            also write each state and its gradient as signed numbers, for the first row of the batch
    theme             "light" or "dark"
    compact           leave out the headings and the legend, so that four steps fit a column of a paper
    """
    dark, data = is_dark(theme), as_run(run, loss, weight, gradients)
    labels = step_labels(data, inputs, targets)
    picture = Picture(data, shown_steps(data, steps), *labels, count_from, values, compact)
    return PinnedDot("unrolled", picture.items(title), 2 if compact else 18, picture.least_font).figure(dark)
