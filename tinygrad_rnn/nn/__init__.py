"""Layers, with PyTorch's names, arguments and parameter layout."""

from . import functional, utils
from .cells import GRUCell, LSTMCell, RNNCell
from .layers import Dropout, Embedding, Linear
from .module import Module, ModuleList, Parameter
from .recurrent import GRU, LSTM, RNN
from .state_space import MambaCell, RWKVCell

__all__ = [
    "GRU", "LSTM", "RNN", "Dropout", "Embedding", "GRUCell", "LSTMCell", "Linear", "MambaCell", "Module",
    "ModuleList", "Parameter", "RNNCell", "RWKVCell", "functional", "utils",
]  # fmt: skip
