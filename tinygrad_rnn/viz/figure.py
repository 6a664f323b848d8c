"""A picture as DOT text, which saves itself and shows itself in a notebook."""

import re
import struct
import sys
from collections.abc import Collection
from os import PathLike
from pathlib import Path

from ..files import write_atomically
from ..tensors.callers import warn
from .rendering import render

FORMATS = ("svg", "png", "pdf", "dot")
PNG_DPI = 110
MAX_PIXELS = 32_766  # along one side of a PNG; Graphviz shrinks a larger picture to fit
INLINE_PNG_INCHES = "12,40"  # the most that a notebook's PNG takes, across and down


class Figure:
    """`source` is the DOT text. As the last line of a notebook cell, the figure shows itself."""

    def __init__(self, source: str) -> None:
        self.source = source

    def save(self, path: str | PathLike[str]) -> Path:
        """Write .svg, .png, .pdf or .dot, by the suffix. A file that is there is kept if drawing or writing fails."""
        path = Path(path)
        write_atomically(path, self._render(format_of(path)))
        return path

    def _render(self, kind: str) -> bytes:
        if kind == "svg":
            return self._repr_svg_().encode()
        if kind == "png":
            return as_png(self, f"dpi={PNG_DPI}")
        return self.source.encode() if kind == "dot" else render(self.source, kind)

    def _repr_svg_(self) -> str:
        return _for_a_browser(render(self.source, "svg").decode())

    def _repr_png_(self) -> bytes | None:
        """A notebook that someone else ran is not trusted, so it hides the SVG and shows this."""
        return None if sys.platform == "emscripten" else as_png(self, f'dpi={PNG_DPI}; size="{INLINE_PNG_INCHES}"')

    def __repr__(self) -> str:
        return "<Figure: show it in a notebook, or .save('figure.svg')>"


def format_of(path: Path, formats: Collection[str] = FORMATS, advice: str = "") -> str:
    """Which of the formats the file's suffix asks for."""
    kind = path.suffix[1:].lower()
    if kind not in formats:
        raise ValueError(f"Cannot tell what to write to {path.name!r}. End its name in .{', .'.join(formats)}{advice}.")
    return kind


def _for_a_browser(svg: str) -> str:
    # Graphviz puts each name, such as cell_0_0, in a <title>, which a browser would show on hover.
    svg = re.sub(r"(<g [^>]*)>\s*<title>([^<]*)</title>", r'\1 data-name="\2">', svg)
    # A line with a tooltip is hard to point at, so it gets a wide one that does not show.
    wide = r'\1<path fill="none" stroke="transparent" stroke-width="16" \3/>\2\3'
    svg = re.sub(r'(<a xlink:title="[^"]*">\s*)(<path [^>]*? )(d="[^"]*")', wide, svg)
    # A picture that is wider than its window or its notebook cell shrinks to fit.
    return svg.replace(" viewBox=", ' style="max-width:100%;height:auto" viewBox=', 1)


def as_png(figure: Figure, graph_attributes: str) -> bytes:
    png = render(figure.source.replace("{", f"{{ {graph_attributes};", 1), "png")
    width, height = struct.unpack(">II", png[16:24])  # every PNG's header has them here
    if max(width, height) >= MAX_PIXELS:
        warn(
            f"The picture is too large for a PNG, and was shrunk to {width:,} × {height:,} pixels. "
            "Save it as .svg, or show fewer steps."
        )
    return png
