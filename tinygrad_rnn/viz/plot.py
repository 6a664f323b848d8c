"""A matplotlib figure that saves and shows as the Graphviz ones do."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

from ..files import write_atomically
from .style import LINE_COLOURS

_DASHES = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1))]


class Plot:
    """`figure` and `axes` are matplotlib's own, to adjust as you like. Lines differ in grey print too."""

    def __init__(self, rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4)) -> None:
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
        self.figure = Figure(size, layout="constrained")
        self.axes: Any = self.figure.subplots(rows, columns)
        for axes in self.figure.axes:
            axes.set_prop_cycle(color=LINE_COLOURS, linestyle=_DASHES)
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
