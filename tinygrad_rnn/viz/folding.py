"""The recurrence folded up: each layer as one cell with its loop."""

from collections import defaultdict

from ..tracing import Trace
from ..tracing.run import Link, Run
from ..tracing.views import as_run
from .dot import Dot, label
from .figure import Figure
from .headings import layer_heading
from .scene import Line
from .style import FAINT, FORWARD, INPUT_FILL, LOSS_FILL, LOSS_LINE, PAPER, layer_colour


def folded(run: Trace | Run) -> Figure:
    """Draw the links of the grid with time left out. What one step hands to the next becomes a loop."""
    data = as_run(run)
    dot = Dot("folded", rankdir="BT", nodesep=0.7, ranksep=0.55)
    for number, layer in enumerate(data.layers):
        cells = [data.cells[cell] for cell in layer.cells]
        state = Line(", ".join(f"{part}ₜ" for part in cells[0].states), 15, PAPER)
        lines = layer_heading(data, layer, count_from=0)
        dot.node(f"cell_{number}", "cell", state, *lines, fillcolor=layer_colour(number), penwidth=0, margin=0.16)
        if any(cell.inputs for cell in cells):
            dot.node(f"input_{layer.columns.start}", "input", Line("xₜ", 13), fillcolor=INPUT_FILL, color=FAINT)
            dot.edge(f"input_{layer.columns.start}", f"cell_{number}", "forward")
    if data.outputs:
        is_loss = all(output.loss is not None for output in data.outputs.values())
        text = ("L" if is_loss else "y") + ("ₜ" if len(data.outputs) > 1 else "")
        dot.node("output", "loss" if is_loss else "output", Line(text, 13), fillcolor=LOSS_FILL, color=LOSS_LINE)

    edges: dict[tuple[int, str, bool], dict[str, None]] = defaultdict(dict)
    for link in data.links:
        head = f"cell_{data.cells[link.target].layer}" if link.target in data.cells else "output"
        edges[data.cells[link.source].layer, head, link.kind == "state"][_what_it_carries(data, link)] = None
    for (source, head, is_state), texts in edges.items():
        look = {"penwidth": 2.2, "color": layer_colour(source)} if is_state else {}
        dot.edge(f"cell_{source}", head, "forward", label=label(Line(f" {', '.join(texts)} ", 11, FORWARD)), **look)
    return dot.figure()


def _what_it_carries(run: Run, link: Link) -> str:
    if link.kind in ("input", "output"):
        return f"{link.state_name}ₜ"
    if link.kind != "state":
        return link.kind
    source, target = run.cells[link.source], run.cells[link.target]
    if source.layer != target.layer:
        return f"last {link.state_name}"
    return link.state_name + ("ₜ₋₁" if source.column < target.column else "ₜ₊₁")
