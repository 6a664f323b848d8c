"""The recurrence folded up: each layer as one cell with its loop."""

from collections import defaultdict

from ..tracing import Trace
from ..tracing.bands import Band
from ..tracing.cells import Cell
from ..tracing.trace import checked
from .bands import band_colour, band_heading
from .dot import Dot, Line, label
from .figure import Figure
from .style import FAINT, FORWARD, INPUT_FILL, LOSS_FILL, LOSS_LINE


def folded(run: Trace) -> Figure:
    """Draw the links of the grid with time left out. What one step hands to the next becomes a loop."""
    grid, flow = checked(run)._grid, run._flow_to_draw(None)
    dot = Dot("folded", rankdir="BT", nodesep=0.7, ranksep=0.55)
    names = {band: f"cell_{number}" for number, band in enumerate(grid.bands)}
    for band, name in names.items():
        colour, cells = band_colour(grid, band), band.cells
        state = Line(", ".join(f"{part}ₜ" for part in cells[0].computed), 15, "white")
        lines = band_heading(band, band.weights, flow, count_from=0)
        dot.node(name, "cell", state, *lines, fillcolor=colour, penwidth=0, margin=0.16)
        if any(map(grid.inputs, cells)):
            given = f"input_{band.columns.start}"
            dot.node(given, "input", Line("xₜ", 13), fillcolor=INPUT_FILL, color=FAINT)
            dot.edge(given, name, "forward")
    if grid.outputs:
        text = ("L" if grid.terms.seeds else "y") + "ₜ" * (len(grid.outputs) > 1)
        dot.node(
            "output", "loss" if grid.terms.seeds else "output", Line(text, 13), fillcolor=LOSS_FILL, color=LOSS_LINE
        )

    edges: dict[tuple[Band, Band | None, bool], dict[str, None]] = defaultdict(dict)
    for link in grid.links:
        source = grid.band_of[link.source]
        target = grid.band_of[link.target] if isinstance(link.target, Cell) else None
        delay = link.target.column - link.source.column
        if target is None or delay == 0:
            text = f"{link.lane}ₜ"
        elif source is target and link.as_state:
            text = link.lane + ("ₜ₋₁" if delay > 0 else "ₜ₊₁")
        else:
            text = (
                f"last {link.lane}" if link.as_state else "fed back" if source.columns == target.columns else link.lane
            )
        edges[source, target, link.as_state][text] = None
    for (source, target, as_state), texts in edges.items():
        loop = {"penwidth": 2.2, "color": band_colour(grid, source)} if as_state else {}
        text = label(Line(f" {', '.join(texts)} ", 11, FORWARD))
        dot.edge(names[source], names[target] if target else "output", "forward", label=text, **loop)
    return dot.figure()
