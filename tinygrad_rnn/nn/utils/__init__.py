"""Gradient clipping, and `rnn.pad_sequence`."""

from ...tensors.missing import advise
from .. import advice
from . import rnn
from .clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]

advise(__name__, advice.UTILS)
