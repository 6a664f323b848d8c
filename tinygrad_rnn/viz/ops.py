"""The pictures that go op by op, with ops as circles and values as boxes: one step, or all that a tensor came from."""

from collections import Counter, defaultdict
from collections.abc import Container
from itertools import zip_longest
from typing import Any

from ..tensors import Tensor
from ..tracing import Trace
from ..tracing.analysis import Loss, Which
from ..tracing.run import Operation, Ops, Quantity
from ..tracing.views import graph_of, one_step
from .dot import Dot, label
from .figure import Figure
from .scene import Line
from .style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from .text import summary

BLUE = layer_colour(0)
HEAVY = {"penwidth": 3, "color": BLUE, "weight": 50}
FILL_AND_OUTLINE = {
    "weight": (tint(BLUE, 0.18), BLUE),
    "input": (INPUT_FILL, FAINT),
    "loss": (LOSS_FILL, LOSS_LINE),
    "state": (tint(BLUE), BLUE),
    "value": (PAPER, BLUE),
}


def graph(tensor: Tensor, run: Trace | None = None) -> Figure:
    """Draw every op that `tensor` came from, with names, shapes, values and gradients.

    The graph itself keeps the numbers of leaves and of small tensors. Give the trace for all of them, and
    for what each use of a shared tensor sends back.
    """
    return _drawn(Dot("graph_of_ops", rankdir="LR", nodesep=0.2, ranksep=0.28), graph_of(tensor, run))


def step(
    run: Trace, t: int, layer: int = 0, *, of: Which = None, loss: Loss = None, title: str | None = None,
    count_from: int = 0,
) -> Figure:  # fmt: skip
    """Open up one cell of the grid. Values named with `.named()` get a box; a state's way through that
    meets no weight, such as an LSTM's c, is drawn heavy.

    What the step makes shows its whole gradient, and what it reads shows what this one step sends back to it.
    `of` and `loss` are as in `Trace`. `count_from=1` numbers the title as textbooks do.
    """
    ops = one_step(run, t, layer, of, loss)
    title = title or f"Step {ops.column + count_from} of layer {ops.depth + count_from}, op by op"
    heading = label(Line(title, 16, bold=True), Line(" ", 6))
    dot = Dot("step", rankdir="LR", nodesep=0.3, ranksep=0.35, labelloc="t", label=heading)
    # As in textbooks, a weight that is only used in products is written inside them.
    weights = {i for i, quantity in enumerate(ops.quantities) if quantity.role == "weight"}
    weights -= {i for op in ops.operations if not op.is_product for i in op.inputs}
    unnamed = {i for op in ops.operations for i in op.results if not ops.quantities[i].name}
    return _drawn(dot, ops, weights | unnamed, read="this step sends", made="total grad")


def _drawn(dot: Dot, ops: Ops, without_a_box: Container[int] = (), read: str = "grad", made: str = "grad") -> Figure:
    """`read` and `made` are the words for the gradients of what the ops read, and of what they make."""
    quantities, maker = ops.quantities, {i: number for number, op in enumerate(ops.operations) for i in op.results}
    leaves = [i for i in range(len(quantities)) if i not in maker and i not in without_a_box]
    for i in leaves:
        _draw_quantity(dot, f"value{i}", quantities[i], read)
    dot.subgraph("incoming", [f"value{i}" for i in leaves if "ₜ" in (quantities[i].name or "")], rank="source")

    uses, by_step = Counter(i for op in ops.operations for i in op.inputs), defaultdict(list)
    for number, op in enumerate(ops.operations):
        name, inside = f"op{number}", [i for i in op.inputs if i in without_a_box and i not in maker]
        _draw_op(dot, name, op, [quantities[i].name or "W" for i in inside])
        by_step[op.step].append(name)
        for i, sent in (pair for pair in zip_longest(op.inputs, op.sent) if pair[0] not in inside):
            look: dict[str, Any] = {"weight": 4} if i in without_a_box else {}
            if sent is not None and uses[i] > 1:  # the terms of its sum
                look["label"] = label(Line(f" grad {summary(sent)} ", 10, GRADIENT))
            look |= HEAVY if op.carries_state and quantities[i].carries_state else {}
            look |= {"color": FAINT} if op.step and i in leaves else {}
            dot.edge(f"op{maker[i]}" if i in without_a_box else f"value{i}", name, "forward", arrowsize=0.6, **look)
        for i in (i for i in op.results if i not in without_a_box):
            _draw_quantity(dot, f"value{i}", quantities[i], made)
            by_step[op.step].append(f"value{i}")
            look = HEAVY if quantities[i].carries_state else {"weight": 8}
            dot.edge(name, f"value{i}", "forward", arrowsize=0.6, **look)
    for rank, (t, layer) in enumerate(filter(None, by_step)):
        heading = label(Line(f"step {t} of layer {layer}", 11, layer_colour(layer)))
        look = {"label": heading, "style": "rounded,filled", "color": tint(layer_colour(layer))}
        dot.subgraph(f"cluster_{rank}", by_step[t, layer], **look)
    return dot.figure()


def _draw_op(dot: Dot, name: str, op: Operation, weights: list[str]) -> None:
    is_a_sign = len(op.symbol) == 1
    lines = [Line(op.symbol, 14 if is_a_sign else 10), *(Line(weight, 9, BLUE) for weight in weights)]
    oval = {"shape": "circle" if is_a_sign else "ellipse", "style": "filled", "margin": 0.02}
    look = {"margin": 0.1} if weights else oval
    dot.node(name, "op", *lines, color=FORWARD, width=0.38, height=0.38, group=_group(op), **look)


def _draw_quantity(dot: Dot, name: str, quantity: Quantity, gradient_is: str) -> None:
    lines = []
    if quantity.name:
        lines.append(Line(quantity.name, 12, INK, bold=quantity.role != "value"))
    if quantity.shape:
        lines.append(Line(" × ".join(map(str, quantity.shape)), 9, FORWARD))
    if quantity.numbers is not None:
        lines.append(Line(summary(quantity.numbers), 10))
    if quantity.grad is not None:
        lines.append(Line(f"{gradient_is} {summary(quantity.grad)}", 10, GRADIENT))
    fill, outline = FILL_AND_OUTLINE[quantity.role]
    outline = FAINT if quantity.role == "value" and not quantity.name else outline
    dot.node(name, quantity.role, *lines, fillcolor=fill, color=outline, height=0.3, width=0.4, group=_group(quantity))


def _group(item: Operation | Quantity) -> str:
    """Graphviz keeps a group in a straight line."""
    return "state" if item.carries_state else ""
