"""Gradients against time, where a curve says more than a graph. The numbers are `Trace`'s."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from ..tensors import Array, Tensor
from ..tensors.foreign import refuse_torch
from ..tracing import Trace
from ..tracing.analysis import Loss, Which
from ..tracing.views import state_names
from .plot import Plot, has_dark_paper, line_colours, mark_not_finite, plain, whole_ticks


def plot_gradient_norms(
    runs: Trace | Mapping[str, Trace], *, layer: int = 0, state: str | None = None, of: Which = None,
    loss: Loss = None,
) -> Plot:  # fmt: skip
    """‖∂L/∂h_t‖ beside ‖dW_t‖ against t, for one run or for several by name.

    Every part of the state gets a curve, unless `state` picks one. W is all of the layer's weights.
    Summed losses give flat curves; `loss=-1`, the last loss alone, shows vanishing.
    """
    refuse_torch(runs)
    plot = Plot(1, 2, size=(10, 3.8))
    of_state, of_weights = plot.axes
    named = {"": runs} if isinstance(runs, Trace) else runs
    if not (isinstance(named, Mapping) and named):
        raise ValueError("Give one trace, or a dict of them by name, such as {'LSTM': run}.")
    for (name, run), colour, marker in zip(named.items(), cycle(line_colours(of_state)), cycle("os^DvP")):
        look = {"color": colour, "marker": marker, "markersize": 4}
        parts = [state] if state else state_names(run, layer, of)
        steps = run.steps(layer=layer, of=of)
        for part, dashes in zip(parts, ["-", "--", ":", "-."] * len(parts)):
            text = ", ".join(filter(None, [plain(name), plain(part) if len(parts) > 1 or not name else ""]))
            norms = run.state_grad_norms(layer, state=part, of=of, loss=loss)
            _log_curve(of_state, steps, norms, label=text, linestyle=dashes, **look)
        norms = run.weight_grad_norms(layer=layer, of=of, loss=loss)
        _log_curve(of_weights, steps, norms, linestyle="-", **look)
    which = "" if loss is None else " (one loss alone)"
    of_state.set(title=f"Gradient at the state{which}", xlabel="step t", ylabel=f"‖∂L/∂{plain(state or 'h')}ₜ‖")
    of_weights.set(title="Each step’s share of the weights’ gradient", xlabel="step t", ylabel="‖dWₜ‖")
    of_state.legend(frameon=False)
    return plot


def plot_loss_to_step(
    run: Trace, weight: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Which = None
) -> Plot:
    """How much loss t sends to step k. Causality makes it a triangle, and truncation cuts it into blocks."""
    refuse_torch(run)
    norms = run.loss_to_step(weight, layer=layer, state=state, of=of)
    table = np.zeros((len(norms), len(norms)))
    table[:, run.steps(weight, layer=layer, of=of)] = norms
    plot = Plot(size=(5.8, 4.6))
    with np.errstate(divide="ignore"):
        image = plot.axes.imshow(np.ma.masked_invalid(np.log10(table)), cmap="viridis", interpolation="nearest")
    losses, steps = np.nonzero(~np.isfinite(table))
    mark_not_finite(plot.axes, steps, losses)
    if np.ma.count(image.get_array()):  # or the scale would be made up
        paper = "black" if has_dark_paper(plot.axes) else "white"
        plot.figure.colorbar(image, label=f"log₁₀ of the norm ({paper}: exactly 0)")
    where = "the state" if weight is None else plain(weight.name or "the weight")
    plot.axes.set(title=f"What loss t sends to {where} at step k", xlabel="step k", ylabel="loss t")
    whole_ticks(plot.axes.xaxis, plot.axes.yaxis)
    return plot


def plot_singular_values(
    run: Trace, weight_hh: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Which = None,
    row: int = 0,
) -> Plot:  # fmt: skip
    """The singular values of ∂h_T/∂h_t against t. Give a vanilla RNN's W_hh to draw the bound σ_max^(T−t)."""
    refuse_torch(run)
    bound = None if weight_hh is None else run.singular_value_bound(weight_hh)
    if weight_hh is not None:  # the bound is that of its own layer
        layer, of = 0, weight_hh
    values = run.singular_values(layer, state=state, of=of, row=row)
    plot, t = Plot(), run.steps(layer=layer, of=of)
    blue, orange, *_ = line_colours(plot.axes)
    if values.shape[1] > 1:
        # Below the largest times float64's precision, a singular value is only rounding.
        others = np.where(values[:, 1:] > 1e-15 * values[:, :1], values[:, 1:], np.nan)
        plot.axes.plot(t, others, color=blue, alpha=0.25, linewidth=0.8, linestyle="-")[0].set_label("the others")
    _log_curve(plot.axes, t, values[:, 0], color=blue, linestyle="-", linewidth=2.2, label="the largest")
    if bound is not None:
        _log_curve(plot.axes, t, bound, color=orange, linestyle="--", label=r"bound $\sigma_{\max}(W_{hh})^{T-t}$")
    plot.axes.set(title=r"Singular values of $\partial h_T / \partial h_t$", xlabel="step t")
    plot.axes.legend(frameon=False)
    return plot


