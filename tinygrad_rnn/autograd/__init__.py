"""Reverse-mode automatic differentiation on NumPy. Read the files in this order: tensor, ops, graph, scope.

This folder is the whole engine, and it runs alone: copy it anywhere, under any name.
"""

from .scope import no_grad
from .tensor import Tensor

__all__ = ["Tensor", "no_grad"]
