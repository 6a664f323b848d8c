"""All that a tensor came from, op by op."""

from collections import Counter, defaultdict
from typing import Any

from ..tensors import Tensor
from ..tracing import Trace
from ..tracing.views import graph_of
from .dot import Dot, label
from .figure import Figure
from .ops import draw_edge, draw_op, draw_quantity
from .scene import Line
from .style import FAINT, GRADIENT, layer_colour, tint
from .text import summary


def graph(tensor: Tensor, run: Trace | None = None) -> Figure:
    """Draw every op that `tensor` came from, with names, shapes, values and gradients.

    The graph itself keeps the numbers of leaves and of small tensors. Give the trace for all of them, and
    for what each use of a shared tensor sends back.
    """
    quantities, operations, *_ = graph_of(tensor, run)
    dot = Dot("graph_of_ops", rankdir="LR", nodesep=0.2, ranksep=0.28)
    leaves = [i for i, quantity in enumerate(quantities) if quantity.role in ("input", "weight")]
    for i in leaves:
        draw_quantity(dot, f"value{i}", quantities[i])

    by_step: dict[tuple[int, int] | None, list[int]] = defaultdict(list)
    for number, op in enumerate(operations):
        by_step[op.step].append(number)
    for rank, (step, numbers) in enumerate(by_step.items()):
        with dot.subgraph(f"cluster_{rank}", **_cluster(*step)) if step else dot.subgraph("outside"):
            for number in numbers:
                draw_op(dot, f"op{number}", operations[number])
                for i in operations[number].results:
                    draw_quantity(dot, f"value{i}", quantities[i])

    uses = Counter(i for op in operations for i in op.inputs)
    for number, op in enumerate(operations):
        for i, sent in zip(op.inputs, op.sent):
            look = {"color": FAINT} if i in leaves and len(by_step) > 1 else {}
            if sent is not None and uses[i] > 1:  # the terms of its sum
                look["label"] = label(Line(f" grad {summary(sent)} ", 10, GRADIENT))
            draw_edge(dot, f"value{i}", f"op{number}", **look)
        for i in op.results:
            draw_edge(dot, f"op{number}", f"value{i}")
    return dot.figure()


def _cluster(t: int, layer: int) -> dict[str, Any]:
    colour = layer_colour(layer)
    heading = label(Line(f"step {t} of layer {layer}", 11, colour))
    return {"label": heading, "style": "rounded,filled", "color": tint(colour)}
