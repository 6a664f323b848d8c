"""Is this gradient right, and if not, where? Read in this order: differences, comparison, blame, gradients."""

from .blame import GradientError, UndecidedWarning
from .gradients import gradcheck

__all__ = ["GradientError", "UndecidedWarning", "gradcheck"]
