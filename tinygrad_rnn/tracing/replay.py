"""Backward again, over the tape: from one loss alone, from one unit of a state, or with other cuts.

It is the engine's own loop, steered. Every gradient that a trace reports comes from here.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..autograd.graph import gradients, unbroadcast
from ..tensors import Array, Value
from ..tensors.ops import cast
from ..tensors.watchers import Call
from .facts import facts_of
from .tape import Tape


class Totals:
    """Gradients by value. One that nothing reached is zero."""

    def __init__(self, dtype: Any = None) -> None:
        self.of: dict[Value, Array] = {}
        self.dtype = dtype

    def add(self, value: Value, grad: Array) -> None:
        self.of[value] = self.of[value] + grad if value in self.of else grad

    def __contains__(self, value: Value) -> bool:
        return value in self.of

    def __getitem__(self, value: Value) -> Array:
        if value not in self.of:
            return np.zeros(value.shape, self.dtype or value.dtype)
        self.of[value] = np.asarray(self.of[value], self.dtype or value.dtype)
        return self.of[value]


def passes_gradient(call: Call) -> bool:
    """Whether the run's own backward() goes through this call."""
    return call.tracked and call.vjp is not None


@np.errstate(all="ignore")  # an exploding gradient is a result here, not an accident
def replay(
    tape: Tape,
    seeds: Mapping[Value, Array],
    through: Callable[[Call], bool] = passes_gradient,
    along: Callable[[Call, int, Array], bool] | None = None,
    dtype: Any = None,
) -> Totals:
    """Enter only the calls that `through` allows. `along(call, i, grad)` is shown each gradient on its way to
    input i, and says whether it may go on."""
    entered: dict[Call | None, Call | None] = {None: None}

    def producer(value: Value) -> Call | None:
        call = tape.producer.get(value)
        if call is not None and call not in entered:
            entered[call] = _crossable(call) if through(call) else None
        return entered[call]

    def follow(call: Call, i: int, grad: Array) -> bool:
        value = call.inputs[i]
        if value.dtype.kind != "f":
            return False
        return along is None or along(getattr(call, "cut", call), i, unbroadcast(grad, value.shape, call.op))

    totals = Totals(dtype)
    seeds = {value: np.asarray(seed, dtype or value.dtype) for value, seed in seeds.items()}
    totals.of = dict(gradients(seeds, producer, follow))
    return totals


def _crossable(call: Call) -> Call | None:
    """A cut, if it is entered at all, lets the gradient through, to show what it stopped."""
    if call.vjp is not None:
        return call
    if not facts_of(call).cuts:
        return None
    bridge = Call(call.op, call.inputs, lambda g: (g,), None)
    bridge.order, bridge.cut = call.order, call  # type: ignore[attr-defined]
    return bridge


def join_stages(tape: Tape, seeds: dict[Value, Array]) -> dict[Value, Array]:
    """The seeds that are losses. `h.backward(cut.grad)` is none: it hands a gradient across a cut, which then counts
    as open."""
    cuts = [call for value in seeds for call in tape.readers[value] if facts_of(call).cuts]
    if cuts := [call for call in cuts if call.results[0].requires_grad]:
        arrived = replay(tape, seeds)
        for call in cuts:
            value, seed = call.inputs[0], seeds[call.inputs[0]]
            if np.allclose(arrived[call.results[0]], seed, rtol=1e-3, atol=1e-3 * abs(seed).max()):
                call.function, call.options, call.vjp = cast, {"dtype": value.dtype}, lambda g: (g,)
                value.seed = None
    return tape.seeds()
