"""Finite differences of a function of tensors, beside what its backward() claims."""

import numpy as np

from ..grading.differences import FiniteDifferences
from ..tensors import Array
from .subject import OUTSIDE_THE_DOMAIN, Subject


class Differences(FiniteDifferences):
    """Measures the losses `upstream[k] · y`, and sets them beside their gradients `grads[k]`."""

    def __init__(self, subject: Subject, upstream: Array) -> None:
        super().__init__(subject, subject.x, subject.y, upstream, np.array([subject.gradient(g) for g in upstream]))
        self.subject = subject

    def values_here_and_at(self, x: Array) -> list[tuple[Array, Array]]:
        """Every op's results count, because a mean or a small factor can hide chaos in the outputs."""
        try:
            return list(zip(self.subject.op_results(), self.subject.at(x).op_results()))
        except OUTSIDE_THE_DOMAIN:
            return []
