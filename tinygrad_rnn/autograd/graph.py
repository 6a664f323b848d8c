"""The recorded graph, and the walk back through it.

Running an op leaves a `Node`, which points at the `Value`s that went in. Each `Value` that comes
out points at the node. Every pointer leads into the past, so there are no cycles, and a graph is
freed as soon as its last tensor is. The graph knows no op and no `Tensor`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from operator import attrgetter
from threading import Lock
from typing import Any

import numpy as np

from .arrays import Array, Vjp, unbroadcast
from .mistakes import Marked, check_gradients_cleared, check_weights_unchanged
from .scope import Step, current_step

_clock = count()
_one_thread_at_a_time = Lock()


class Node:
    """One use of one op. `vjp` holds whatever the op saved, and is None once backward has freed it."""

    __slots__ = ("inputs", "op", "order", "several_results", "step", "vjp")

    def __init__(self, op: str, inputs: list["Value"], result: Any, vjp: Vjp | None) -> None:
        self.op, self.inputs, self.vjp = op, inputs, vjp
        self.several_results = [(y.shape, y.dtype) for y in result] if type(result) is tuple else None
        self.order = next(_clock)
        self.step: Step | None = current_step.get()

    def pull_back(self, grads: dict[int, Array]) -> Sequence[Any]:
        """From the gradients of the results, by position, to those of the inputs. An unused result's is 0."""
        assert self.vjp is not None
        if self.several_results is None:
            return self.vjp(grads[0])
        return self.vjp(tuple([grads[i] if i in grads else np.zeros(*y) for i, y in enumerate(self.several_results)]))


class Value(Marked):
    """A tensor's place in the graph: result `index` of `node`, or a leaf if `node` is None."""

    __slots__ = ("dtype", "grad", "index", "node", "requires_grad", "retains", "shape")

    def __init__(self, array: Array, node: Node | None = None, index: int = 0) -> None:
        self.node, self.index = node, index
        self.shape, self.dtype = array.shape, array.dtype
        self.requires_grad = node is not None
        self.retains = node is None  # whether backward() leaves it a `.grad`
        self.grad: Array | None = None
        self.remember(array)


class Total:
    """A value's gradient: the sum of what each of its uses sends back.

    That is all that weight sharing needs. A recurrent weight is used once per step, so dW = Σ_t dW_t.
    """

    sum: Array | None = None

    def add(self, grad: Array) -> None:
        self.sum = grad if self.sum is None else self.sum + grad


def ancestors(values: Iterable[Value], maker: Callable[[Value], Any] = attrgetter("node")) -> list[Any]:
    """Every node that the values came from, latest first. The walk ends where `maker` gives None.

    A node is always younger than its inputs, so in this order it comes after all that used it.
    """
    found: set[Node] = set()
    stack = list(values)
    while stack:
        node = maker(stack.pop())
        if node is not None and node not in found:
            found.add(node)
            stack += node.inputs
    return sorted(found, key=attrgetter("order"), reverse=True)


def gradients(root: Value, seed: Array, retain_graph: bool) -> dict[Value, Array]:
    """The chain rule as a loop. Returns the gradients of the leaves, and of the values that keep theirs.

    Nothing here knows about time. BPTT is this loop, run on a graph that happens to be unrolled.
    """
    nodes: list[Node] = ancestors([root])
    check_not_freed(nodes)
    check_weights_unchanged(nodes, retain_graph)
    # For each node, the totals of its results. Those of the leaves are under None.
    totals: dict[Node | None, dict[Value, Total]] = defaultdict(partial(defaultdict, Total))
    totals[root.node][root].add(seed)
    kept: dict[Value, Array] = {}

    for node in nodes:
        # Everything that used this node's results has had its turn, so their totals are whole.
        if node in totals:
            upstream: dict[int, Array] = {}
            for value, total in totals.pop(node).items():
                upstream[value.index] = grad = np.asarray(total.sum, value.dtype)
                if value.retains or value.shown is not None:
                    kept[value] = grad.copy()
            for value, grad in zip(node.inputs, node.pull_back(upstream)):
                if value.requires_grad and grad is not None:
                    totals[value.node][value].add(unbroadcast(grad, value.shape, node.op))
        if not retain_graph:
            node.vjp = None

    for leaf, total in totals[None].items():
        kept[leaf] = np.asarray(total.sum, leaf.dtype)
    return kept


def backward(root: Value, seed: Array, retain_graph: bool) -> None:
    """Add this pass's gradients to those already stored. A pass that fails stores nothing."""
    grads = gradients(root, seed, retain_graph)
    check_gradients_cleared(grads)
    with _one_thread_at_a_time:
        for value, grad in grads.items():
            value.grad = grad if value.grad is None else np.asarray(value.grad + grad)
        root.remember_seed(seed)


def check_not_freed(nodes: list[Node]) -> None:
    for node in nodes:
        if node.vjp is None:
            place = f"{node.op} at {node.step}" if node.step else node.op
            raise RuntimeError(
                f"backward() reached {place}, whose graph an earlier backward() has freed.\n"
                "Carrying a hidden state between chunks? Cut the graph first: state = tr.detach(state).\n"
                "Two losses on one graph, with no update between them? Pass retain_graph=True the first time."
            )
