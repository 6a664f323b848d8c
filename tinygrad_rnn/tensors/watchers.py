"""Seeing every op as it runs, through the engine's `dispatch`. Traces and gradient checks are built on this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, Self

from ..autograd.ops import Array, Op, Vjp
from ..autograd.scope import grad_enabled, setting
from ..autograd.tensor import dispatch, run_op
from .graph import Node, Value
from .scope import Step, current_step
from .tensor import Tensor

_value_of, _array_of = attrgetter("value"), attrgetter("array")  # quicker than a comprehension, at every op


class Call(Node):
    """One use of one op, with all that it takes to run it again. Unlike a plain node, it is never freed,
    and it exists even where no gradient was asked for."""

    function: Op | None = None  # None for an op that ran before the recording began
    tracked = True  # whether gradients were on
    step: Step | None = None
    options: dict[str, Any]
    arrays: list[Array]  # of the inputs
    results: list[Value]
    result_arrays: list[Array]

    def __str__(self) -> str:
        return f"{self.op} at {self.step}" if self.step else self.op


class Watcher:
    """It is called for each op in place of the engine's `run_op`, and passes the op on to `outer`."""

    outer: Callable[..., tuple[Any, Vjp | None]]

    @contextmanager
    def watching(self, alone: bool = False) -> Iterator[Self]:
        """Watch the ops of this block. With `alone`, the watchers around it see none of them."""
        self.outer = run_op if alone else dispatch.get()
        with setting(dispatch, self.__call__):
            yield self

    def __call__(self, op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> tuple[Any, Vjp | None]:
        return self.outer(op, inputs, options)


class Recorder(Watcher):
    """Keeps every call, in order."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __call__(self, op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> tuple[Any, Vjp | None]:
        result, vjp = self.outer(op, inputs, options)
        call = Call(op.__name__, list(map(_value_of, inputs)), vjp, result)
        call.function, call.options, call.tracked, call.step = op, options, grad_enabled.get(), current_step.get()
        call.arrays = list(map(_array_of, inputs))
        if type(result) is tuple:
            call.results, call.result_arrays = list(map(_value_of, result)), list(map(_array_of, result))
        else:
            call.results, call.result_arrays = [result.value], [result.array]
        self.keep(call, inputs)
        return result, vjp

    def keep(self, call: Call, inputs: Sequence[Tensor]) -> None:
        self.calls.append(call)


def watchers() -> Iterator[Watcher]:
    """Those that are watching now, from the innermost out."""
    run = dispatch.get()
    while isinstance(watcher := getattr(run, "__self__", None), Watcher):
        yield watcher
        run = watcher.outer


def tensor_at(value: Value, array: Array) -> Tensor:
    """A tensor with this place in the graph, and the array that it had then."""
    tensor = Tensor.wrap(array)
    tensor.value = value
    return tensor


@contextmanager
def standing_in(tensors: Iterable[Tensor], arrays: Iterable[Array], values: Iterable[Value]) -> Iterator[None]:
    """In this block the tensors have other arrays and other places in the graph, and share no memory."""
    originals = [(tensor, tensor.detach(), tensor.value, tensor._base) for tensor in tensors]
    try:
        for (tensor, *_), array, value in zip(originals, arrays, values):
            tensor._move_to(tensor_at(value, array))
            tensor.value = value
        yield
    finally:
        for tensor, memory, value, base in originals:
            tensor._move_to(memory)
            tensor.value, tensor._base = value, base
