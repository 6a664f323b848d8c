"""Is this gradient right, and if not, where?

In reading order: subject, comparison, hints, blame, audit, gradients. Then, for drawn inputs:
strategies, op_checks, cell_checks. `grade` and `check_engine` come from the package `grading`.
"""

from ..grading import check_engine, grade
from .blame import GradientError, UndecidedWarning
from .cell_checks import check_cell
from .gradients import gradcheck
from .op_checks import check_op
from .strategies import broadcastable_shapes, sequences, states, tensors

__all__ = [
    "GradientError", "UndecidedWarning", "broadcastable_shapes", "check_cell", "check_engine", "check_op", "gradcheck",
    "grade", "sequences", "states", "tensors",
]  # fmt: skip
