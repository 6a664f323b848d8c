"""The layers around a recurrence: into it, out of it and between."""

from typing import Any

from ..autograd.tensor import Tensor
from ..creation import randn
from . import functional as F
from .module import Module, Parameter, check_sizes, uniform_parameter


class Linear(Module):
    """y = x Wᵀ + b: (…, in_features) to (…, out_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None) -> None:
        check_sizes(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform_parameter(out_features, in_features, fan=in_features, dtype=dtype)
        self.bias = uniform_parameter(out_features, fan=in_features, dtype=dtype) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    """A learned vector for each token: ids (…) to (…, embedding_dim)."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, dtype: Any = None) -> None:
        check_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = Parameter(randn(num_embeddings, embedding_dim, dtype=dtype))

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight)


class Dropout(Module):
    """Zeroes each element with probability p while training; does nothing after `.eval()`."""

    def __init__(self, p: float = 0.5) -> None:
        F.check_probability(p)
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training)
