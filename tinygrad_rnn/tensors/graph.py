"""The engine's graph, with what pictures and messages keep on it. No gradient depends on any of this."""

import sys
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..autograd import graph
from ..autograd.ops import Array
from .scope import Step

SMALL = 64  # values and gradients up to this many elements stay in the graph, to be drawn


class Node(graph.Node):
    inputs: Sequence["Value"]


class Value(graph.Value):
    """Its `grad` is a tensor. The rest is set only where it is needed, so that making a value costs no more."""

    node: Node | None
    name: str | None = None
    step: Step | None = None
    retains_grad = False  # whether backward() leaves it a `grad` although it is no leaf
    seed: Array | None = None  # what backward() was started with here; a trace starts from the same
    shown: Array | None = None  # the numbers, if they are few or are a weight's
    shown_grad: Array | None = None
    from_softmax = False
    is_noise = False  # a dropout mask, which a trace does not take for an input
    is_last_state = False  # a layer's h_n, which a trace does not take for an output
    was_read = False  # by item(), as a loss that is logged is
    grad_use = "unused"  # what has happened to a weight's gradient since it was cleared: see `mistakes`

    def __str__(self) -> str:
        return f"{super().__str__()} at {self.step}" if self.step else super().__str__()

    def add_seed(self, seed: Array) -> None:
        self.seed = seed if self.seed is None else np.asarray(self.seed + seed)

    def replacing(self, old: "Value") -> "Value":
        """A tensor that is changed in place gets a new value, but keeps its name and its `.grad`."""
        self.name, self.grad, self.retains_grad = old.name, old.grad, old.retains_grad
        old.retains_grad = False
        return self

    if sys.platform == "emscripten":

        def __del__(self) -> None:
            """Pyodide frees a graph by recursion, and dies after a few hundred steps. So free it with a loop."""
            is_outermost = not _to_free
            _to_free.extend([None, self.node] if is_outermost else [self.node])  # None stays until the loop ends
            self.node = None
            while is_outermost and _to_free:
                _to_free.pop()


_to_free: list[Node | None] = []


def ancestors(values: Iterable[Value], producer: Callable[[Value], Any] = attrgetter("node")) -> list[Any]:
    """Every node that the values came from, latest first. The walk ends where `producer` gives None."""
    found: set[Node] = set()
    stack = list(values)
    while stack:
        node = producer(stack.pop())
        if node is not None and node not in found:
            found.add(node)
            stack += node.inputs
    return sorted(found, key=attrgetter("order"), reverse=True)
