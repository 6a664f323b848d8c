"""The function under test, seen as a map from one float64 vector to another."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import rng
from ..autograd.graph import gradients
from ..autograd.ops import detach
from ..autograd.scope import grad_enabled, setting
from ..grading.arrays import flat, split_like
from ..nests import tensors_in
from ..tensors import Array, Node, Op, Result, Tensor, Value, Vjp, apply_many, graph, ops, wrap
from ..tensors.backward import VIEWS
from ..tensors.watchers import Call, Recorder, Watcher, standing_in


@dataclass(eq=False)
class OpCall:
    """One use of one op on the way from the checked tensors to the outputs."""

    call: Call
    arrays: list[Array]  # its inputs, in float64
    wanted: list[bool]  # which of them depend on a tensor that is being checked

    def with_floats(self, change: Callable[[Array], Array]) -> "OpCall":
        """The same call, with `change` applied to each of its floating inputs."""
        return replace(self, arrays=[np.asarray(change(x)) if x.dtype.kind == "f" else x for x in self.arrays])

    def alone(self) -> "Subject":
        """A new call of this op on the same inputs, as a function to check."""
        op, inputs = self.call.function, [wrap(array) for array in self.arrays]
        assert op is not None
        checked = {f"input {i}": x for i, x in enumerate(inputs) if self.wanted[i]}
        return Subject(lambda: apply_many(op, inputs, self.call.options), checked)


class InFloat64(Watcher):
    """Under this watcher nothing is float32. Given `held` arrays, each detach returns the next of them."""

    def __init__(self, held: Sequence[Array] = ()) -> None:
        self.held = iter(held)

    def __call__(self, op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> tuple[Any, Vjp | None]:
        """Run the op on widened inputs, and widen its results. A view stays as it is, to share its memory."""
        if op is ops.cast and options["dtype"] == np.float32:
            options = {"dtype": np.float64}

        def widening(*arrays: Array, **options: Any) -> Result:
            if op is detach:
                held = next(self.held, arrays[0])
                return arrays[0] if np.array_equal(held, arrays[0]) else held, None
            result, vjp = op(*map(widened, arrays), **options)
            return tuple(map(widened, result)) if type(result) is tuple else widened(result), vjp

        widening.__name__ = op.__name__
        return self.outer(op if op.__name__ in VIEWS and is_built_in(op) else widening, inputs, options)


@dataclass
class Subject:
    """`function()` as a function of the `checked` tensors, at the `point` x: by default, their present values.

    During a call, each checked tensor's array is swapped for a float64 one that holds its part of `x`. The tensor
    stays the same object, so the function may get it as an argument, from a module or through a closure.
    """

    function: Callable[[], Any]
    checked: dict[str, Tensor]
    hold_detached: bool = True
    point: Array | None = None

    def __post_init__(self) -> None:
        self.x = flat([tensor.array for tensor in self.checked.values()]) if self.point is None else self.point
        # For each checked tensor, where its elements are in x.
        self.positions = dict(zip(self.checked, split_like(np.arange(self.x.size), self.checked.values())))
        self.leaves = [Value(self.x[at]) for at in self.positions.values()]
        for leaf, tensor in zip(self.leaves, self.checked.values()):
            leaf.requires_grad, leaf.name = True, tensor.name
        self.random_state, recorder = rng.get_state(), Recorder()
        self.y, self.outputs = self._call(self.x, recorder)
        self.is_random = rng.get_state() != self.random_state
        self.detached = [call.result_arrays[0] for call in recorder.calls if call.function is detach]

        self.reached = set(self.leaves)  # the values whose gradient goes back to a checked tensor
        self.ran: list[OpCall] = []  # the calls that read one
        for call in recorder.calls:
            wanted = [value in self.reached for value in call.inputs]
            if any(wanted) and any(value.dtype.kind == "f" for value in call.results):
                self.ran.append(OpCall(call, [widened(array) for array in call.arrays], wanted))
                self.reached.update(value for value in call.results if value.requires_grad)

    def at(self, x: Array) -> "Subject":
        """The same function at another point."""
        return replace(self, point=x)

    def __call__(self, x: Array) -> Array:
        """The outputs at another point."""
        if self.is_random:
            rng.set_state(self.random_state)
        return self._call(x, held=self.detached if self.hold_detached else ())[0]

    def repeats(self) -> bool:
        """Whether further calls give the same outputs. Two small dropout masks may well be equal; twenty are not."""
        again = (self.at(self.x).y for _ in range(20 if self.is_random else 1))
        return all(np.array_equal(y, self.y, equal_nan=True) for y in again)

    def backward(self, upstream: Array) -> dict[Value, Array]:
        """Every gradient of the loss upstream · y. Nothing is stored, and nothing freed."""
        one = np.ones(())
        loss = Node("loss", self.outputs, lambda _: split_like(upstream, self.outputs), one)
        return dict(gradients({Value(one, loss): one}))

    def gradient(self, upstream: Array) -> Array:
        """That of x, as backward() gives it."""
        return gathered(self.backward(upstream), self.leaves)

    def op_calls(self) -> list[OpCall]:
        """The ops between the checked tensors and the outputs, in the order that backward() meets them."""
        nodes = set(graph.ancestors(self.outputs))
        return [op for op in reversed(self.ran) if any(y.node in nodes for y in op.call.results)]

    def bypassed(self) -> list[str]:
        """The checked tensors that the function never reads, though it reads something made from them earlier."""
        read = {*self.outputs, *(value for op in self.ran for value in op.call.inputs)}
        behind, tensors = values_behind(self.outputs), zip(self.checked.items(), self.leaves)
        return [name for (name, tensor), leaf in tensors if leaf not in read and tensor.value in behind]

    def locate(self, index: int) -> tuple[str, list[int]]:
        """Which element of which tensor `x[index]` is."""
        name = next(name for name, at in self.positions.items() if index in at)
        return name, np.argwhere(self.positions[name] == index)[0].tolist()

    def _call(
        self, x: Array, recorder: Recorder | None = None, held: Sequence[Array] = ()
    ) -> tuple[Array, list[Value]]:
        """The outputs, and their places in the graph. Only a recorded call builds a graph."""
        with (
            standing_in(self.checked.values(), split_like(x, self.checked.values()), self.leaves),
            setting(grad_enabled, recorder is not None),
            InFloat64(held).watching(alone=True),  # a trace around the check would record every one of its calls
            recorder.watching() if recorder else nullcontext(),
        ):
            outputs = [y for y in tensors_in(self.function()) if y.array.dtype.kind == "f"]
            return flat([y.array for y in outputs]), [y.value for y in outputs]


def is_built_in(op: Op | None) -> bool:
    """Whether the op is the library's, and not the user's."""
    return (op.__module__ or "").startswith("tinygrad_rnn.")


def values_behind(values: list[Value]) -> set[Value]:
    """All that these values were computed from."""
    return {value for node in graph.ancestors(values) for value in node.inputs}


def gathered(grads: dict[Value, Array], values: list[Value]) -> Array:
    """The gradients of the floating ones among these values, end to end."""
    return flat([np.asarray(grads.get(y, np.zeros(y.shape))) for y in values if y.dtype.kind == "f"])


def widened(array: Array) -> Array:
    """float32 as float64; any other array as it is."""
    return array.astype(np.float64) if array.dtype == np.float32 else array
