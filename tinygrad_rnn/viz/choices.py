"""The arguments that the pictures of a run share: which steps to show, their labels, and the theme."""

from collections.abc import Iterable
from typing import Any

from ..tracing.run import Link, Output, Run
from .text import visible

MAX_UNFOLDED = 12  # steps; a longer run shows only its ends, unless steps are chosen
MAX_CELLS = 5000
MAX_LABEL = 40


def is_dark(theme: str) -> bool:
    if theme not in ("light", "dark"):
        raise ValueError(f"theme is 'light' or 'dark', not {theme!r}.")
    return theme == "dark"


def cuts_the_state(link: Link) -> bool:
    return link.kind == "state" and link.passage == "cut"


def column_of(run: Run, box: str) -> int:
    return run.cells[box].column if box in run.cells else run.outputs[box].column


def outputs_by_slot(run: Run, slots: Iterable[range]) -> list[list[Output]]:
    """Those of one gap share a box."""
    groups = ([output for output in run.outputs.values() if output.column in slot] for slot in slots)
    return list(filter(None, groups))


def shown_steps(run: Run, steps: Iterable[int] | None) -> set[int]:
    if steps is None:
        return set(range(run.steps)) if run.steps <= MAX_UNFOLDED else _telling_steps(run)
    if not isinstance(steps, Iterable):
        raise TypeError(f"Give the steps to show as a list or a range, such as range(4), not as {steps!r}.")
    shown = set()
    for t in steps:
        if not hasattr(t, "__index__") or not -run.steps <= t < run.steps:
            raise ValueError(f"There is no step {t!r} to show. Choose from 0 to {run.steps - 1}.")
        shown.add(int(t) % run.steps)
    cells = sum(cell.column in shown for cell in run.cells.values())
    if not 0 < cells <= MAX_CELLS:
        raise ValueError(f"Those steps hold {cells:,} cells. Choose steps that hold 1 to {MAX_CELLS:,}.")
    return shown


def _telling_steps(run: Run) -> set[int]:
    """A long run's ends, where its layers meet, its first cut, and a loss that was chosen."""
    shown = {0, 1, *range(run.steps - 3, run.steps)}
    shown.update(sorted({end for layer in run.layers for end in (layer.columns[0], layer.columns[-1])})[:6])
    cuts = [(column_of(run, link.source), column_of(run, link.target)) for link in run.links if cuts_the_state(link)]
    shown.update(min(cuts, default=[2]))
    if run.gradients and len(run.gradients.outputs) == 1:
        shown.update(column_of(run, output) for output in run.gradients.outputs)
    return shown | {t for t in range(run.steps) if {t - 1, t + 1} <= shown}  # a gap of one saves nothing


def step_labels(
    run: Run, inputs: Iterable[Any] | None, targets: Iterable[Any] | None
) -> tuple[dict[int, str], dict[int, str]]:
    """The labels of the inputs and of the targets, by column."""
    with_input = sorted({cell.column for cell in run.cells.values() if cell.inputs})
    with_output = [output.column for output in run.outputs.values()]
    return _by_column("inputs", inputs, with_input, run), _by_column("targets", targets, with_output, run)


def _by_column(role: str, given: Iterable[Any] | None, columns: list[int], run: Run) -> dict[int, str]:
    """One for each box, or for each step of the run or of its first part, such as an encoder."""
    if given is None:
        return {}
    texts = [visible(item.tolist() if hasattr(item, "tolist") else item) for item in given]
    parts = [layer.columns.stop for layer in run.layers if layer.columns.stop > min(columns, default=0)]
    if len(texts) not in [len(columns), *parts]:
        raise ValueError(f"{role}= has {len(texts)} labels, but the run has {len(columns)} {role}. Give one for each.")
    texts = [f"‘{text}’" if len(text) <= MAX_LABEL else f"‘{text[:MAX_LABEL]}’…" for text in texts]
    return dict(zip(columns, texts) if len(texts) == len(columns) else enumerate(texts))
