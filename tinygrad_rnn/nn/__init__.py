"""Layers, with PyTorch's names, arguments and parameter layout."""

from ..tensors.missing import advise as _advise
from . import advice, functional, init, utils
from .activations import LogSoftmax, ReLU, Sigmoid, Softmax, Softplus, Tanh
from .cells import GRUCell, LSTMCell, RNNCell
from .layers import Dropout, Embedding, LayerNorm, Linear
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from .module import Module, ModuleList, Parameter
from .recurrent import GRU, LSTM, RNN
from .sequential import Sequential
from .state_space import MambaCell, RWKVCell

__all__ = [
    "GRU", "LSTM", "RNN", "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "Dropout", "Embedding", "GRUCell",
    "LSTMCell", "LayerNorm", "Linear", "LogSoftmax", "MSELoss", "MambaCell", "Module", "ModuleList", "NLLLoss",
    "Parameter", "RNNCell", "RWKVCell", "ReLU", "Sequential", "Sigmoid", "Softmax", "Softplus", "Tanh", "functional",
    "init", "utils",
]  # fmt: skip

_advise(__name__, advice.NN)
