"""For the browser: freeing a long graph with a loop.

Python frees a node by freeing its inputs, which free their nodes, and so on into the past. Native Python
notices when that goes deep, and puts the rest off. Pyodide does not, and dies after a few hundred steps.
"""

from typing import Any

from .graph import Node

_waiting: list[Any] = []


def free_by_loop(node: Node) -> None:
    """A node's `__del__`. What it points at goes on a list, and only the outermost call empties the list."""
    outermost = not _waiting
    if outermost:
        _waiting.append(None)  # keeps the list from looking empty while its last item is freed
    _waiting.append((node.inputs, node.vjp))
    node.inputs, node.vjp = [], None
    if outermost:
        while _waiting:
            _waiting.pop()
