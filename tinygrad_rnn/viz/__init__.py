"""Pictures of a run: graphs through Graphviz, curves through matplotlib."""

from .curves import plot_gradient_norms, plot_loss_to_step, plot_singular_values, plot_truncation_errors
from .figure import Figure
from .folding import folded
from .grid import unrolled
from .op_graph import graph
from .open_step import step
from .plot import Plot

__all__ = [
    "Figure", "Plot", "folded", "graph", "plot_gradient_norms", "plot_loss_to_step", "plot_singular_values",
    "plot_truncation_errors", "step", "unrolled",
]  # fmt: skip
