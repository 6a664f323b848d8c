"""A recorded run as plain data.

In reading order: tape, cells, runs, loops, reach, bands, losses, grid, flow, experiments, trace.
"""

from .trace import Trace, trace_steps

__all__ = ["Trace", "trace_steps"]
