"""A recorded run, and the questions that it can answer.

    tape ─► blocks ─► structure ─► flow ─► Run (plain data), and `Trace`'s arrays

`tape` records, and `replay` goes backward over the record. `finding` picks the blocks that are cells, with
help from `inference/` where nothing was declared. `reach` follows the ops between the cells, by what `facts`
says of each op. `placement`, `edges` and `losses` complete the `structure`. `flow` and `shares` put gradients
on it, `audit` checks them, and `snapshot` and `opening` turn it all into the data of `run`.
`spelling` puts back the equations of a long layer, which is recorded as fused steps.
"""

from .trace import Trace, trace_steps

__all__ = ["Trace", "trace_steps"]
