"""Backward again, over the tape: from one loss alone, from one unit of a state, or with other cuts.

This is the engine's loop with two ways to steer it. Every gradient that a trace reports comes from here.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..autograd.arrays import Array, unbroadcast
from ..autograd.graph import Total, Value
from ..autograd.watchers import Call
from .facts import facts_of
from .tape import Tape


class Totals:
    """Gradients by value. One that nothing reached is zero."""

    def __init__(self, dtype: Any = None) -> None:
        self.of: dict[Value, Total] = defaultdict(Total)
        self.dtype = dtype

    def add(self, value: Value, grad: Array) -> None:
        self.of[value].add(grad)

    def __contains__(self, value: Value) -> bool:
        return value in self.of

    def __getitem__(self, value: Value) -> Array:
        if value not in self.of:
            return np.zeros(value.shape, self.dtype or value.dtype)
        total = self.of[value]
        total.sum = np.asarray(total.sum, self.dtype or value.dtype)
        return total.sum


def passes_gradient(call: Call) -> bool:
    """Whether the run's own backward() goes through this call."""
    return call.tracked and call.vjp is not None


def pull_back(call: Call, upstream: dict[int, Array]) -> Sequence[Any]:
    """A call's VJP. A cut, if it is entered at all, lets the gradient through, to show what it stopped."""
    if call.vjp is None:
        return [upstream[0]] if facts_of(call).cuts else []
    return call.pull_back(upstream)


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
    totals = Totals(dtype)
    reached: dict[Call, list[Value]] = {}
    latest_first: list[tuple[int, Call]] = []

    def send(value: Value, grad: Array) -> None:
        if value not in totals.of and (call := tape.maker.get(value)) is not None:
            if call in reached:
                reached[call].append(value)
            elif through(call):
                reached[call] = [value]
                heapq.heappush(latest_first, (-call.order, call))
        totals.of[value].add(grad)

    for value, seed in seeds.items():
        send(value, seed)
    while latest_first:
        call = heapq.heappop(latest_first)[1]
        grads = pull_back(call, {value.index: totals[value] for value in reached.pop(call)})
        for i, (value, grad) in enumerate(zip(call.inputs, grads)):
            if grad is not None and value.dtype.kind == "f":
                grad = unbroadcast(grad, value.shape, call.op)
                if along is None or along(call, i, grad):
                    send(value, grad)
    return totals
