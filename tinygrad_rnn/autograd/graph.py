"""The recorded graph, and the walk back through it.

Running an op leaves a `Node`, which points at the `Value`s that went in. Each `Value` that comes
out points at the node. Every pointer leads into the past, so there are no cycles, and a graph is
freed as soon as its last tensor is. The graph knows no op and no `Tensor`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from .ops import Array, Vjp

_clock = count()


class Value:
    """A tensor's place in the graph: result number `index` of `node`, or a leaf if `node` is None.

    It holds no array, so the graph keeps only the arrays that the VJPs need.
    """

    grad: Any = None  # backward() leaves a leaf's gradient here

    def __init__(self, array: Array, node: "Node | None" = None, index: int = 0) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.node, self.index = node, index
        self.requires_grad = node is not None

    def __str__(self) -> str:
        return self.node.op if self.node else "a leaf"


class Node:
    """One use of one op. `vjp` holds whatever the op saved, and is None once backward() has freed it."""

    def __init__(self, op: str, inputs: Sequence[Value], vjp: Vjp | None, result: Any) -> None:
        self.op, self.inputs, self.vjp = op, inputs, vjp
        self.order = next(_clock)
        self.several_results = [(y.shape, y.dtype) for y in result] if type(result) is tuple else None

    def pull_back(self, grads: Mapping[int, Array]) -> Sequence[Any]:
        """From the gradients of the results, by index, to those of the inputs. An unused result's is 0."""
        assert self.vjp is not None
        if self.several_results is None:
            return self.vjp(grads[0])
        return self.vjp(tuple([grads[i] if i in grads else np.zeros(*y) for i, y in enumerate(self.several_results)]))


V = TypeVar("V", bound=Value)


def input_requires_grad(node: Node, i: int, grad: Array) -> bool:
    return node.inputs[i].requires_grad


def gradients(
    seeds: Mapping[V, Array],
    producer: Callable[[V], Any] = attrgetter("node"),
    follow: Callable[[Any, int, Array], bool] = input_requires_grad,
) -> Iterator[tuple[V, Array]]:
    """The chain rule as a loop. It starts from the gradients in `seeds`, and yields each value with its own.

    `producer(value)` is the node that made a value, and `follow(node, i, grad)` says whether a gradient
    goes on to a node's input i. Nothing here knows about time: BPTT is this loop on an unrolled graph.
    """
    totals: dict[Node | None, dict[V, Array]] = {None: {}}  # by producer; the leaves are under None
    latest_first: list[tuple[int, Any]] = []

    def accumulate(value: V, grad: Array) -> None:
        node = producer(value)
        if node not in totals:
            totals[node] = {}
            heappush(latest_first, (-node.order, node))
        sums = totals[node]
        # A value's gradient is the sum over its uses. A weight is used once per step, so dW = Σ_t dW_t.
        sums[value] = sums[value] + grad if value in sums else grad

    for value, seed in seeds.items():
        accumulate(value, seed)

    while latest_first:
        # Whatever used this node's results is younger, and has had its turn. So their sums are complete.
        _, node = heappop(latest_first)
        sums, upstream = totals.pop(node), {}
        for value in sums:
            if node.vjp is None:
                raise RuntimeError(FREED.format(value))
            upstream[value.index] = sums[value] = np.asarray(sums[value])
        for i, grad in enumerate(node.pull_back(upstream)):
            if grad is not None and follow(node, i, grad):
                value = node.inputs[i]
                accumulate(value, unbroadcast(grad, value.shape, node.op))
        yield from sums.items()

    yield from totals[None].items()


def unbroadcast(grad: Array, shape: tuple[int, ...], op: str) -> Array:
    """Broadcasting used each element many times, so sum the gradient over the axes that it stretched."""
    total = grad
    while len(total.shape) > len(shape):  # axes that it added in front
        total = np.add.reduce(total)
    if total.shape == shape:
        return total
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    if total.ndim == len(shape):
        total = total.sum(stretched, keepdims=True)
    if total.shape != shape:
        raise ValueError(
            f"The VJP of {op} returned a gradient of shape {grad.shape} for an input of shape {shape}. "
            "Give each gradient its input's shape, or the shape that the input was broadcast to."
        )
    return total


FREED = """backward() reached {}, whose graph an earlier backward() has freed.
Carrying a hidden state between chunks? Cut the graph first: h = h.detach(), or state = tr.detach(state).
Two losses on one graph, with no update between them? Pass retain_graph=True the first time."""
