"""Is this gradient right, and if not, where?

In reading order: subject, differences, comparison, blame, hints, audit, gradients. Then, for drawn inputs:
strategies, op_checks, cell_checks. `grade` comes from the package `grading`, which checks plain NumPy code.
"""

from ..grading import grade
from .blame import GradientError, UndecidedWarning
from .cell_checks import check_cell
from .gradients import gradcheck
from .op_checks import check_op
from .strategies import broadcastable_shapes, sequences, states, tensors

__all__ = [
    "GradientError", "UndecidedWarning", "broadcastable_shapes", "check_cell", "check_op", "gradcheck", "grade",
    "sequences", "states", "tensors",
]  # fmt: skip