def plot_truncation_errors(run: Trace, weight: Tensor, windows: Sequence[int]) -> Plot:
    """How far each window's truncated gradient is from full BPTT's."""
    refuse_torch(run)
    errors, plot = run.truncation_errors(weight, windows), Plot()
    (line,) = plot.axes.plot(windows, errors, marker="o", markersize=4, clip_on=False)
    _mark_not_finite(plot.axes, np.asarray(windows), errors, line.get_color())
    plot.axes.set_xscale("log", base=2)
    plot.axes.xaxis.set_major_formatter("{x:g}")
    plot.axes.set_ylim(bottom=0)
    plot.axes.grid(alpha=0.25)
    plot.axes.set(
        title=f"What truncation costs {plain(weight.name or 'the weight')}",
        xlabel="window, in steps",
        ylabel="‖truncated − full‖ / ‖full‖",
    )
    return plot


def _log_curve(axes: Any, x: Array, y: Array, **look: Any) -> None:
    """A log scale has no place for 0, ∞ or NaN, so they are marked on the plot's edges."""
    ordinary = np.isfinite(y) & (y > 0)
    axes.set_yscale("log")
    marked = _about_a_dozen(np.flatnonzero(ordinary)).tolist()
    (line,) = axes.plot(x, np.where(ordinary, y, np.nan), markevery=marked, **look)
    _mark_on_an_edge(axes, x[y == 0], "0", line.get_color(), at_the_top=False)
    _mark_not_finite(axes, x, y, line.get_color())
    has_numbers = any(np.isfinite(drawn.get_ydata()).any() for drawn in axes.lines)
    if not has_numbers:
        axes.set_ylim(0.1, 10, auto=True)
    axes.tick_params(axis="y", which="both", left=has_numbers, labelleft=has_numbers)
    axes.autoscale_view(scaley=has_numbers)
    axes.grid(alpha=0.25)
    whole_ticks(axes.xaxis)


def _mark_not_finite(axes: Any, x: Array, y: Array, colour: str) -> None:
    _mark_on_an_edge(axes, x[np.isinf(y)], r"\infty", colour, at_the_top=True)
    _mark_on_an_edge(axes, x[np.isnan(y)], r"\mathrm{NaN}", colour, at_the_top=True)
    axes.update_datalim([(x.min(), 1), (x.max(), 1)], updatey=False)


def _mark_on_an_edge(axes: Any, xs: Array, sign: str, colour: str, at_the_top: bool) -> None:
    """Each run's marks have a row of their own."""
    others = {text.get_color() for text in axes.texts if (text.get_position()[1] > 0.5) == at_the_top} - {colour}
    inset = 0.03 + 0.045 * len(others)
    for x in _about_a_dozen(xs):
        axes.text(x, 1 - inset if at_the_top else inset, f"${sign}$", transform=axes.get_xaxis_transform(),
                  ha="center", va="center", color=colour, fontsize=8)  # fmt: skip


def _about_a_dozen(items: Array) -> Array:
    return items[:: max(math.ceil(len(items) / 12), 1)]
