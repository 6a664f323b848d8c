"""A matplotlib figure that saves and shows as the Graphviz ones do."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

from ..files import write_atomically
from .style import LINE_COLOURS
from .text import visible

_DASHES = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1))]
_ON_DARK_PAPER = {"#000000": "#FFFFFF", "#0072B2": "#56B4E9"}  # the lighter blue is Okabe and Ito's too


class Plot:
    """`figure` and `axes` are matplotlib's own, to adjust as you like. Lines differ in grey print too.

    It follows matplotlib's current style, light or dark.
    """

    def __init__(self, rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4)) -> None:
        try:
            import matplotlib.figure  # noqa: F401
        except ImportError as error:
            raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
        from .fonts import FigureInAnyScript

        self.figure = FigureInAnyScript(size, layout="constrained")
        self.axes: Any = self.figure.subplots(rows, columns)
        for axes in self.figure.axes:
            axes.set_prop_cycle(color=line_colours(axes), linestyle=_DASHES)
            axes.spines[["top", "right"]].set_visible(False)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write .png, .svg or .pdf, by the suffix; a name without one gets .png. Returns the path that was written."""
        path = Path(path)
        if not path.suffix.strip("."):
            path = path.with_name(f"{path.name.rstrip('.')}.{self.figure.canvas.get_default_filetype()}")
        write_atomically(path, self._render(path.suffix[1:], dpi=130))
        return path

    def _render(self, kind: str, dpi: int) -> bytes:
        picture = io.BytesIO()
        self.figure.savefig(picture, format=kind, dpi=dpi)
        return picture.getvalue()

    def _repr_png_(self) -> bytes:
        return self._render("png", dpi=100)


def has_dark_paper(axes: Any) -> bool:
    red, green, blue, opacity = axes.get_facecolor()
    if not opacity:
        red, green, blue, _ = axes.figure.get_facecolor()
    return bool(0.3 * red + 0.6 * green + 0.1 * blue < 0.5)


def ink(axes: Any) -> str:
    return "white" if has_dark_paper(axes) else "black"


def line_colours(axes: Any) -> list[str]:
    swaps = _ON_DARK_PAPER if has_dark_paper(axes) else {}
    return [swaps.get(colour, colour) for colour in LINE_COLOURS]


def whole_ticks(*scales: Any) -> None:
    for scale in scales:
        scale.get_major_locator().set_params(integer=True, min_n_ticks=1)


def plain(text: object) -> str:
    """Keeps matplotlib from reading a user's $ as mathematics, or hiding a label that starts with _."""
    shown = visible(text, keep_spaces=True).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def mark_not_finite(axes: Any, xs: Any, ys: Any) -> None:
    """Crosses on a heat map, where any colour would mislead."""
    if len(xs):
        crosses = axes.scatter(xs, ys, marker="x", s=16, linewidths=0.8, color=ink(axes))
        if not axes.figure.legends:
            axes.figure.legend([crosses], ["NaN or ∞"], loc="outside lower right", frameon=False)
