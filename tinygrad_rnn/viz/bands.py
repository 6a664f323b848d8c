"""What the pictures say of a band of shared weights."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..autograd.graph import Value
from ..norms import joint_norm
from ..tracing.bands import Band
from ..tracing.flow import Flow
from ..tracing.grid import Grid
from .dot import Line
from .style import layer_colour
from .text import counted, number


def band_colour(grid: Grid, band: Band) -> str:
    return layer_colour(grid.bands.index(band))


def trained(weights: Sequence[Value]) -> list[Value]:
    return [weight for weight in weights if weight.requires_grad]


@np.errstate(all="ignore")
def band_heading(band: Band, weights: Sequence[Value], flow: Flow | None, count_from: int) -> list[Line]:
    cells = band.cells
    lines = [Line(f"layer {band.layer + count_from}{' reverse' * band.reverse}", 12, "white", bold=True)]
    if weights:
        untied = all(sum(weight in cell.ports for cell in cells) == 1 for weight in weights)
        use = "each used at one step" if untied or len(cells) == 1 else f"shared by all {len(cells):,} steps"
        lines += [Line(_names(weights), 9.5, "white"), Line(use, 9.5, "white")]
    if weights and flow and not (weights := trained(weights)):
        lines.append(Line("frozen", 9.5, "white"))
    if weights and flow:
        totals = [np.zeros(weight.shape) for weight in weights]
        for cell in cells:
            totals = [total + share for total, share in zip(totals, flow.shares(weights, cell))]
        lines.append(Line(f"‖Σₜ dWₜ‖ = {number(joint_norm(totals))}", 9.5, "white"))
    return lines


def _names(weights: Sequence[Value]) -> str:
    """Each by its name if there is room, else their owner's name and their number."""
    names = [weight.name or "" for weight in weights]
    if all(names) and len(", ".join(names)) <= 22:
        return ", ".join(names)
    (owner, count), *_ = Counter(name.rpartition(".")[0] for name in names).most_common()
    size = sum(int(np.prod(weight.shape)) for weight in weights)
    return f"{owner[-12:] if owner and count == len(names) else 'W'}: {counted(size, 'weight')}"
