"""Graphs drawn op by op: all that a tensor came from, or one step opened up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..autograd.graph import Node, Value
from ..autograd.scope import Step
from ..autograd.sums import Array, Gradient
from ..autograd.tensor import Tensor
from ..tracing import Trace
from ..tracing.cells import Cell
from ..tracing.tape import MATRIX_PRODUCTS, Call, Tape, Totals
from ..tracing.trace import Loss, Part, checked
from .dot import Dot, Line, label
from .figure import Figure
from .style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, layer_colour, tint
from .text import summary

MOST_OPS = 300
SYMBOLS = {"add": "+", "sub": "−", "mul": "×", "div": "÷", "matmul": "@", "sigmoid": "σ", "chunk": "split"}
Lookup = Callable[[Value], Array | None]


def graph(tensor: Tensor, run: Trace | None = None) -> Figure:
    """Draw every op that `tensor` came from, with names, shapes, values and gradients.

    The graph itself keeps the numbers of leaves and of small tensors. Give the trace for all of them, and
    for what each use of a shared tensor sends back.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"graph() draws a tensor, not a {type(tensor).__name__}. For a trace, use viz.unrolled.")
    nodes: dict[Node, None] = {}
    values, stack = {tensor._value: None}, [tensor._value]
    while stack:
        node = stack.pop().node
        if node is not None and node not in nodes:
            nodes[node] = None
            _check_size(len(nodes), len(values) + len(node.inputs))
            values.update(dict.fromkeys(node.inputs))
            stack += node.inputs

    data = {**(run._tape.data if run else {}), tensor._value: tensor._array}
    grads, by_use = _replayed(run._tape) if run else (Totals(), {})
    uses = Counter(value for node in nodes for value in node.inputs)
    drawing = _Drawing(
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
                    drawing.value(value, "loss" if value is tensor._value else "value")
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


def step(run: Trace, t: int, layer: int = 0, *, of: Part = None, loss: Loss = None, title: str | None = None) -> Figure:
    """Open up one cell of the grid. Values named with `.named()` get a box; a state's way through that
    meets no weight, such as an LSTM's c, is drawn heavy. `of` and `loss` are as in `Trace`."""
    flow = checked(run)._flow_to_draw(loss)
    grid = flow.grid if flow else run._grid
    cell, tape = run._cell(t, layer, of, grid), run._tape
    _check_size(len(cell.calls), len(cell.ports))
    drawing = _Drawing(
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


class _Drawing:
    """Names nodes in the order they are drawn, so that the same graph always gives the same DOT."""

    def __init__(self, dot: Dot, data: Lookup, grad: Lookup) -> None:
        self.dot, self.data, self.grad = dot, data, grad
        self.names: dict[Node | Value, str] = {}

    def _name(self, item: Node | Value) -> str:
        return self.names.setdefault(item, f"n{len(self.names)}")

    def op(self, node: Node, weights: Sequence[str] = (), **look: str) -> None:
        symbol = SYMBOLS.get(node.op, node.op)
        lines = [Line(symbol, 14 if len(symbol) == 1 else 10), *(Line(name, 9, layer_colour(0)) for name in weights)]
        shape = "box" if weights else "circle" if len(symbol) == 1 else "ellipse"
        style = "rounded,filled" if weights else "filled"
        size = {"margin": 0.1 if weights else 0.02, "width": 0.38, "height": 0.38}
        self.dot.node(self._name(node), "op", *lines, shape=shape, style=style, color=FORWARD, **size, **look)

    def value(self, value: Value, kind: str, name: str | None = None, grad: Lookup | None = None, **look: Any) -> None:
        data, gradient, name = self.data(value), (grad or self.grad)(value), name or value.name
        lines = [Line(name, 12, INK, bold=kind != "value")] if name else []
        lines += [Line(" × ".join(map(str, value.shape)), 9, FORWARD)] if value.shape else []
        lines += [] if data is None else [Line(summary(data), 10)]
        lines += [] if gradient is None else [Line(f"grad {summary(gradient)}", 10, GRADIENT)]
        blue = layer_colour(0)
        fill, line = {
            "weight": (tint(blue, 0.18), blue), "input": (INPUT_FILL, FAINT), "loss": (LOSS_FILL, LOSS_LINE),
            "state": (tint(blue), blue), "value": ("white", blue if name else FAINT),
        }[kind]  # fmt: skip
        self.dot.node(self._name(value), kind, *lines, fillcolor=fill, color=line, height=0.3, width=0.4, **look)

    def edge(self, tail: Node | Value, head: Node | Value, **look: object) -> None:
        self.dot.edge(self.names[tail], self.names[head], "forward", arrowsize=0.6, **look)


def _replayed(tape: Tape) -> tuple[Totals, dict[tuple[Value, Value], list[Totals]]]:
    """The gradient of each value, and what comes back to it from each use, by that op's output."""
    by_use: dict[tuple[Value, Value], list[Totals]] = defaultdict(list)

    def note(call: Call, value: Value, grad: Gradient) -> bool:
        share = Totals()
        share.add(value, grad, call.op)
        for output in call.results:
            by_use[output, value].append(share)
        return True

    return tape.replay(tape.seeds(), lambda call: call.passes_gradient, note), by_use


def _check_size(ops: int, values: int) -> None:
    if ops > MOST_OPS or values > 4 * MOST_OPS:
        raise ValueError(
            f"This graph has more than {MOST_OPS} ops or {4 * MOST_OPS} tensors, too many to read one by one. "
            "Record it with tr.trace_steps(), and draw the grid with viz.unrolled(run)."
        )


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
