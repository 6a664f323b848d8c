"""BPTT one frame at a time, with a run's own numbers.

`order` says which frames there are, `board` draws the grid at the top of each, `forward` and `backward` write the
panels beneath it, and `deck` puts them together. `slide` then makes a figure of one frame, and `player` a page of all.
"""

from collections.abc import Iterable
from typing import Any

from ...tensors import Tensor
from ...tracing import Trace
from ...tracing.run import Run
from ...tracing.trace import analysis_of
from ...tracing.views import as_run
from ..choices import is_dark, shown_steps, step_labels
from ..slots import Slots
from ..text import visible
from ..worked.data import Worked
from ..worked.example import Example
from .deck import Storyboard
from .sequence import Walkthrough
from .wording import Wording

MOST_CELLS, MOST_ROWS, MOST_SLOTS = 3000, 8, 18


def walkthrough(
    run: Trace, inputs: Iterable[Any] | None = None, *, targets: Iterable[Any] | None = None,
    classes: Iterable[Any] | None = None, steps: Iterable[int] | None = None, weight: Tensor | None = None,
    row: int = 0, count_from: int = 1, theme: str = "light",
) -> Walkthrough:  # fmt: skip
    """Step through a traced run: forward cell by cell, the loss, backward cell by cell, and the sum of the dW_t.

    `frames[i]` is a `Figure`. `frames.save(…)` writes a player (.html), slides (.pdf) or an animation (.gif), and as
    the last line of a notebook cell, the player shows itself.

    inputs, targets   a label for each step's input and for each loss
    classes           a classifier's name for each class
    steps             the steps to show; the others fold into gaps. By default a long run shows its ends.
    weight            the parameter whose gradient is added up. By default, each layer's recurrent weight.
    row               the row of the batch whose numbers are shown
    count_from        the number of the first step in the labels. Arguments always count from 0.
    theme             "light" or "dark", for figures, slides and animations. The player follows the browser.
    """
    if isinstance(run, Run):
        raise TypeError("A walkthrough opens each cell, and a snapshot has no ops. Give it the trace itself.")
    dark, data = is_dark(theme), as_run(run, gradients=False)
    slots = Slots(data, shown_steps(data, steps))
    _check_size(data, slots)
    labels = step_labels(data, inputs, targets)
    analysis = analysis_of(run).unfused()
    example = Example(analysis, analysis.snapshot(None, None), slots.slots, slots.shown, row, analysis.chosen(weight))
    wording = Wording(example.worked, *labels, _class_names(example.worked, classes), count_from)
    return Walkthrough(Storyboard(wording, slots), example.truncations, dark)


def _check_size(run: Run, slots: Slots) -> None:
    if len(run.cells) > MOST_CELLS or len(slots.rows) > MOST_ROWS:
        raise ValueError(
            f"This run has {len(run.cells):,} cells in {len(slots.rows)} row(s), and a walkthrough takes up to "
            f"{MOST_CELLS:,} in {MOST_ROWS}. Trace a shorter or shallower run, or draw it with viz.unrolled."
        )
    if len(slots.slots) > MOST_SLOTS:
        raise ValueError(
            f"Those steps and the gaps between them make {len(slots.slots)} columns, and a frame holds {MOST_SLOTS}. "
            "Choose fewer with steps=."
        )


def _class_names(worked: Worked, classes: Iterable[Any] | None) -> list[str]:
    if classes is None:
        return []
    names = [visible(name.tolist() if hasattr(name, "tolist") else name) for name in classes]
    for readout in worked.readouts.values():
        if len(readout.probabilities) not in (0, len(names)):
            raise ValueError(
                f"classes= has {len(names)} names, but the run has {len(readout.probabilities)} classes. "
                "Give one for each, in the order of the output."
            )
    return names
