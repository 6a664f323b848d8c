"""One step opened up, as a textbook draws a cell."""

from typing import Any

from ..tracing import Trace
from ..tracing.analysis import Loss, Which
from ..tracing.run import Operation, Ops, Quantity
from ..tracing.views import one_step
from .dot import Dot, label
from .figure import Figure
from .ops import draw_edge, draw_op, draw_quantity
from .scene import Line
from .style import layer_colour

HEAVY = {"penwidth": 3, "color": layer_colour(0), "weight": 50}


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
    assert ops.column is not None
    title = title or f"Step {ops.column + count_from} of layer {layer + count_from if layer >= 0 else layer}, op by op"
    heading = label(Line(title, 16, bold=True), Line(" ", 6))
    dot = Dot("step", rankdir="LR", nodesep=0.3, ranksep=0.35, labelloc="t", label=heading)

    made = {i for op in ops.operations for i in op.results}
    written_inside = _weights_only_in_products(ops)
    read = {i: quantity for i, quantity in enumerate(ops.quantities) if i not in made and i not in written_inside}
    is_incoming = {i: quantity.role == "input" and "ₜ" in (quantity.name or "") for i, quantity in read.items()}
    with dot.subgraph("incoming", rank="source"):
        for i in filter(is_incoming.get, read):
            draw_quantity(dot, f"value{i}", read[i], "this step sends", group=_group(read[i]))
    for i in (i for i in read if not is_incoming[i]):
        draw_quantity(dot, f"value{i}", read[i], "this step sends")

    drawn_as = {i: f"value{i}" for i in read}  # a value with no box of its own is drawn as its op
    for number, op in enumerate(ops.operations):
        name = f"op{number}"
        weights = [ops.quantities[i].name or "W" for i in op.inputs if i in written_inside]
        draw_op(dot, name, op, weights, group=_group(op))
        for i in (i for i in op.inputs if i not in written_inside):
            look: dict[str, Any] = {"weight": 4} if drawn_as[i].startswith("op") else {}
            draw_edge(
                dot, drawn_as[i], name, **(HEAVY if op.carries_state and ops.quantities[i].carries_state else look)
            )
        for i in op.results:
            quantity = ops.quantities[i]
            drawn_as[i] = f"value{i}" if quantity.name else name
            if quantity.name:
                draw_quantity(dot, drawn_as[i], quantity, "total grad", group=_group(quantity))
                draw_edge(dot, name, drawn_as[i], **(HEAVY if quantity.carries_state else {"weight": 8}))
    return dot.figure()


def _group(item: Operation | Quantity) -> str:
    """Graphviz keeps a group in a straight line."""
    return "state" if item.carries_state else ""


def _weights_only_in_products(ops: Ops) -> set[int]:
    """Such a weight is written inside its op, as textbooks do."""
    elsewhere = {i for op in ops.operations if not op.is_product for i in op.inputs}
    return {i for i, quantity in enumerate(ops.quantities) if quantity.role == "weight" and i not in elsewhere}
