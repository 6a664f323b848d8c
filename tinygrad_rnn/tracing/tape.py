"""The tape: every op of a run, with its values and its VJP, kept after backward() has freed the graph."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Self

from ..marks import Mark, StepRecorder
from ..nests import named_tensors, tensors_in
from ..nn.module import Parameter
from ..tensors import Array, Node, Tensor, Value
from ..tensors.callers import warn
from ..tensors.foreign import refuse_torch
from ..tensors.graph import ancestors
from ..tensors.scope import Step, current_step
from ..tensors.watchers import Call
from .cells import Cell, State, default_names
from .facts import facts_of
from .loops import CallStack, Site

MAX_OPS, MAX_BYTES = 1_000_000, 1_000_000_000
VALUES_IN_A_STEP = 20  # an LSTM's equations keep about this many arrays of the size of h
TOO_LONG = (
    f"A trace keeps every value, up to {MAX_OPS:,} ops or {MAX_BYTES / 1e9:g} GB, and this one went past that and "
    "stopped. Is it around a whole training? Trace one batch, inside the loop."
)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """A trace keeps all that it makes, so Python's cycle collector would walk it again and again for nothing."""
    new_objects, *others = gc.get_threshold()
    gc.set_threshold(max(new_objects, 200_000) if new_objects else 0)  # 0 means never
    try:
        yield
    finally:
        gc.set_threshold(new_objects, *others)


