"""The function under test, seen as a map from one float64 vector to another."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import rng
from ..autograd.graph import gradients
from ..autograd.ops import detach
from ..autograd.scope import grad_enabled, setting
from ..nests import tensors_in
from ..tensors import Array, Node, Op, Result, Tensor, Value, Vjp, apply_many, graph, ops, wrap
from ..tensors.backward import VIEWS
from ..tensors.watchers import Call, Recorder, Watcher, standing_in

OUTSIDE_THE_DOMAIN = ValueError, ArithmeticError, AssertionError  # what a function may raise there


@dataclass(eq=False)
class Suspect:
    """One use of one op on the way from the checked tensors to the outputs."""

    call: Call
    arrays: list[Array]  # its inputs, in float64
    wanted: list[bool]  # which of them depend on a tensor that is being checked

    @property
    def op(self) -> Op:
        """The function from arrays to a result and its VJP."""
        assert self.call.function is not None
        return self.call.function

    @property
    def is_built_in(self) -> bool:
        """Whether the op is the library's, and not the user's."""
        return (self.op.__module__ or "").startswith("tinygrad_rnn.")

    def __str__(self) -> str:
        return str(self.call)

    def with_floats(self, change: Callable[[Array], Array]) -> "Suspect":
        """The same call, with `change` applied to each of its floating inputs."""
        return replace(self, arrays=[np.asarray(change(x)) if x.dtype.kind == "f" else x for x in self.arrays])

    def alone(self) -> "Subject":
        """A new call of this op on the same inputs, as a function to check."""
        inputs = [wrap(array) for array in self.arrays]
        checked = {f"input {i}": x for i, x in enumerate(inputs) if self.wanted[i]}
        return Subject(lambda: apply_many(self.op, inputs, self.call.options), checked)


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
        is_a_view = op.__name__ in VIEWS and (op.__module__ or "").startswith("tinygrad_rnn.")
        return self.outer(op if is_a_view else widening, inputs, options)


class Subject:
    """`function()` as a function of the `checked` tensors, at the point `x`: by default, their present values.

    During a call, each checked tensor's array is swapped for a float64 one that holds its part of `x`. The tensor
    stays the same object, so the function may get it as an argument, from a module or through a closure.
    """

    def __init__(
        self,
        function: Callable[[], Any],
        checked: dict[str, Tensor],
        hold_detached: bool = True,
        x: Array | None = None,
    ) -> None:
        self.function, self.checked, self.hold_detached = function, checked, hold_detached
        self.spans: dict[str, slice] = {}
        end = 0
        for name, tensor in checked.items():
            self.spans[name] = slice(end, end + tensor.numel())
            end += tensor.numel()
        self.x = flat([tensor.array for tensor in checked.values()]) if x is None else x
        self.leaves = [Value(array) for array in self._split(self.x)]
        for leaf, tensor in zip(self.leaves, checked.values()):
            leaf.requires_grad, leaf.name = True, tensor.name
        self.random_state = rng.get_state()
        recorder = Recorder()
        arrays, self.outputs = self._call(self.x, with_graph=True, recorder=recorder)
        self.detached = [call.result_arrays[0] for call in recorder.calls if call.function is detach]
        self.reached, self.ran = _downstream(self.leaves, recorder.calls)
        self.y = flat(arrays)
        self.is_random = rng.get_state() != self.random_state

    def at(self, x: Array) -> "Subject":
        """The same function at another point."""
        return Subject(self.function, self.checked, self.hold_detached, x)

    def __call__(self, x: Array) -> Array:
        """The outputs at another point, which are NaN if the function is not defined there."""
        if self.is_random:
            rng.set_state(self.random_state)
        try:
            y = flat(self._call(x, with_graph=False, held=self.detached if self.hold_detached else ())[0])
        except OUTSIDE_THE_DOMAIN:
            return np.full_like(self.y, np.nan)
        return y if y.shape == self.y.shape else np.full_like(self.y, np.nan)

    def repeats(self) -> bool:
        """Whether further calls give the same outputs. Two small dropout masks may well be equal; twenty are not."""
        again = (flat(self._call(self.x, with_graph=True)[0]) for _ in range(20 if self.is_random else 1))
        return all(np.array_equal(y, self.y, equal_nan=True) for y in again)

    def gradient(self, upstream: Array) -> Array:
        """What backward() gives for the loss upstream · y. Nothing is stored, and nothing freed."""
        return _gathered(self._backward(upstream), self.leaves)

    def upstreams(self, upstream: Array) -> dict[Suspect, Array]:
        """The gradient that each op's results get in that backward pass."""
        results = {s: [y for y in s.call.results if y.dtype.kind == "f"] for s in self.suspects()}
        grads = self._backward(upstream)
        return {suspect: _gathered(grads, values) for suspect, values in results.items()}

    def suspects(self) -> list[Suspect]:
        """The ops between the checked tensors and the outputs, in the order that backward() meets them."""
        nodes = set(graph.ancestors(self.outputs))
        return [suspect for suspect in reversed(self.ran) if any(y.node in nodes for y in suspect.call.results)]

    def bypassed(self) -> list[str]:
        """The checked tensors that the function never reads, though it reads something made from them earlier."""
        read = {*self.outputs, *(value for suspect in self.ran for value in suspect.call.inputs)}
        behind = {value for node in graph.ancestors(self.outputs) for value in node.inputs}
        tensors = zip(self.checked.items(), self.leaves)
        return [name for (name, tensor), leaf in tensors if leaf not in read and tensor.value in behind]

    def op_results(self) -> list[Array]:
        """The outputs, and then the results of each op on the way to them."""
        return [self.y, *(flat(suspect.call.result_arrays) for suspect in self.suspects())]

    def locate(self, index: int) -> tuple[str, tuple[int, ...]]:
        """Which element of which tensor `x[index]` is."""
        name = next(name for name, span in self.spans.items() if index < span.stop)
        return name, tuple(map(int, np.unravel_index(index - self.spans[name].start, self.checked[name].shape)))

    def _backward(self, upstream: Array) -> dict[Value, Array]:
        one = np.ones(())
        loss = Node("loss", self.outputs, lambda _: _split_like(upstream, self.outputs), one)
        return dict(gradients({Value(one, loss): one}))

    def _split(self, x: Array) -> list[Array]:
        return [x[span].reshape(t.array.shape) for span, t in zip(self.spans.values(), self.checked.values())]

    def _call(
        self, x: Array, with_graph: bool, held: Sequence[Array] = (), recorder: Recorder | None = None
    ) -> tuple[list[Array], list[Value]]:
        with (
            standing_in(self.checked.values(), self._split(x), self.leaves),
            setting(grad_enabled, with_graph),
            InFloat64(held).watching(alone=True),  # a trace around the check would record every one of its calls
            recorder.watching() if recorder else nullcontext(),
        ):
            outputs = [y for y in tensors_in(self.function()) if y.array.dtype.kind == "f"]
            return [y.array for y in outputs], [y.value for y in outputs]


