"""All that a tensor came from, op by op."""

from collections import Counter, defaultdict

from ..autograd.arrays import Array
from ..autograd.graph import Node, Value
from ..autograd.interface import array_of, value_of
from ..autograd.scope import Step
from ..autograd.tensor import Tensor
from ..tracing import Trace
from ..tracing.tape import Call, Tape, Totals, passes_gradient
from .dot import Dot, Line, label
from .figure import Figure
from .ops import OpDrawing, check_size
from .style import FAINT, GRADIENT, layer_colour, tint
from .text import summary


def graph(tensor: Tensor, run: Trace | None = None) -> Figure:
    """Draw every op that `tensor` came from, with names, shapes, values and gradients.

    The graph itself keeps the numbers of leaves and of small tensors. Give the trace for all of them, and
    for what each use of a shared tensor sends back.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"graph() draws a tensor, not a {type(tensor).__name__}. For a trace, use viz.unrolled.")
    nodes: dict[Node, None] = {}
    values, stack = {value_of(tensor): None}, [value_of(tensor)]
    while stack:
        node = stack.pop().node
        if node is not None and node not in nodes:
            nodes[node] = None
            check_size(len(nodes), len(values) + len(node.inputs))
            values.update(dict.fromkeys(node.inputs))
            stack += node.inputs

    data = {**(run._tape.data if run else {}), value_of(tensor): array_of(tensor)}
    grads, by_use = _replayed(run._tape) if run else (Totals(), {})
    uses = Counter(value for node in nodes for value in node.inputs)
    drawing = OpDrawing(
        Dot("graph_of_ops", rankdir="LR", nodesep=0.2, ranksep=0.28),
        lambda value: data.get(value, value.shown),
        lambda value: grads[value] if value.node and value in grads.sums else value.grad,
    )
    by_step: dict[Step | None, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.order):
        by_step[node.step].append(node)
    made: dict[Node | None, list[Value]] = defaultdict(list)
    for value in sorted(values, key=lambda value: value.index):
        made[value.node].append(value)
    for value in reversed(made[None]):
        drawing.value(value, "weight" if value.requires_grad else "input")
    for number, (at, own) in enumerate(by_step.items()):
        colour = layer_colour(at.layer if at else 0)
        look = {"label": label(Line(str(at), 11, colour)), "style": "rounded,filled", "color": tint(colour)}
        with drawing.dot.subgraph(f"cluster_{number}" if at else "outside", **(look if at else {})):
            for node in own:
                drawing.op(node)
                for value in made[node]:
                    drawing.value(value, "loss" if value is value_of(tensor) else "value")
    for own in by_step.values():
        for node in own:
            for value in node.inputs:
                look = {"color": FAINT} if value.node is None and len(by_step) > 1 else {}
                shares = by_use.get((made[node][0], value))
                if shares and uses[value] > 1:  # the terms of its sum
                    look["label"] = label(Line(f" grad {summary(shares.pop(0)[value])} ", 10, GRADIENT))
                drawing.edge(value, node, **look)
            for value in made[node]:
                drawing.edge(node, value)
    return drawing.dot.figure()


def _replayed(tape: Tape) -> tuple[Totals, dict[tuple[Value, Value], list[Totals]]]:
    """The gradient of each value, and what comes back to it from each use, by that op's output."""
    by_use: dict[tuple[Value, Value], list[Totals]] = defaultdict(list)

    def note(call: Call, value: Value, grad: Array) -> bool:
        share = Totals()
        share.add(value, grad, call.op)
        for output in call.results:
            by_use[output, value].append(share)
        return True

    return tape.replay(tape.seeds(), passes_gradient, note), by_use
