"""PyTorch's interface on top of the engine: one subclass of its `Tensor`, and what that needs.

Nothing here is needed to understand backpropagation. docs/engine.md says what each file is for.
"""

from ..autograd.ops import Array, Op, Result, Vjp
from .arrays import Shape
from .graph import Node, Value
from .tensor import Operand, Tensor, apply, apply_many, as_tensor, wrap

__all__ = [
    "Array", "Node", "Op", "Operand", "Result", "Shape", "Tensor", "Value", "Vjp", "apply", "apply_many", "as_tensor",
    "wrap",
]  # fmt: skip
