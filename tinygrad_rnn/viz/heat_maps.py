"""Heat maps: each unit's value over time, and a gradient's reach over a training. The numbers are `Trace`'s."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..diagnosis.growth import REACHED
from ..tensors import Array
from ..tracing import Trace
from ..tracing.analysis import Which
from ..tracing.views import units_over_time
from .plot import Plot, mark_not_finite, plain, whole_ticks
from .text import visible

MAX_PANELS, MAX_LABELS, MAX_LABEL = 12, 100, 14
FAINTEST_SHARE = 1e-9  # the colours end here, or one fast fall would squeeze all else into one colour


def plot_values(
    run: Trace, *names: str, inputs: Iterable[Any] | None = None, layer: int = 0, of: Which = None, row: int = 0
) -> Plot:
    """Each named value as a unit × time heat map, for one row of the batch. `inputs` label the steps.

    With no names it draws all that every step has: an LSTM's four gates, c and h.
    """
    steps, tables = units_over_time(run, names, layer, of, row)
    if len(tables) > MAX_PANELS:
        raise ValueError(f"One figure holds up to {MAX_PANELS} values. Choose from {list(tables)}.")
    labels = None if inputs is None else _labels(inputs, steps)
    heights = [float(np.clip(0.05 * len(table), 0.9, 3)) for table in tables.values()]
    plot = Plot(len(tables), size=(float(np.clip(2 + 0.16 * len(steps), 6, 16)), sum(heights) + 0.35 * len(tables) + 1))
    panels = list(plot.figure.axes)
    panels[0].get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
    for axes, (name, table) in zip(panels, tables.items()):
        _draw_units(axes, table, steps)
        axes.set_title(plain(name), loc="left", fontsize="medium")
        axes.tick_params(labelbottom=axes is panels[-1])
    is_padded = any(map(np.ma.is_masked, tables.values()))
    panels[-1].set_xlabel("step t (grey: padding, or a step that this layer skips)" if is_padded else "step t")
    if labels:
        _label_the_steps(panels[0], labels, steps)
    return plot


def _draw_units(axes: Any, table: Any, steps: range) -> None:
    """A gate's scale is 0 to 1 and a tanh's ±1, whatever this run holds, so that saturation shows."""
    finite = np.ma.masked_invalid(table)
    numbers = finite.compressed()
    top = max(float(abs(numbers).max(initial=0)), 1)
    if (numbers >= 0).all():
        scale = {"cmap": "viridis", "vmin": 0, "vmax": top}
    else:
        scale = {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
    edges = (steps.start - 0.5, steps.stop - 0.5, len(table) - 0.5, -0.5)
    image = axes.imshow(finite.astype(float), aspect="auto", extent=edges, **scale)
    image.set_cmap(image.get_cmap().with_extremes(bad="#8A8A8A"))  # padding, which no colour of the scales resembles
    units, columns = np.nonzero(~np.isfinite(table.filled(0)))
    mark_not_finite(axes, columns + steps.start, units)
    axes.figure.colorbar(image, ax=axes, aspect=8, fraction=0.03, pad=0.01)
    axes.set_ylabel("unit")
    whole_ticks(axes.xaxis, axes.yaxis)


def _labels(inputs: Iterable[Any], steps: range) -> list[str]:
    items = [item.tolist() if hasattr(item, "tolist") else item for item in inputs]
    if len(items) != len(steps):
        raise ValueError(f"inputs= has {len(items)} labels, but this layer has {len(steps)} steps. Give one for each.")
    # A label that is only a space gets a sign.
    texts = [f"{item:.4g}" if isinstance(item, float) else visible(item, bool(str(item).strip())) for item in items]
    return [plain(text if len(text) <= MAX_LABEL else f"{text[:MAX_LABEL]}…") for text in texts]


def _label_the_steps(axes: Any, labels: list[str], steps: range) -> None:
    every = -(-len(steps) // MAX_LABELS)
    above = axes.secondary_xaxis("top")
    above.set_xticks(steps[::every], labels[::every], rotation=90 if max(map(len, labels)) > 2 else 0)
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)
    if every > 1:
        above.set_xlabel(f"the input, at one step in {every}")


def plot_gradient_reach(reaches: Mapping[int, Array]) -> Plot:
    """How far back a gradient gets, over a training. Give a `tr.ReachLog`, or `run.gradient_reach()` by update."""
    from_updates = isinstance(reaches, Mapping) and all(isinstance(key, (int, np.integer)) for key in reaches)
    if not (from_updates and reaches and all(np.ndim(shares) == 1 and len(shares) for shares in reaches.values())):
        raise ValueError("Give a tr.ReachLog that has watched an update, or a dict: {update: run.gradient_reach()}.")
    updates = np.array(sorted(reaches))
    table = np.zeros((max(map(len, reaches.values())), len(updates)))
    for column, update in enumerate(updates):
        table[: len(reaches[update]), column] = reaches[update]

    plot = Plot(size=(8, 4.2))
    with np.errstate(divide="ignore", invalid="ignore"):
        powers = np.ma.masked_invalid(np.log10(table))
    lowest, highest = np.log10(FAINTEST_SHARE), max(float(powers.filled(0).max()), 0)
    mesh = plot.axes.pcolormesh(
        _edges(updates), _edges(np.arange(len(table))), powers, cmap="viridis", vmin=lowest, vmax=highest,
        rasterized=True,
    )  # fmt: skip
    plot.figure.colorbar(mesh, extend="min", label="log₁₀ of the share that is left (blank: none)")
    farthest = np.array([np.flatnonzero(shares >= REACHED).max(initial=0) for shares in table.T], float)
    farthest[~np.isfinite(table).all(0) | ~table.any(0)] = np.nan
    plot.axes.plot(updates, farthest, color="#D55E00", marker=".", label=f"the farthest with {REACHED:.1%} left")
    distances, columns = np.nonzero(~np.isfinite(table))
    mark_not_finite(plot.axes, updates[columns], distances)
    plot.axes.set_title("How far back the last step’s gradient reaches", loc="left")
    plot.axes.set(xlabel="update", ylabel="steps back")
    plot.figure.legend(loc="outside lower left", frameon=False)
    whole_ticks(plot.axes.xaxis, plot.axes.yaxis)
    return plot


def _edges(centres: Array) -> Array:
    """Halfway between neighbours, and as far beyond the ends."""
    gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    return np.concatenate([centres[:1] - gaps[0] / 2, centres[:-1] + np.diff(centres) / 2, centres[-1:] + gaps[-1] / 2])
