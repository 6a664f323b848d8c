"""Running whichever Graphviz there is: the system's, pygraphviz's copy, or Viz.js in a browser."""

import importlib.util
import shutil
import sys
from typing import Any

from .style import FONT


def render(source: str, kind: str) -> bytes:
    """The picture that this DOT text describes, as "svg", "png" or "pdf"."""
    if sys.platform == "emscripten":
        return _with_viz_js(source, kind)
    if shutil.which("dot"):
        return _with_system_dot(source, kind)
    if importlib.util.find_spec("pygraphviz"):
        return _with_pygraphviz(source, kind)
    raise ImportError(f"Drawing .{kind} needs Graphviz. Install it with: pip install pygraphviz (or save as .dot).")


def _with_system_dot(source: str, kind: str) -> bytes:
    import graphviz

    try:
        return bytes(graphviz.pipe("dot", kind, source.encode(), quiet=True))
    except graphviz.CalledProcessError as error:
        complaint = error.stderr.decode(errors="replace").strip().partition("\n")[0]
    # Some systems ship `dot` without all of its plugins. pygraphviz's copy has them.
    if importlib.util.find_spec("pygraphviz"):
        return _with_pygraphviz(source, kind)
    raise OSError(
        f"The system's Graphviz could not draw this .{kind} ({complaint}). If it lacks a plugin, install a whole "
        "Graphviz with: pip install pygraphviz (on Ubuntu, grids need the package libgvplugin-neato-layout8)."
    )


def _with_pygraphviz(source: str, kind: str) -> bytes:
    import pygraphviz

    graph: Any = pygraphviz.AGraph(string=source)
    return bytes(graph.draw(format=kind, prog=graph.graph_attr.get("layout") or "dot"))


def _with_viz_js(source: str, kind: str) -> bytes:
    """Viz.js can only be started with `await`, so the page starts it, and leaves it in the global `vizjs`."""
    import js

    if kind != "svg":
        raise ValueError(f"In a browser, Graphviz cannot draw .{kind}. Save as .svg or .dot.")
    if not hasattr(js, "vizjs"):
        raise ImportError(
            "Drawing in a browser needs Viz.js. Load the npm package @viz-js/viz, and in JavaScript set "
            "globalThis.vizjs = await instance(). docs/platforms.md has a notebook cell that does it."
        )
    # Viz.js measures text by a table of fonts, in which it cannot look up a list of names.
    first_font = FONT.split(",")[0]
    svg: str = js.vizjs.renderString(source.replace(f'"{FONT}"', f'"{first_font}"'), format="svg")
    return svg.replace(f'font-family="{first_font}"', f'font-family="{FONT}"').encode()
