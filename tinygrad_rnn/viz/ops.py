"""Ops as circles and values as boxes, for the pictures that go op by op."""

from collections.abc import Sequence
from typing import Any

from ..tracing.run import Operation, Quantity
from .dot import Dot
from .scene import Line
from .style import FAINT, FORWARD, GRADIENT, INK, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour, tint
from .text import summary

_BLUE = layer_colour(0)
_FILL_AND_OUTLINE = {
    "weight": (tint(_BLUE, 0.18), _BLUE),
    "input": (INPUT_FILL, FAINT),
    "loss": (LOSS_FILL, LOSS_LINE),
    "state": (tint(_BLUE), _BLUE),
    "value": (PAPER, _BLUE),
}


def draw_op(dot: Dot, name: str, op: Operation, weights: Sequence[str] = (), **look: Any) -> None:
    """Weights that are named here are written inside the op."""
    is_a_sign = len(op.symbol) == 1
    lines = [Line(op.symbol, 14 if is_a_sign else 10), *(Line(weight, 9, _BLUE) for weight in weights)]
    if weights:
        look |= {"shape": "box", "style": "rounded,filled", "margin": 0.1}
    else:
        look |= {"shape": "circle" if is_a_sign else "ellipse", "style": "filled", "margin": 0.02}
    dot.node(name, "op", *lines, color=FORWARD, width=0.38, height=0.38, **look)


def draw_quantity(dot: Dot, name: str, quantity: Quantity, gradient_is: str = "grad", **look: Any) -> None:
    lines = []
    if quantity.name:
        lines.append(Line(quantity.name, 12, INK, bold=quantity.role != "value"))
    if quantity.shape:
        lines.append(Line(" × ".join(map(str, quantity.shape)), 9, FORWARD))
    if quantity.numbers is not None:
        lines.append(Line(summary(quantity.numbers), 10))
    if quantity.grad is not None:
        lines.append(Line(f"{gradient_is} {summary(quantity.grad)}", 10, GRADIENT))
    fill, outline = _FILL_AND_OUTLINE[quantity.role]
    if quantity.role == "value" and not quantity.name:
        outline = FAINT
    dot.node(name, quantity.role, *lines, fillcolor=fill, color=outline, height=0.3, width=0.4, **look)


def draw_edge(dot: Dot, tail: str, head: str, **look: Any) -> None:
    dot.edge(tail, head, "forward", arrowsize=0.6, **look)
