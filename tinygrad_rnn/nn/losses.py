"""The losses as modules, which remember their options: `criterion = nn.MSELoss()`."""

from typing import Any

from ..tensors import Tensor
from . import functional as F
from .module import Module


class _Loss(Module):
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction


class _ClassLoss(Module):
    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        self.ignore_index, self.reduction = ignore_index, reduction


class CrossEntropyLoss(_ClassLoss):
    """`F.cross_entropy` as a module."""

    def forward(self, input: Tensor, target: Any) -> Tensor:
        """The loss of logits (N, C, …) for class ids (N, …), or for probabilities (N, C, …)."""
        return F.cross_entropy(input, target, ignore_index=self.ignore_index, reduction=self.reduction)


class NLLLoss(_ClassLoss):
    """`F.nll_loss` as a module."""

    def forward(self, input: Tensor, target: Any) -> Tensor:
        """The loss of log-probabilities (N, C, …) for class ids (N, …)."""
        return F.nll_loss(input, target, ignore_index=self.ignore_index, reduction=self.reduction)


class MSELoss(_Loss):
    """`F.mse_loss` as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """(input − target)², for two tensors of one shape."""
        return F.mse_loss(input, target, reduction=self.reduction)


class BCELoss(_Loss):
    """`F.binary_cross_entropy` as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of probabilities for targets from 0 to 1, of the same shape."""
        return F.binary_cross_entropy(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    """`F.binary_cross_entropy_with_logits` as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of logits for targets from 0 to 1, of the same shape."""
        return F.binary_cross_entropy_with_logits(input, target, reduction=self.reduction)
