"""Reading a rendered figure back."""

import importlib.util
import shutil
import sys
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"
needs_graphviz = pytest.mark.skipif(
    not (sys.platform == "emscripten" or shutil.which("dot") or importlib.util.find_spec("pygraphviz")),
    reason="needs Graphviz",
)


def elements(figure, kind):
    """(name, lines of text) for each node or edge of this class."""
    groups = ElementTree.fromstring(figure._repr_svg_()).iter(f"{SVG}g")
    return [
        (group.get("data-name"), [text.text.replace("\xa0", " ") for text in group.iter(f"{SVG}text")])
        for group in groups
        if kind in group.get("class", "").split()
    ]


def texts(figure, kind):
    return [line for _, lines in elements(figure, kind) for line in lines]
