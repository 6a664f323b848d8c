"""Starting values for weights. Each function changes its tensor, records nothing, and returns the tensor."""

import math

import numpy as np

from ..rng import generator
from ..tensors import Tensor
from ..tensors.missing import advise
from ..tensors.scope import no_grad
from . import advice

__all__ = ["constant_", "normal_", "ones_", "orthogonal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_"]


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform between a and b."""
    return tensor.uniform_(a, b)


@no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Normal, with this mean and standard deviation."""
    return tensor.normal_(mean, std)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """One number everywhere."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """0 everywhere."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """1 everywhere."""
    return constant_(tensor, 1)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with variance gain² · 2 / (inputs + outputs), for a weight of shape (outputs, inputs)."""
    bound = math.sqrt(3) * gain * _xavier_std(tensor)  # uniform within ±a has variance a² / 3
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with variance gain² · 2 / (inputs + outputs), for a weight of shape (outputs, inputs)."""
    return normal_(tensor, 0, gain * _xavier_std(tensor))


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """A random matrix whose singular values all equal `gain`. As W_hh, with gain 1, it keeps a gradient's length."""
    _check_matrix(tensor)
    rows, columns = len(tensor), math.prod(tensor.shape[1:])
    tall = generator().standard_normal((max(rows, columns), min(rows, columns)))
    q, r = np.linalg.qr(tall)
    q *= np.sign(np.diag(r))  # QR favours some signs; without them every such matrix is equally likely
    matrix = q if rows >= columns else q.T
    return tensor.copy_(gain * matrix.reshape(tensor.shape))


def _xavier_std(tensor: Tensor) -> float:
    """Between 1/√inputs, which keeps the size of values going forward, and 1/√outputs, for gradients going back."""
    _check_matrix(tensor)
    outputs, inputs, *others = tensor.shape
    return math.sqrt(2 / ((inputs + outputs) * math.prod(others)))


def _check_matrix(tensor: Tensor) -> None:
    if tensor.ndim < 2:
        raise ValueError(f"This initialisation needs a matrix, not shape {tensor.shape}. For a bias, use zeros_.")


advise(__name__, advice.INIT)
