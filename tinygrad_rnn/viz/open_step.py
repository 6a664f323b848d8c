"""One step opened up, as a textbook draws a cell."""

from ..autograd.arrays import Array
from ..autograd.graph import Node, Value
from ..tracing import Trace
from ..tracing.cells import Cell
from ..tracing.tape import MATRIX_PRODUCTS, Call
from ..tracing.trace import Loss, Part, checked
from .dot import Dot, Line, label
from .figure import Figure
from .ops import OpDrawing, check_size
from .style import layer_colour


def step(run: Trace, t: int, layer: int = 0, *, of: Part = None, loss: Loss = None, title: str | None = None) -> Figure:
    """Open up one cell of the grid. Values named with `.named()` get a box; a state's way through that
    meets no weight, such as an LSTM's c, is drawn heavy. `of` and `loss` are as in `Trace`."""
    flow = checked(run)._flow_to_draw(loss)
    grid = flow.grid if flow else run._grid
    cell, tape = run._cell(t, layer, of, grid), run._tape
    check_size(len(cell.calls), len(cell.ports))
    drawing = OpDrawing(
        Dot("step", rankdir="LR", nodesep=0.3, ranksep=0.35, labelloc="t",
            label=label(Line(title or f"Step {cell.column} of layer {layer}, op by op", 16, bold=True), Line(" ", 6))),
        tape.data.get,
        lambda value: flow.totals[value] if flow and value.dtype.kind == "f" else None,
    )  # fmt: skip
    heavy, weights = _highways(cell), set(grid.band_of[cell].weights)
    incoming = {value: f"{name}ₜ₋₁" for name, value in cell.before.items() if value in cell.ports}
    incoming |= {value: "xₜ" for value in [*grid.inputs(cell), cell.x] if value in cell.ports and value}
    outgoing = {value: f"{name}ₜ" for name, value in cell.computed.items()}

    def grad_sent(value: Value) -> Array | None:
        return flow.sent[cell][value] if flow and value.dtype.kind == "f" else None

    with drawing.dot.subgraph("incoming", rank="source"):
        for value, name in incoming.items():
            drawing.value(value, "input", name, grad_sent, group="state" if value in heavy else "")
    for value in cell.ports:
        if value in weights and not _only_in_products(cell, value):
            drawing.value(value, "weight", None, grad_sent)
        elif value not in incoming and value not in weights:
            drawing.value(value, "input", None, lambda _: None)
    source: dict[Value, Node | Value] = {}
    for call in cell.calls:
        inside = [value for value in call.inputs if value in weights and _only_in_products(cell, value)]
        drawing.op(call, [value.name or "W" for value in inside], group="state" if call in heavy else "")
        for value in call.inputs:
            if value not in inside:
                close = {"weight": 4} if value in source else {}
                drawing.edge(source.get(value, value), call, **(close | _heavy_if(value in heavy and call in heavy)))
        for value in call.results:
            if value.name or value in outgoing:
                kind = "state" if value in outgoing else "value"
                drawing.value(value, kind, outgoing.get(value), group="state" if value in heavy else "")
                drawing.edge(call, value, **({"weight": 8} | _heavy_if(value in heavy)))
            else:
                source[value] = call
    return drawing.dot.figure()


def _highways(cell: Cell) -> set[Value | Call]:
    """The ops and values on each state's ways from step to step that only add and scale."""
    heavy: set[Value | Call] = set()
    for name, start in cell.before.items():
        ahead: set[Value | Call] = {start}
        for call in cell.calls:
            if call.op in ("add", "sub", "mul") and not ahead.isdisjoint(call.inputs):
                ahead.update([call, *call.results])
        behind = ahead.intersection([cell.computed.get(name)])
        for call in reversed(cell.calls):
            if call in ahead and not behind.isdisjoint(call.results):
                behind.update([call, *(value for value in call.inputs if value in ahead)])
        heavy |= behind
    return heavy


def _heavy_if(heavy: bool) -> dict[str, object]:
    return {"penwidth": 3, "color": layer_colour(0), "weight": 50} if heavy else {}


def _only_in_products(cell: Cell, weight: Value) -> bool:
    """Such a weight is written inside its op, as textbooks do."""
    return all(call.op in MATRIX_PRODUCTS for call in cell.calls if weight in call.inputs)
