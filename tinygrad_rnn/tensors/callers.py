"""Which line of the user's program is running."""

import os
import sys
import warnings
from types import FrameType

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_DEMO = _OURS + "demo.py"  # it uses the library as a user would; above it is only the command's launcher
_PASSED_THROUGH = ("contextlib", "functools", "torch", "numpy")


def user_frame() -> FrameType:
    """The innermost frame that belongs neither to this library nor to one that only passes calls on."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_library(frame):
        frame = frame.f_back
    return frame


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the library this is."""
    target, frame, level = user_frame(), sys._getframe(), 1
    while frame is not target and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def is_library(frame: FrameType) -> bool:
    if frame.f_code.co_filename.startswith(_OURS):
        return frame.f_code.co_filename != _DEMO
    return frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_THROUGH
