"""Pictures of a run: graphs through Graphviz, curves through matplotlib."""

from .curves import plot_gradient_norms, plot_loss_to_step, plot_singular_values, plot_truncation_errors
from .figure import Figure
from .folding import folded
from .frames import walkthrough
from .grid import unrolled
from .heat_maps import plot_gradient_reach, plot_values
from .ops import graph, step
from .plot import Plot

__all__ = [
    "Figure", "Plot", "folded", "graph", "plot_gradient_norms", "plot_gradient_reach", "plot_loss_to_step",
    "plot_singular_values", "plot_truncation_errors", "plot_values", "step", "unrolled", "walkthrough",
]  # fmt: skip
