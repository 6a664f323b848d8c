"""Ops as circles and values as boxes, for the pictures that go op by op."""

from collections.abc import Callable, Sequence
from typing import Any

from ..autograd.arrays import Array
from ..autograd.graph import Node, Value
from .dot import Dot, Line
from .style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, layer_colour, tint
from .text import summary

MOST_OPS = 300
SYMBOLS = {"add": "+", "sub": "−", "mul": "×", "div": "÷", "matmul": "@", "sigmoid": "σ", "chunk": "split"}
Lookup = Callable[[Value], Array | None]


class OpDrawing:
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


def check_size(ops: int, values: int) -> None:
    if ops > MOST_OPS or values > 4 * MOST_OPS:
        raise ValueError(
            f"This graph has more than {MOST_OPS} ops or {4 * MOST_OPS} tensors, too many to read one by one. "
            "Record it with tr.trace_steps(), and draw the grid with viz.unrolled(run)."
        )
