"""The activation functions as modules, for use in a `Sequential`."""

from ..tensors import Tensor
from . import functional as F
from .module import Module


class ReLU(Module):
    """`F.relu` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """max(x, 0) of each element."""
        return F.relu(input)


class Tanh(Module):
    """`F.tanh` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """Each element squeezed into (−1, 1)."""
        return F.tanh(input)


class Sigmoid(Module):
    """`F.sigmoid` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """Each element squeezed into (0, 1)."""
        return F.sigmoid(input)


class Softplus(Module):
    """`F.softplus` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """log(1 + eˣ) of each element."""
        return F.softplus(input)


class Softmax(Module):
    """`F.softmax` as a module."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Logits as probabilities that add up to 1 along `dim`."""
        return F.softmax(input, self.dim)


class LogSoftmax(Module):
    """`F.log_softmax` as a module. `NLLLoss` takes what it gives."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Logits as log-probabilities along `dim`."""
        return F.log_softmax(input, self.dim)
