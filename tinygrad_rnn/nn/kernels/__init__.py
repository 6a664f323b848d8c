"""BPTT by hand: one layer's whole sequence as one op. Read `rnn` first; `lstm` and `gru` follow its plan.

Every kernel takes x (T, B, I), an initial state (B, H) and the four parameters, and returns every
h_t as (T, B, H). Its options are `padded`, a (T, B) mask of the steps past a row's end or None,
and `save`, false when no backward will follow. `steps` has the same cells one step at a time.
"""

from .gru import gru
from .lstm import lstm
from .rnn import rnn
from .steps import gru_cell, lstm_cell, lstm_output, rnn_cell

__all__ = ["gru", "gru_cell", "lstm", "lstm_cell", "lstm_output", "rnn", "rnn_cell"]
