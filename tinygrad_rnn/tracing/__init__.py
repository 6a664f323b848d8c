"""A recorded run as plain data. In reading order: tape, cells, reach, bands, losses, grid, flow, trace."""

from .trace import Trace, trace_steps

__all__ = ["Trace", "trace_steps"]
