"""The tape: every op of a run, with its values and its VJP, kept after backward() has freed the graph.

Because the VJPs are kept, backward can be replayed: from one loss alone, from one unit of a state,
or with cuts that the run did not have. Every number that a trace reports comes from such a replay.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..autograd.arrays import Array, unbroadcast
from ..autograd.graph import Node, Total, Value, ancestors
from ..autograd.interface import array_of, value_of
from ..autograd.ops import detach
from ..autograd.scope import Step
from ..autograd.tensor import Tensor
from ..autograd.watchers import Call as Call
from ..autograd.watchers import Recorder
from ..nests import named_tensors
from ..nn.module import Parameter

MATRIX_PRODUCTS = ("matmul", "linear")


def passes_gradient(call: Call) -> bool:
    return call.tracked and call.op != "detach"


def scaled(call: Call) -> Value | None:
    """x, if this is x · k, k · x or x / k for a constant number k."""
    orders = {"mul": [call.inputs, call.inputs[::-1]], "div": [call.inputs]}.get(call.op, [])
    return next((x for x, k in orders if not k.shape and not k.requires_grad), None)


@dataclass
class Note:
    """What `unroll` says of one of its steps. Each state is by name."""

    run: object
    reverse: bool
    x: Value
    before: dict[str, Value]
    computed: dict[str, Value]
    carried: dict[str, Value]


class Totals:
    """Gradients by value. One that nothing reached is zero."""

    def __init__(self, dtype: Any = None) -> None:
        self.sums: dict[Value, Total] = defaultdict(Total)
        self.dtype = dtype

    def add(self, value: Value, grad: Array, sender: str) -> None:
        self.sums[value].add(unbroadcast(grad, value.shape, sender))

    @np.errstate(all="ignore")
    def __getitem__(self, value: Value) -> Array:
        dtype = np.dtype(self.dtype or value.dtype)
        if value not in self.sums:
            return np.zeros(value.shape, dtype)
        total = self.sums[value].sum = np.asarray(self.sums[value].sum, dtype)
        return total


class Tape(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.maker: dict[Value, Call] = {}
        self.readers: dict[Value, list[Call]] = defaultdict(list)
        self.data: dict[Value, Array] = {}
        self.parameters: set[Value] = set()
        self.notes: dict[Step, Note] = {}
        self._adopted: dict[Node, Call] = {}

    def saw(self, call: Call, inputs: Sequence[Tensor]) -> None:
        for x in inputs:
            self._meet(x)
        if call.function is detach:
            call.vjp = _straight_through  # for a replay that asks what the cut cost
        self._append(call)
        for value, array in zip(call.results, call.result_arrays):
            self.maker[value], self.data[value] = call, array

    def saw_step(self, at: Step, run: object, reverse: bool, x: Tensor, states: tuple[Any, Any, Any]) -> None:
        names = _state_names(states[1])
        for tensor in [x, *(tensor for state in states for _, tensor in named_tensors(state))]:
            self._meet(tensor)
        by_name = [{name: value_of(t) for name, (_, t) in zip(names, named_tensors(state))} for state in states]
        self.notes[at] = Note(run, reverse, value_of(x), *by_name)

    def seeds(self) -> dict[Value, Array]:
        """Where backward() has been called, and with what gradient."""
        return {value: value.seed for value in self.maker if value.seed is not None}

    def behind(self, values: Iterable[Value], through: Callable[[Call], bool]) -> list[Call]:
        """The calls that these values came from, oldest first, going only where `through` allows."""

        def maker(value: Value) -> Call | None:
            call = self.maker.get(value)
            return call if call is not None and through(call) else None

        return ancestors(values, maker)[::-1]

    def _append(self, call: Call) -> None:
        self.calls.append(call)
        for value in call.inputs:
            self.readers[value].append(call)

    def _meet(self, x: Tensor) -> None:
        """Take in a tensor from before the trace with the graph behind it, such as a W.T made earlier."""
        if value_of(x) in self.data:
            return
        self.data[value_of(x)] = array_of(x)
        if isinstance(x, Parameter):
            self.parameters.add(value_of(x))
        stack = [value_of(x)]
        while stack:
            value = stack.pop()
            if (node := value.node) is None or value in self.maker:
                continue
            if node not in self._adopted:
                call = self._adopted[node] = Call(node.op, node.inputs, None, node.vjp)
                call.several_results, call.order, call.step = node.several_results, node.order, None
                call.arrays, call.options, call.results = [], {}, []
                self._append(call)
                stack += node.inputs
            self.maker[value] = self._adopted[node]
            self.maker[value].results.append(value)

    @np.errstate(all="ignore")  # an exploding gradient is a result here, not an accident
    def replay(
        self,
        seeds: Mapping[Value, Array],
        through: Callable[[Call], bool],
        along: Callable[[Call, Value, Array], bool] = lambda call, value, grad: True,
        dtype: Any = None,
    ) -> Totals:
        """The engine's backward loop, steered: it enters the calls that `through` allows, and shows
        `along` each gradient on its way from a call to an input, to let it go on or to stop it."""
        totals = Totals(dtype)
        reached: dict[Call, list[Value]] = {}
        queue: list[tuple[int, Call]] = []

        def send(value: Value, grad: Array, sender: str) -> None:
            call = self.maker.get(value)
            if value not in totals.sums and call is not None and call.vjp is not None and through(call):
                if call not in reached:
                    heapq.heappush(queue, (-call.order, call))
                reached.setdefault(call, []).append(value)
            totals.add(value, grad, sender)

        for value, seed in seeds.items():
            send(value, seed, "backward")
        while queue:
            _, call = heapq.heappop(queue)
            grads = call.pull_back({value.index: totals[value] for value in reached[call]})
            for value, grad in zip(call.inputs, grads):
                if grad is not None and value.dtype.kind == "f" and along(call, value, grad):
                    send(value, grad, call.op)
        return totals


def _straight_through(g: Array) -> tuple[Array]:
    return (g,)


def _state_names(state: Any) -> list[str]:
    """Each tensor's field or own name. Without them, the first is h and a second is c."""
    found = named_tensors(state)
    names = [field or tensor.name or "" for field, tensor in found]
    if all(names) and len(set(names)) == len(names):
        return names
    return default_names(len(found))


def default_names(count: int) -> list[str]:
    return ["h", "c"][:count] if count <= 2 else ["h", *(f"s{i}" for i in range(1, count))]