def _downstream(leaves: list[Value], calls: list[Call]) -> tuple[set[Value], list[Suspect]]:
    """The values whose gradient goes back to these leaves, and the calls that read one."""
    reached, suspects = set(leaves), []
    for call in calls:
        wanted = [value in reached for value in call.inputs]
        if any(wanted) and any(value.dtype.kind == "f" for value in call.results):
            suspects.append(Suspect(call, [widened(array) for array in call.arrays], wanted))
            reached.update(value for value in call.results if value.requires_grad)
    return reached, suspects


def _gathered(grads: dict[Value, Array], values: list[Value]) -> Array:
    return flat([np.asarray(grads[value]) if value in grads else np.zeros(value.shape) for value in values])


def widened(array: Array) -> Array:
    """float32 as float64; any other array as it is."""
    return array.astype(np.float64) if array.dtype == np.float32 else array


def flat(arrays: Sequence[Array]) -> Array:
    """The arrays end to end, as one float64 vector."""
    return np.concatenate(arrays, axis=None, dtype=np.float64) if arrays else np.zeros(0)


def _split_like(vector: Array, values: Sequence[Value]) -> list[Array]:
    """The reverse of `flat`: an array in the shape of each value."""
    ends = np.cumsum([math.prod(value.shape) for value in values], dtype=int)
    return [piece.reshape(value.shape) for piece, value in zip(np.split(vector, ends), values)]
