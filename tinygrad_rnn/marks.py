"""How loops, cells and modules tell a trace where their steps are. Outside a trace, nothing is marked."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, ParamSpec, TypeVar

from .autograd.interface import value_of
from .autograd.scope import current_watcher
from .autograd.watchers import Recorder, watchers
from .nests import tensors_in

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class Mark:
    """A stretch of ops that is one step of `unroll`, one call of a built-in cell, or one call of a user's module.

    The states are nests of tensors: the one that came in, the one that the cell computed, and, where padded
    rows are held, the one that is carried on.
    """

    kind: Literal["unroll", "cell", "module"]
    owner: object  # the same for all the steps of one loop
    reverse: bool = False
    formula: str | None = None  # which built-in equations these are
    x: Any = None
    before: Any = None
    computed: Any = None
    carried: Any = None


class StepRecorder(Recorder):
    """A recorder that wants a run step by step, as a trace does."""

    wants_equations = True  # of the built-in cells; if not, it sees each step as one or two fused ops

    def saw_mark(self, mark: Mark, start: int) -> None:
        """The mark covers `self.calls[start:]`."""


def is_traced() -> bool:
    return current_watcher.get() is not None and any(isinstance(watcher, StepRecorder) for watcher in watchers())


@contextmanager
def marking(mark: Mark) -> Iterator[Mark]:
    """Mark the ops of this block. Fill in the mark's states before the block ends."""
    starts = [(watcher, len(watcher.calls)) for watcher in watchers() if isinstance(watcher, StepRecorder)]
    yield mark
    for recorder, start in starts:
        recorder.saw_mark(mark, start)


def built_in_cell(equations: Callable[P, R]) -> Callable[P, R]:
    """Mark each call of `equations(x, state, w, …)`, where `w` is the cell's weights, as one step of that cell."""

    @functools.wraps(equations)
    def marked(*args: P.args, **options: P.kwargs) -> R:
        x, state, weights = (*args, options.get("w"))[:3]
        owner = value_of(tensors_in(weights)[0])
        with marking(Mark("cell", owner, formula=equations.__name__, x=x, before=state)) as mark:
            mark.computed = new_state = equations(*args, **options)
        return new_state

    return marked


def step_to_run(equations: Callable[P, R], fused: Callable[P, R]) -> Callable[P, R]:
    """Of the two statements of a built-in cell, the fused one, unless somebody is watching who wants the other."""
    if not is_traced():
        return fused
    wanted = any(isinstance(watcher, StepRecorder) and watcher.wants_equations for watcher in watchers())
    return equations if wanted else built_in_cell(fused)
