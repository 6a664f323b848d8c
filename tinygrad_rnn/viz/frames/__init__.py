"""BPTT one frame at a time, with a run's own numbers.

`order` lists the moments of the lecture and `board` draws the grid at each. `forward`, `outputs`, `backward` and `sums`
write the arithmetic, `pieces` sets it, and `deck` puts it all together. `slide` then makes a figure of one frame, and
`player` a page of all.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ...tensors import Tensor
from ...tracing import Trace
from ...tracing.run import Run
from ...tracing.views import as_run, recorded_steps
from ..choices import is_dark, shown_steps, step_labels
from ..layout.slots import Slots
from ..text import visible
from ..worked.data import Worked
from ..worked.example import Example
from .deck import Storyboard
from .sequence import Walkthrough
from .wording import Wording

MAX_CELLS, MAX_ROWS, MAX_SLOTS, MAX_DIGITS = 3000, 8, 18, 6


def walkthrough(
    run: Trace, inputs: Iterable[Any] | None = None, *, targets: Iterable[Any] | None = None,
    classes: Iterable[Any] | None = None, steps: Iterable[int] | None = None,
    weight: Tensor | Sequence[Tensor] | None = None, loss: int | None = None, window: int | None = None,
    digits: int | None = None, row: int = 0, count_from: int = 1, theme: str = "light",
) -> Walkthrough:  # fmt: skip
    """Step through a traced run, from the given weights forward to the loss, and back to the sum of the dW_t.

    `frames[i]` is a `Figure`. `frames.save(…)` writes a player (.html), slides (.pdf) or an animation (.gif), and as
    the last line of a notebook cell, the player shows itself.

    inputs, targets   a label for each step's input and for each loss
    classes           a classifier's name for each class
    steps             the steps to show; the others fold into gaps. By default a long run shows its ends.
    weight            the parameter whose gradient is added up, or several. By default, each layer's recurrent weight.
    loss              follow this step's loss alone; -1 is the last
    window            cut the gradient every so many steps, in place of the run's own cuts
    digits            the decimals of every number. By default 3, or up to 5 if the shares of dW are small.
    row               the row of the batch whose numbers are shown
    count_from        the number of the first step in the labels. Arguments always count from 0.
    theme             "light" or "dark", for figures, slides and animations. The player follows the browser.
    """
    if isinstance(run, Run):
        raise TypeError("A walkthrough opens each cell, and a snapshot has no ops. Give it the trace itself.")
    if digits is not None and digits not in range(1, MAX_DIGITS + 1):
        raise ValueError(f"digits= is the number of decimals, from 1 to {MAX_DIGITS}, not {digits!r}.")
    if window is not None and (not hasattr(window, "__index__") or window < 1):
        raise ValueError(f"window= is a number of steps, 1 or more, not {window!r}.")
    _check_size(recorded_steps(run), MAX_CELLS, "cells or turns of a loop")
    dark, data = is_dark(theme), as_run(run, gradients=False)
    chosen = _chosen_loss(data, loss)
    slots = Slots(data, shown_steps(data, steps) | ({data.outputs[chosen].column} if chosen else set()))
    _check_size(len(data.cells), MAX_CELLS, "cells")
    _check_size(len(slots.rows), MAX_ROWS, "rows")
    _check_size(len(slots.slots), MAX_SLOTS, "steps and gaps to show", "Choose fewer with steps=.")
    labels = step_labels(data, inputs, targets)
    weights: list[Any] = [] if weight is None else list(weight) if isinstance(weight, list | tuple) else [weight]
    example = Example(run, slots.slots, slots.shown, row, weights)
    if chosen and not example.worked.run.gradients:
        raise ValueError("loss= chooses a gradient, and this run has none. Call backward() inside the trace.")
    names = [] if classes is None else _class_names(example.worked, classes)
    wording = Wording(example.worked, *labels, names, count_from)
    window, chosen = window and min(int(window), data.steps), chosen if len(data.outputs) > 1 else None
    return Walkthrough(example, Storyboard(wording, slots, example.gradients, digits), window, chosen, dark)


def _chosen_loss(run: Run, loss: int | None) -> str | None:
    """A step's number, or a negative one that counts the losses from the last."""
    if loss is None:
        return None
    names = {output.column: name for name, output in run.outputs.items()}
    if isinstance(loss, Tensor) or not hasattr(loss, "__index__") or not (-len(names) <= loss < 0 or loss in names):
        where = f"steps {min(names)} to {max(names)}" if names else "no step"
        raise ValueError(f"loss= takes the number of a step that has a loss, not {loss!r}. This run's are at {where}.")
    return names[list(names)[loss] if loss < 0 else loss]


def _check_size(count: int, limit: int, what: str, remedy: str = "Draw it with viz.unrolled.") -> None:
    if count > limit:
        raise ValueError(f"This run has {count:,} {what}, and a walkthrough takes {limit:,}. {remedy}")


def _class_names(worked: Worked, classes: Iterable[Any]) -> list[str]:
    names = [visible(name.tolist() if hasattr(name, "tolist") else name) for name in classes]
    for count in {len(readout.probabilities) for readout in worked.readouts.values()} - {0, len(names)}:
        raise ValueError(f"classes= has {len(names)} names, but the run has {count} classes. Give one for each.")
    return names
