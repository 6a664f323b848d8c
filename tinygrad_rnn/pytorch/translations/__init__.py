"""PyTorch's common calls in our own ops, of which a trace knows facts: a sum splits by step, and a product is a layer.

A translation takes the call's arguments, with our tensors in place of PyTorch's, and before them the `call` if it
names one. Where our own method has PyTorch's arguments, that is the translation. It returns the results, or None for a
form that it does not know. That, and a keyword that it lacks, leave the call to `wrapped`.
"""

from . import arithmetic, choices, einsum, layers, moves  # noqa: F401  (each fills the table)
from .table import translated

__all__ = ["translated"]
