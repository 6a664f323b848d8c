"""The tour's two kinds of plot as plain SVG, for a site that has no matplotlib. They take the arguments of viz's."""

import html
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tinygrad_rnn.files import write_atomically

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00"]
WIDTH, HEIGHT, MARGIN = 340, 240, 60  # of the area inside a panel's axes, and the room around it


class SvgPlot:
    """Panels side by side, and a legend below them: a list of (colour, text)."""

    def __init__(self, panels, legend):
        across = WIDTH + MARGIN + 20
        parts = [f'<g transform="translate({MARGIN + i * across} 30)">{panel}</g>' for i, panel in enumerate(panels)]
        for i, (colour, name) in enumerate(legend):
            y = HEIGHT + 85 + 18 * i
            parts += [_box(MARGIN, y - 11, 24, 12, colour), _text(MARGIN + 32, y, name, "start")]
        width, height = across * len(panels), HEIGHT + 80 + 18 * len(legend)
        self.svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
            f'style="background:white" font-family="sans-serif" font-size="13">{"".join(parts)}</svg>'
        )

    def save(self, path):
        path = Path(path)
        if path.suffix.lower() != ".svg":
            raise ValueError(f"In this site a plot is saved as .svg, and {path} does not end in that.")
        write_atomically(path, self.svg.encode())
        return path

    def _repr_svg_(self):
        return self.svg

    def __repr__(self):
        return "<Plot: run the cell to see it>"


def plot_gradient_norms(runs, *, layer=0, state=None, of=None, loss=None):
    """‖∂L/∂h_t‖ beside ‖dW_t‖ against t, for one run or for several by name."""
    named = runs if isinstance(runs, Mapping) else {"the run": runs}
    of_state = [run.state_grad_norms(layer, state=state, of=of, loss=loss) for run in named.values()]
    of_weights = [run.weight_grad_norms(layer=layer, of=of, loss=loss) for run in named.values()]
    steps = [run.steps(layer=layer, of=of) for run in named.values()]
    panels = [
        _log_curves(steps, of_state, f"Gradient at the state, ‖∂L/∂{state or 'h'}ₜ‖"),
        _log_curves(steps, of_weights, "Each step’s share of the weights’ gradient, ‖dWₜ‖"),
    ]
    legend = list(zip(itertools.cycle(COLOURS), named))
    if not _can_be_drawn(np.concatenate(of_state + of_weights)).all():
        legend.append(("none", "No dot: exactly 0. ×: NaN or ∞."))
    return SvgPlot(panels, legend)


def plot_loss_to_step(run, weight=None, *, layer=0, state=None, of=None):
    """How much loss t sends to step k."""
    norms = run.loss_to_step(weight, layer=layer, state=state, of=of)
    table = np.zeros((len(norms), len(norms)))
    table[:, run.steps(weight, layer=layer, of=of)] = norms
    low, high = _powers_of_ten(table)
    width, height = WIDTH / table.shape[1], HEIGHT / len(table)

    def shade(power):
        return f"hsl(205 80% {88 - 68 * (power - low) / (high - low):.1f}%)"

    marks = []
    for t, k in np.argwhere(table != 0):
        if np.isfinite(table[t, k]):
            marks.append(_box(k * width, t * height, width, height, shade(np.log10(table[t, k]))))
        else:
            marks.append(_text((k + 0.5) * width, (t + 0.5) * height + 4, "×"))
    x_ticks = {(k + 0.5) * width: k for k in _ticks(0, table.shape[1] - 1)}
    y_ticks = {(t + 0.5) * height: f"loss {t}" for t in _ticks(0, len(table) - 1)}
    title = f"What loss t sends to {'the state' if weight is None else 'the weight'} at step k"
    legend = [(shade(power), f"a norm of 1e{power}") for power in _ticks(low, high)]
    return SvgPlot(
        [_axes(title, "step k", x_ticks, y_ticks) + "".join(marks)],
        [*legend, ("none", "White: exactly 0. ×: NaN or ∞.")],
    )


def _log_curves(steps, curves, title):
    low, high = _powers_of_ten(np.concatenate(curves))
    last = max(map(max, steps))

    def x(t):
        return WIDTH * t / max(last, 1)

    def y(power):
        return HEIGHT * (high - power) / (high - low)

    marks = []
    for own, norms, colour in zip(steps, curves, itertools.cycle(COLOURS)):
        points = {i: (x(own[i]), y(np.log10(norms[i]))) for i in np.flatnonzero(_can_be_drawn(norms))}
        path = " ".join(f"{'L' if i - 1 in points else 'M'}{a:.1f},{b:.1f}" for i, (a, b) in points.items())
        marks.append(f'<path d="{path}" fill="none" stroke="{colour}"/>')
        marks += [f'<circle cx="{a:.1f}" cy="{b:.1f}" r="2.5" fill="{colour}"/>' for a, b in points.values()]
        marks += [_text(x(t), 10, "×", colour=colour) for t in own[~np.isfinite(norms)]]
    x_ticks, y_ticks = {x(t): t for t in _ticks(0, last)}, {y(power): f"1e{power}" for power in _ticks(low, high)}
    return _axes(title, "step t", x_ticks, y_ticks) + "".join(marks)


def _can_be_drawn(norms):
    return np.isfinite(norms) & (norms > 0)


def _powers_of_ten(norms):
    """Two different ones, with all the norms between them."""
    powers = np.log10(norms[_can_be_drawn(norms)])
    return (int(np.floor(powers.min())), int(np.floor(powers.max())) + 1) if powers.size else (0, 1)


def _ticks(low, high):
    return range(low, high + 1, (high - low) // 8 + 1)


def _axes(title, x_label, x_ticks, y_ticks):
    """The ticks are dicts from a position to its label."""
    parts = [f'<path d="M0,0 V{HEIGHT} H{WIDTH}" fill="none" stroke="black"/>']
    parts += [_text(WIDTH / 2, -12, title), _text(WIDTH / 2, HEIGHT + 36, x_label)]
    parts += [_text(x, HEIGHT + 18, label) for x, label in x_ticks.items()]
    parts += [_text(-6, y, label, "end", baseline="middle") for y, label in y_ticks.items()]
    return "".join(parts)


def _text(x, y, text, anchor="middle", baseline="auto", colour="black"):
    look = f'text-anchor="{anchor}" dominant-baseline="{baseline}" fill="{colour}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {look}>{html.escape(str(text))}</text>'


def _box(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'
