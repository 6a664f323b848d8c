"""The layers around a recurrence: into it, out of it and between."""

from collections.abc import Sequence
from typing import Any

from ..creation import ones, randn, zeros
from ..tensors import Tensor
from ..tensors.arrays import as_ints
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
        """(…, in_features) to (…, out_features)."""
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    """A learned vector for each token: ids (…) to (…, embedding_dim).

    The vector of the token `padding_idx` starts at 0 and gets no gradient.
    """

    padding_idx: int | None = None

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, dtype: Any = None
    ) -> None:
        check_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = Parameter(randn(num_embeddings, embedding_dim, dtype=dtype))
        if padding_idx is not None:
            self.padding_idx = F.checked_padding_idx(padding_idx, num_embeddings)
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: Any) -> Tensor:
        """Token ids (…) to their vectors (…, embedding_dim)."""
        return F.embedding(input, self.weight, self.padding_idx)


class LayerNorm(Module):
    """Gives each vector mean 0 and variance 1, then scales and shifts it by learned amounts."""

    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float = 1e-5, elementwise_affine: bool = True,
        bias: bool = True, *, dtype: Any = None,
    ) -> None:  # fmt: skip
        self.normalized_shape, self.eps = as_ints(normalized_shape), eps
        for size in self.normalized_shape:
            check_sizes(normalized_shape=size)
        self.weight = Parameter(ones(normalized_shape, dtype=dtype)) if elementwise_affine else None
        self.bias = Parameter(zeros(normalized_shape, dtype=dtype)) if elementwise_affine and bias else None

    def forward(self, input: Tensor) -> Tensor:
        """(…, *normalized_shape) to the same shape."""
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class Dropout(Module):
    """Zeroes each element with probability p while training; does nothing after `.eval()`."""

    def __init__(self, p: float = 0.5) -> None:
        F.check_probability(p)
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        """Any shape to the same shape."""
        return F.dropout(input, self.p, self.training)
