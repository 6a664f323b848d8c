"""Gradients against time, where a curve says more than a graph. The numbers are `Trace`'s."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..autograd.arrays import Array
from ..autograd.tensor import Tensor
from ..tracing import Trace
from ..tracing.views import Loss, Which, state_names
from .plot import Plot
from .style import INK, LINE_COLOURS
from .text import visible


def plot_gradient_norms(
    runs: Trace | Mapping[str, Trace], *, layer: int = 0, state: str | None = None, of: Which = None,
    loss: Loss = None,
) -> Plot:  # fmt: skip
    """‖∂L/∂h_t‖ beside ‖dW_t‖ against t, for one run or for several by name.

    Every part of the state gets a curve, unless `state` picks one. W is all of the layer's weights.
    Summed losses give flat curves; `loss=-1`, the last loss alone, shows vanishing.
    """
    plot = Plot(1, 2, size=(10, 3.8))
    of_state, of_weights = plot.axes
    named = {"": runs} if isinstance(runs, Trace) else runs
    if not (isinstance(named, Mapping) and named):
        raise ValueError("Give one trace, or a dict of them by name, such as {'LSTM': run}.")
    for number, (name, run) in enumerate(named.items()):
        colour = LINE_COLOURS[number % len(LINE_COLOURS)]
        look = {"color": colour, "marker": "os^DvP"[number % 6], "markersize": 4, "markevery": 0.1}
        parts = [state] if state else state_names(run, layer, of)
        for part, dashes in zip(parts, ["-", "--", ":", "-."] * len(parts)):
            text = ", ".join(filter(None, [_plain(name), _plain(part) if len(parts) > 1 or not name else ""]))
            norms = run.state_grad_norms(layer, state=part, of=of, loss=loss)
            _log_curve(of_state, np.arange(len(norms)), norms, label=text, linestyle=dashes, **look)
        norms = run.weight_grad_norms(layer=layer, of=of, loss=loss)
        _log_curve(of_weights, np.arange(len(norms)), norms, linestyle="-", **look)
    which = "" if loss is None else " (one loss alone)"
    of_state.set(title=f"Gradient at the state{which}", xlabel="step t", ylabel=f"‖∂L/∂{_plain(state or 'h')}ₜ‖")
    of_weights.set(title="Each step’s share of the weights’ gradient", xlabel="step t", ylabel="‖dWₜ‖")
    of_state.legend(frameon=False)
    return plot


def plot_loss_to_step(
    run: Trace, weight: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Which = None
) -> Plot:
    """How much loss t sends to step k. Causality makes it a triangle, and truncation cuts it into blocks."""
    table = run.loss_to_step(weight, layer=layer, state=state, of=of)
    plot = Plot(size=(5.8, 4.6))
    with np.errstate(divide="ignore"):
        image = plot.axes.imshow(np.ma.masked_invalid(np.log10(table)), cmap="viridis", interpolation="nearest")
    broken = np.argwhere(~np.isfinite(table))
    if len(broken):
        plot.axes.scatter(broken[:, 1], broken[:, 0], marker="x", color=INK, label="NaN or ∞")
        plot.axes.legend(frameon=False)
    plot.figure.colorbar(image, label="log₁₀ of the norm (white: exactly 0)")
    where = "the state" if weight is None else _plain(weight.name or "the weight")
    plot.axes.set(title=f"What loss t sends to {where} at step k", xlabel="step k", ylabel="loss t")
    _whole_ticks(plot.axes.xaxis, plot.axes.yaxis)
    return plot


def plot_singular_values(
    run: Trace, weight_hh: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Which = None,
    row: int = 0,
) -> Plot:  # fmt: skip
    """The singular values of ∂h_T/∂h_t against t. Give a vanilla RNN's W_hh to draw the bound σ_max^(T−t)."""
    bound = None if weight_hh is None else run.singular_value_bound(weight_hh)
    values = run.singular_values(layer, state=state, of=of, row=row)
    plot, t = Plot(), np.arange(len(values))
    if values.shape[1] > 1:
        # Below the largest times float64's precision, a singular value is only rounding.
        others = np.where(values[:, 1:] > 1e-15 * values[:, :1], values[:, 1:], np.nan)
        plot.axes.plot(t, others, color=LINE_COLOURS[0], alpha=0.25, linewidth=0.8, linestyle="-")[0].set_label(
            "the others"
        )
    _log_curve(plot.axes, t, values[:, 0], color=LINE_COLOURS[0], linestyle="-", linewidth=2.2, label="the largest")
    if bound is not None:
        _log_curve(
            plot.axes, t, bound, color=LINE_COLOURS[1], linestyle="--", label=r"bound $\sigma_{\max}(W_{hh})^{T-t}$"
        )
    plot.axes.set(title=r"Singular values of $\partial h_T / \partial h_t$", xlabel="step t")
    plot.axes.legend(frameon=False)
    return plot


def plot_truncation_errors(run: Trace, weight: Tensor, windows: Sequence[int]) -> Plot:
    """How far each window's truncated gradient is from full BPTT's."""
    errors, plot = run.truncation_errors(weight, windows), Plot()
    plot.axes.plot(windows, errors, marker="o", markersize=4, clip_on=False)
    plot.axes.set_xscale("log", base=2)
    plot.axes.xaxis.set_major_formatter("{x:g}")
    plot.axes.set_ylim(bottom=0)
    plot.axes.grid(alpha=0.25)
    plot.axes.set(
        title=f"What truncation costs {_plain(weight.name or 'the weight')}",
        xlabel="window, in steps",
        ylabel="‖truncated − full‖ / ‖full‖",
    )
    return plot


def _log_curve(axes: Any, x: Array, y: Array, **look: Any) -> None:
    """A log scale has no place for 0, ∞ or NaN, so they are marked on the plot's edges."""
    ordinary = np.isfinite(y) & (y > 0)
    axes.set_yscale("log")
    (line,) = axes.plot(x, np.where(ordinary, y, np.nan), **look)
    if not ordinary.any() and len(axes.lines) == 1:
        axes.set_ylim(0.1, 10, auto=True)
    for where, height, sign in (
        (y == 0, 0.02, "0"),
        (np.isinf(y), 0.97, r"\infty"),
        (np.isnan(y), 0.97, r"\mathrm{NaN}"),
    ):
        marks = x[where][:: max(int(where.sum()) // 12, 1)]
        for at in marks:
            axes.text(at, height, f"${sign}$", transform=axes.get_xaxis_transform(), ha="center", va="center",
                      color=line.get_color(), fontsize=8)  # fmt: skip
    axes.update_datalim([(x.min(), 1), (x.max(), 1)], updatey=False)
    axes.autoscale_view()
    axes.grid(alpha=0.25)
    _whole_ticks(axes.xaxis)


def _whole_ticks(*scales: Any) -> None:
    for scale in scales:
        scale.get_major_locator().set_params(integer=True)


def _plain(text: object) -> str:
    """Keeps matplotlib from reading a user's $ as mathematics, or hiding a label that starts with _."""
    shown = visible(text, keep_spaces=True).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown
