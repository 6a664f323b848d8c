"""For the tools above the engine: seeing every op as it runs. Tracing and gradient checks are built on this."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from .arrays import Array, Op, Result
from .foreign import refuse_torch
from .graph import Node, Value
from .scope import Step, current_watcher, grad_enabled, setting
from .tensor import Tensor, record


class Call(Node):
    """One use of one op, with all that it takes to run it again. Unlike a plain node, it is never freed,
    and it exists even where no gradient was asked for."""

    function: Op | None = None  # None for an op that ran before the recording began
    tracked = True  # whether gradients were on
    options: dict[str, Any]
    arrays: list[Array]  # of the inputs
    results: list[Value]
    result_arrays: list[Array]

    def __str__(self) -> str:
        return f"{self.op} at {self.step}" if self.step else self.op


class Watcher:
    """Override `compute` to change what ops do, and `saw` to be told of them. Watchers nest: each sees every op."""

    outer: "Watcher | None" = None

    @contextmanager
    def watching(self, alone: bool = False) -> Iterator[Self]:
        """Watch the ops of this block. With `alone`, the watchers around it see none of them."""
        self.outer = None if alone else current_watcher.get()
        with setting(current_watcher, self):
            yield self

    def compute(self, op: Op, arrays: list[Array], options: dict[str, Any]) -> Result:
        return op(*arrays, **options) if self.outer is None else self.outer.compute(op, arrays, options)

    def saw(self, call: Call, inputs: Sequence[Tensor]) -> None:
        pass

    def saw_state(self, step: Step, parts: dict[str, Tensor]) -> None:
        pass

    def declare(self, step: Step, parts: dict[str, Tensor]) -> None:
        """`Step.state` comes here."""
        if not parts or not all(isinstance(part, Tensor) for part in parts.values()):
            refuse_torch(*parts.values())
            raise TypeError("state() takes each tensor of the new state by name, as in s.state(h=h, c=c).")
        for watcher in watchers():
            watcher.saw_state(step, parts)

    def apply(self, op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
        """The engine hands each op to the innermost watcher, here, in place of running it."""
        arrays = [x._array for x in inputs]
        result, vjp = self.compute(op, arrays, options)
        outputs = record(op.__name__, inputs, result, vjp)

        call = Call(op.__name__, [x._value for x in inputs], result, vjp)
        call.function, call.arrays, call.options, call.tracked = op, arrays, options, grad_enabled.get()
        call.results, call.result_arrays = [y._value for y in outputs], [y._array for y in outputs]
        watcher: Watcher | None = self
        while watcher is not None:
            watcher.saw(call, inputs)
            watcher = watcher.outer
        return outputs


class Recorder(Watcher):
    """Keeps every call, in order."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def saw(self, call: Call, inputs: Sequence[Tensor]) -> None:
        self.calls.append(call)


def watchers() -> Iterator[Watcher]:
    """Those that are watching now, from the innermost out."""
    watcher = current_watcher.get()
    while watcher is not None:
        yield watcher
        watcher = watcher.outer
