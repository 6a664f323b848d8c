"""A picture as DOT text, and turning it into SVG, PNG or PDF."""

import shutil
from os import PathLike
from pathlib import Path
from typing import Any

FORMATS = ("svg", "png", "pdf", "dot")
PNG_DPI = 110


class Figure:
    """`source` is the DOT text. As the last line of a notebook cell, the figure shows itself."""

    def __init__(self, source: str) -> None:
        self.source = source

    def save(self, path: str | PathLike[str]) -> Path:
        """Write .svg, .png, .pdf or .dot, by the suffix. A file that is there is kept if drawing fails."""
        path = Path(path)
        path.write_bytes(self._render(format_of(path)))
        return path

    def _render(self, kind: str) -> bytes:
        if kind == "dot":
            return self.source.encode()
        source = self.source.replace("{", f"{{ dpi={PNG_DPI};", 1) if kind == "png" else self.source
        if shutil.which("dot"):
            import graphviz

            return bytes(graphviz.pipe("dot", kind, source.encode(), quiet=True))
        try:
            import pygraphviz
        except ImportError as error:
            raise ImportError(
                f"Drawing .{kind} needs Graphviz. Install it with: pip install pygraphviz (or save as .dot)."
            ) from error
        graph: Any = pygraphviz.AGraph(string=source)
        return bytes(graph.draw(format=kind, prog=graph.graph_attr.get("layout") or "dot"))

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def __repr__(self) -> str:
        return "<Figure: show it in a notebook, or .save('figure.svg')>"


def format_of(path: Path) -> str:
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise ValueError(f"Cannot tell what to write to {path.name!r}. End its name in .{', .'.join(FORMATS)}.")
    return kind