class Tape(StepRecorder):
    def __init__(self) -> None:
        self.why_stopped: str | None = None
        self._clear()

    @contextmanager
    def watching(self, alone: bool = False) -> Iterator[Self]:
        self._stack = CallStack()
        try:
            with super().watching(alone), collecting_seldom():
                yield self
        finally:
            del self._stack  # it holds the user's frames

    def _clear(self) -> None:
        self.calls: list[Call] = []
        self.marked: list[Cell] = []  # in the order they ended
        self.declared: dict[Step, State] = {}  # by `s.state(…)`
        self.equations: dict[Cell, partial[Any]] = {}  # of the steps that ran fused; see `unfusing`
        self.producer: dict[Value, Call] = {}
        self.readers: dict[Value, list[Call]] = defaultdict(list)
        self.data: dict[Value, Array] = {}
        self.sites: dict[Call, Site] = {}
        self.parameters: set[Value] = set()
        self.earlier: dict[Node, Call] = {}  # the graph behind tensors from before the trace
        self._bytes = 0

    def keep(self, call: Call, inputs: Sequence[Tensor]) -> None:
        if self.why_stopped:
            return
        for value, tensor in zip(call.inputs, inputs):
            if value not in self.data:
                self._register(tensor)
        self.add(call, self._stack.site())
        if self._bytes > MAX_BYTES or len(self.calls) > MAX_OPS:
            self.stop(TOO_LONG)
            warn(TOO_LONG)

    def add(self, call: Call, site: Site) -> None:
        self.calls.append(call)
        self.sites[call] = site
        for value in call.inputs:
            self.readers[value].append(call)
        for value, array in zip(call.results, call.result_arrays):
            self.producer[value], self.data[value] = call, array
            if array.base is None:
                self._bytes += array.nbytes

    def saw_mark(self, mark: Mark, start: int) -> None:
        if self.why_stopped:
            return
        cell = Cell(self.calls[start:], current_step.get(), mark.unroll, mark.reverse)
        names, cell.x = _state_names(mark.computed), self._register(mark.x)
        cell.before, cell.computed = self._state(names, mark.before), self._state(names, mark.computed)
        cell.carried = cell.computed if mark.carried is None else self._state(names, mark.carried)
        if mark.equations is not None:
            self.equations[cell] = mark.equations
            self._bytes += VALUES_IN_A_STEP * self.data[cell.h].nbytes  # count now what its equations will take
        self.marked.append(cell)

    def declare(self, step: Step, parts: dict[str, Any]) -> None:
        super().declare(step, parts)
        self.declared[step] = {name: self._register(tensor) for name, tensor in parts.items()}

    def stop(self, why: str) -> None:
        """Forget the run and record no more. Each question about it is then refused, in these words."""
        self.why_stopped = why
        self._clear()

    def ours(self, argument: Any) -> Any:
        """What an argument of a question stands for in this run. A tape of PyTorch's run knows PyTorch's tensors."""
        refuse_torch(argument)
        return argument

    @property
    def extent(self) -> object:
        """It changes whenever more is recorded."""
        return len(self.calls), len(self.marked), len(self.declared), self.why_stopped

    def earlier_calls(self) -> list[Call]:
        """Those from before the trace, oldest first."""
        return sorted(self.earlier.values(), key=lambda call: call.order)

    def seeds(self) -> dict[Value, Array]:
        """Where backward() has been called, and with what gradient."""
        return {value: value.seed for value in self.producer if value.seed is not None}

    def behind(self, values: Iterable[Value], through: Callable[[Call], bool]) -> list[Call]:
        """The calls that these values came from, oldest first, going only where `through` allows."""

        def producer(value: Value) -> Call | None:
            call = self.producer.get(value)
            return call if call is not None and through(call) else None

        return ancestors(values, producer)[::-1]

    def is_weight(self, value: Value) -> bool:
        is_a_leaf = value not in self.producer or value in self._made_into_weights
        return value in self.parameters or (value.requires_grad and is_a_leaf)

    @cached_property
    def _made_into_weights(self) -> set[Value]:
        """As by `(0.1 * randn(…)).requires_grad_()`. A state that is detached and given a gradient again is not."""
        earlier = [value for call in self.earlier.values() for value in call.results]
        with_gradients = downstream(self.calls, [*earlier, *(value for value in self.data if value.requires_grad)])
        from_data = [call for call in self.calls if with_gradients.isdisjoint(call.inputs)]
        return {value for call in from_data for value in call.results if value.requires_grad}

    def weight_behind(self, value: Value) -> Value | None:
        """The weight that the value is, or is a view of, as W.T is."""
        while not self.is_weight(value):
            call = self.producer.get(value)
            if not (call and facts_of(call).rearranges and len(call.inputs) == 1 and call.vjp):
                return None
            value = call.inputs[0]
        return value

    @cached_property
    def from_weights(self) -> set[Value]:
        """The values that have a slope with respect to a weight."""
        weights = filter(self.is_weight, list(self.readers))
        return downstream([*self.earlier_calls(), *self.calls], weights, lambda call: call.vjp is not None)

    @cached_property
    def behind_the_loss(self) -> set[Call]:
        """The calls that lead, in any way, to where backward() started."""
        return set(self.behind(self.seeds(), lambda call: True))

    def may_reach_the_loss(self, call: Call) -> bool:
        """Before any backward(), every call may."""
        return call in self.behind_the_loss or not self.behind_the_loss

    def refresh(self) -> None:
        """More has been recorded since the last question."""
        for name in "_made_into_weights", "from_weights", "behind_the_loss":
            vars(self).pop(name, None)

    def _state(self, names: list[str], nest: Any) -> State:
        """A state that comes in may lack the first part, the output."""
        tensors = tensors_in(nest)
        return dict(zip(names[max(len(names) - len(tensors), 0) :], map(self._register, tensors)))

    def _register(self, tensor: Tensor) -> Value:
        """Take in a tensor from before the trace with the graph behind it, such as a W.T made earlier."""
        value = tensor.value
        if value in self.data:
            return value
        self.data[value] = tensor.array
        self._bytes += self.data[value].nbytes
        if isinstance(tensor, Parameter):
            self.parameters.add(value)
        nodes = ancestors([value], lambda older: None if older.node in self.earlier else older.node)
        for node in nodes:
            call = self.earlier[node] = Call(node.op, node.inputs, node.vjp, None)
            call.several_results, call.order, call.step = node.several_results, node.order, None
            call.options, call.arrays, call.results, call.result_arrays = {}, [], [], []
            for older in node.inputs:
                self.readers[older].append(call)
        for older in [value, *(older for node in nodes for older in node.inputs)]:
            if older.node is not None and older not in self.producer:
                self.producer[older] = self.earlier[older.node]
                self.producer[older].results.append(older)
        return value


def downstream(calls: Iterable[Call], values: Iterable[Value], through: Callable[[Call], object] = bool) -> set[Value]:
    """The values, and all that these calls, which come oldest first, make of them where `through` allows."""
    found = set(values)
    for call in calls:
        if not found.isdisjoint(call.inputs) and through(call):
            found.update(call.results)
    return found


def _state_names(state: Any) -> list[str]:
    """Each tensor's field or own name. Without them, the first is h and a second is c."""
    found = named_tensors(state)
    names = [field or tensor.name or "" for field, tensor in found]
    return names if all(names) and len(set(names)) == len(names) else default_names(len(found))
