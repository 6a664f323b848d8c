"""A recorded run, and the questions that it can answer.

    tape ─► steps ─► grid ─► flow ─► plain data, and `Trace`'s arrays

`tape` records each op, and `loops` says which turn of which loop it ran in. `steps` finds the time loops and their
cells, by the state that `handover` and `states` see passing from turn to turn. `dependence` follows single elements
through the ops outside the cells, by what `facts` says of each op. With it, `grid` places the cells, links them, and
splits the loss. `flow` and `shares` put gradients on the grid by `replay`, `audit` checks their sums, and `snapshot`
and `opening` turn it all into the data of `run`.
"""

from .trace import Trace, trace_steps

__all__ = ["Trace", "trace_steps"]
