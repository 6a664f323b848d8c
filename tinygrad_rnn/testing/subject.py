"""The function under test, seen as a map from one float64 vector to another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import rng
from ..autograd import graph, ops
from ..autograd.graph import Node, Value
from ..autograd.scope import Step, current_step, current_watcher, grad_enabled, setting
from ..autograd.sums import Array
from ..autograd.tensor import Tensor, record, run, wrap
from ..nests import tensors_in


@dataclass
class Call:
    """One run of one op, with all that it takes to run it again alone."""

    op: ops.Op
    arrays: list[Array]
    options: dict[str, Any]
    step: Step | None
    wanted: list[bool]  # which inputs depend on a tensor that is being checked
    node: Node | None

    def __str__(self) -> str:
        return f"{self.op.__name__} at {self.step}" if self.step else self.op.__name__

    def alone(self) -> "Subject":
        inputs = [wrap(array) for array in self.arrays]
        checked = {f"input {i}": x for i, x in enumerate(inputs) if self.wanted[i]}
        return Subject(lambda: run(self.op, inputs, self.options), checked)


class InFloat64:
    """A watcher under which nothing is float32. Given `held` arrays, each detach returns the next of them."""

    def __init__(self, held: Sequence[Array] | None = None) -> None:
        self.held = None if held is None else iter(held)

    def run(self, op: ops.Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
        if op is ops.cast and options["dtype"] == np.float32:
            options = {"dtype": np.float64}
        result, vjp = op(*[widened(x._array) for x in inputs], **options)
        if op is ops.detach and self.held is not None:
            result = next(self.held, result)
        return record(
            op.__name__, inputs, tuple(map(widened, result)) if type(result) is tuple else widened(result), vjp
        )


class Recorder(InFloat64):
    """Also notes each op that the `sources` reach, and what each detach returned."""

    def __init__(self, sources: Sequence[Value]) -> None:
        super().__init__()
        self.reached = set(sources)
        self.calls: list[Call] = []
        self.detached: list[Array] = []

    def run(self, op: ops.Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
        outputs = super().run(op, inputs, options)
        if op is ops.detach:
            self.detached.append(outputs[0]._array)
        wanted = [x._value in self.reached for x in inputs]
        if any(wanted) and (floats := [y._value for y in outputs if y.dtype.kind == "f"]):
            arrays = [widened(x._array) for x in inputs]
            self.calls.append(Call(op, arrays, options, current_step.get(), wanted, floats[0].node))
            self.reached.update(value for value in floats if value.requires_grad)
        return outputs


class Subject:
    """`function()` as a function of the `checked` tensors, at the point `x`: by default, their present values.

    For the length of a call, each tensor lends its identity to a float64 stand-in. So it does not
    matter whether the function gets it as an argument, from a module or through a closure.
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
            self.spans[name] = slice(end, end := end + tensor.numel())
        self.x = flat([tensor._array for tensor in checked.values()]) if x is None else x
        self.leaves = [Value(array) for array in self._split(self.x)]
        for leaf, tensor in zip(self.leaves, checked.values()):
            leaf.requires_grad, leaf.name = True, tensor.name
        self.random_state = rng.get_state()
        self.recorder = Recorder(self.leaves)
        arrays, self.outputs = self._call(self.x, self.recorder, with_graph=True)
        self.y = flat(arrays)
        self.draws = rng.get_state() != self.random_state

    def at(self, x: Array) -> "Subject":
        return Subject(self.function, self.checked, self.hold_detached, x)

    def __call__(self, x: Array) -> Array:
        """The outputs at another point, which are NaN if the function is not defined there."""
        if self.draws:
            rng.set_state(self.random_state)
        try:
            y = flat(self._call(x, InFloat64(self.recorder.detached if self.hold_detached else None), False)[0])
        except (ValueError, ArithmeticError, AssertionError):
            return np.full_like(self.y, np.nan)
        return y if y.shape == self.y.shape else np.full_like(self.y, np.nan)

    def repeats(self) -> bool:
        """Whether further calls give the same outputs. Two small dropout masks may well be equal; twenty are not."""
        again = (flat(self._call(self.x, InFloat64(), True)[0]) for _ in range(20 if self.draws else 1))
        return all(np.array_equal(y, self.y, equal_nan=True) for y in again)

    def gradient(self, upstream: Array) -> Array:
        """What backward() gives for the loss upstream · y. Nothing is stored, and nothing freed."""
        pieces, end = [], 0
        for output in self.outputs:
            pieces.append(upstream[end : (end := end + int(np.prod(output.shape)))].reshape(output.shape))
        one = np.ones(())
        grads = graph.gradients(Value(one, Node("loss", self.outputs, one, lambda _: pieces)), one, retain_graph=True)
        return flat([grads[leaf] if leaf in grads else np.zeros(leaf.shape) for leaf in self.leaves])

    def calls(self) -> list[Call]:
        """The ops between the checked tensors and the outputs, in the order that backward() meets them."""
        nodes = set(graph.ancestors(self.outputs))
        return [call for call in reversed(self.recorder.calls) if call.node in nodes]

    def locate(self, index: int) -> tuple[str, tuple[int, ...]]:
        """Which element of which tensor `x[index]` is."""
        name = next(name for name, span in self.spans.items() if index < span.stop)
        return name, tuple(map(int, np.unravel_index(index - self.spans[name].start, self.checked[name].shape)))

    def _split(self, x: Array) -> list[Array]:
        return [x[span].reshape(t._array.shape) for span, t in zip(self.spans.values(), self.checked.values())]

    def _call(self, x: Array, watcher: InFloat64, with_graph: bool) -> tuple[list[Array], list[Value]]:
        lent = standing_in(self.checked.values(), self._split(x), self.leaves)
        with lent, setting(current_watcher, watcher), setting(grad_enabled, with_graph):
            outputs = [y for y in tensors_in(self.function()) if y._array.dtype.kind == "f"]
            return [y._array for y in outputs], [y._value for y in outputs]


@contextmanager
def standing_in(tensors: Iterable[Tensor], arrays: Iterable[Array], values: Iterable[Value]) -> Iterator[None]:
    """In this block the tensors have other arrays and other places in the graph, and so other `.grad`s."""
    originals = [(tensor, tensor._array, tensor._value) for tensor in tensors]
    try:
        for (tensor, _, _), array, value in zip(originals, arrays, values):
            tensor._array, tensor._value = array, value
        yield
    finally:
        for tensor, array, value in originals:
            tensor._array, tensor._value = array, value


def widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=np.float64) if arrays else np.zeros(0)
