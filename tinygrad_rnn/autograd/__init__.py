"""The engine. Four files hold the whole idea; read them in this order: tensor, ops, graph, scope.

The files beside them exist for speed, for NumPy's and PyTorch's corner cases, or for the tools above the
engine. Each says which in its first line, and you may skip them all.
"""

import sys

if sys.platform == "emscripten":
    from .freeing import free_by_loop
    from .graph import Node

    Node.__del__ = free_by_loop
