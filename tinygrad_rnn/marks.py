"""How loops and cells tell a trace where their steps are. Outside a trace, nothing is marked."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from .autograd.scope import setting
from .autograd.tensor import dispatch, run_op
from .tensors import Tensor
from .tensors.foreign import refuse_torch
from .tensors.scope import Step, current_step
from .tensors.watchers import Recorder, watchers

P = ParamSpec("P")
R = TypeVar("R")

MAX_CELLS_AS_EQUATIONS = 300  # in one call of a layer. Past it, a trace records fused steps, for speed


@dataclass
class Mark:
    """A stretch of ops that is one step of `unroll`, or one call of a built-in cell.

    The states are nests of tensors: the one that came in, the one that the cell computed, and, where padded
    rows are held, the one that is carried on.
    """

    unroll: object = None  # the same for all the steps of one loop
    reverse: bool = False
    x: Any = None
    before: Any = None
    computed: Any = None
    carried: Any = None
    equations: functools.partial[Any] | None = None  # of a fused step, with its arguments


class StepRecorder(Recorder):
    """A recorder that wants a run step by step, as a trace does."""

    wants_equations = True  # of the built-in cells; if not, it sees each step as one or two fused ops

    def saw_mark(self, mark: Mark, start: int) -> None:
        """The mark covers `self.calls[start:]`."""

    def declare(self, step: Step, parts: dict[str, Any]) -> None:
        """`s.state(…)` comes here."""
        if not parts or not all(isinstance(part, Tensor) for part in parts.values()):
            refuse_torch(*parts.values())
            raise TypeError("state() takes each tensor of the new state by name, as in s.state(h=h, c=c).")


class MarkedStep(Step):
    def state(self, **parts: Any) -> None:
        """Tell a trace what this step hands on, as in `s.state(h=h, c=c)`. The first part is its output."""
        for watcher in watchers():
            if isinstance(watcher, StepRecorder):
                watcher.declare(self, parts)


def step(t: int, layer: int = 0) -> AbstractContextManager[MarkedStep]:
    """Mark the ops in this block as step `t` of a hand-written loop. Both numbers count from 0."""
    if not all(hasattr(n, "__index__") and n >= 0 for n in (t, layer)):
        raise ValueError(f"step() takes integers that count from 0, got t={t!r}, layer={layer!r}.")
    return setting(current_step, MarkedStep(int(t), int(layer), current_step.get()))  # type: ignore[arg-type]


def is_traced() -> bool:
    return dispatch.get() is not run_op and any(isinstance(watcher, StepRecorder) for watcher in watchers())


@contextmanager
def marking(mark: Mark) -> Iterator[Mark]:
    """Mark the ops of this block. Fill in the mark's states before the block ends."""
    starts = [(watcher, len(watcher.calls)) for watcher in watchers() if isinstance(watcher, StepRecorder)]
    yield mark
    for recorder, start in starts:
        recorder.saw_mark(mark, start)


def built_in_cell(step: Callable[P, R], equations: Callable[..., R] | None = None) -> Callable[P, R]:
    """Mark each call of `step(x, state, w, …)`, where `w` is the cell's weights, as one step of that cell.

    If the step is a fused one, a trace can later run its `equations` in its place.
    """
    run_step: Callable[..., R] = step

    @functools.wraps(step)
    def marked(x: Any, state: Any, w: Any, *others: Any, **options: Any) -> R:
        mark = Mark(x=x, before=state)
        if equations is not None:
            mark.equations = functools.partial(equations, x, state, w, *others, **options)
        with marking(mark):
            mark.computed = new_state = run_step(x, state, w, *others, **options)
        return new_state

    return cast(Callable[P, R], marked)


def step_to_run(equations: Callable[P, R], fused: Callable[P, R], cells: int = 1) -> Callable[P, R]:
    """Of the two statements of a built-in cell, the fused one, unless somebody is watching who wants the other.

    A layer says how many `cells` it is about to run.
    """
    if not is_traced():
        return fused
    if not any(isinstance(watcher, StepRecorder) and watcher.wants_equations for watcher in watchers()):
        return built_in_cell(fused)
    return equations if cells <= MAX_CELLS_AS_EQUATIONS else built_in_cell(fused, equations)
