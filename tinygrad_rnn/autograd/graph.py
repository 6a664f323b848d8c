"""The recorded graph, and the walk back through it.

Running an op leaves a `Node`, which points at the `Value`s that went in. Each `Value` that comes
out points at the node. Every pointer leads into the past, so there are no cycles, and a graph is
freed as soon as its last tensor is. The graph knows no op and no `Tensor`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from .scope import Step, current_step
from .sums import Array, Gradient, Shape, Total, added, finished

Vjp: TypeAlias = Callable[[Any], Sequence[Gradient | None]]

SMALL = 64  # values and gradients up to this many elements stay in the graph, to be drawn
_clock = count()


class Node:
    """One run of one op. `vjp` holds whatever the op saved, and is None once backward has freed it."""

    __slots__ = ("inputs", "op", "order", "outputs", "step", "vjp")

    def __init__(self, op: str, inputs: list["Value"], result: Any, vjp: Vjp | None) -> None:
        self.op, self.inputs, self.vjp = op, inputs, vjp
        self.outputs = [(y.shape, y.dtype) for y in result] if type(result) is tuple else None
        self.order = next(_clock)
        self.step: Step | None = current_step.get()

    def pull_back(self, grads: dict[int, Array]) -> Sequence[Gradient | None]:
        """From the gradients of the outputs, by position, to those of the inputs."""
        assert self.vjp is not None
        if self.outputs is None:
            return self.vjp(grads[0])
        return self.vjp(tuple(grads[i] if i in grads else np.zeros(*y) for i, y in enumerate(self.outputs)))


class Value:
    """A tensor's place in the graph: output `index` of `node`, or a leaf if `node` is None."""

    __slots__ = ("dtype", "grad", "index", "name", "node", "requires_grad", "retains", "seed", "shape", "shown")

    def __init__(self, data: Array, node: Node | None = None, index: int = 0) -> None:
        self.node, self.index = node, index
        self.shape: Shape = data.shape
        self.dtype: np.dtype[Any] = data.dtype
        self.requires_grad = node is not None
        self.retains = node is None  # whether `.grad` is the user's to read
        self.grad: Array | None = None
        self.seed: Array | None = None  # what backward() was started with here, if it was
        self.name: str | None = None
        self.shown: Array | None = data.copy() if data.size <= SMALL else None  # a view would hold its base


def ancestors(roots: Iterable[Value]) -> list[Node]:
    """Every node that the roots came from, latest first.

    A node is always younger than its inputs, so in this order it comes after all that used it.
    """
    found: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop().node
        if node is not None and node not in found:
            found.add(node)
            stack += node.inputs
    return sorted(found, key=attrgetter("order"), reverse=True)


def gradients(root: Value, seed: Array, retain_graph: bool) -> dict[Value, Array]:
    """The chain rule as a loop. Returns the gradients of the leaves, and of the values that keep theirs.

    Nothing here knows about time. BPTT is this loop, run on a graph that happens to be unrolled.
    """
    nodes = ancestors([root])
    for node in nodes:
        if node.vjp is None:
            raise RuntimeError(
                f"backward() reached {node.op}{f' at {node.step}' if node.step else ''}, whose graph an "
                "earlier backward() has freed.\nCarrying a hidden state between chunks? Cut the graph first: "
                "state = tr.detach(state).\nGoing through one graph twice? Pass retain_graph=True the first time."
            )

    sums: dict[Value, Total] = {root: seed}
    reached: dict[Node | None, list[Value]] = defaultdict(list, {root.node: [root]})
    kept: dict[Value, Array] = {}

    for node in nodes:
        upstream: dict[int, Array] = {}
        for output in reached.pop(node, ()):  # everything that used it has had its turn: the sum is whole
            upstream[output.index] = finished(sums.pop(output), output.shape, output.dtype)
            if output.retains or output.shown is not None:
                kept[output] = upstream[output.index].copy()
        for value, grad in zip(node.inputs, node.pull_back(upstream) if upstream else ()):
            if value.requires_grad and grad is not None:
                total = sums.get(value)
                sums[value] = added(total, grad, value.shape, node.op)
                if total is None:
                    reached[value.node].append(value)
        if not retain_graph:
            node.vjp = None

    return kept | {leaf: finished(total, leaf.shape, leaf.dtype) for leaf, total in sums.items()}


def backward(root: Value, seed: Array, retain_graph: bool) -> None:
    """Add this pass's gradients to those already stored. A pass that fails stores nothing."""
    for value, grad in gradients(root, seed, retain_graph).items():
        value.grad = grad if value.grad is None else np.asarray(value.grad + grad)
    root.seed = seed if root.seed is None else np.asarray(root.seed + seed)
