"""Pickles of tensors, models and snapshots that 0.1.0 wrote name classes and fields that have since moved."""

import sys
from types import ModuleType
from typing import Any

from . import autograd
from .tensors import Tensor, wrap


def _set_state(tensor: Any, state: Any) -> None:
    if isinstance(state, dict):
        vars(tensor).update(state)
        return
    attributes, slots = state
    old, new = slots["_value"], wrap(slots["_array"])
    if type(tensor) is autograd.Tensor:
        tensor.__class__ = Tensor
    new.named(old.name).requires_grad_(old.requires_grad)
    vars(tensor).update(attributes or {})
    vars(tensor).update(vars(new))
    tensor.grad = old.grad


def install() -> None:
    mistakes = sys.modules[f"{autograd.__name__}.mistakes"] = ModuleType("mistakes")
    vars(mistakes)["GradUse"] = int
    autograd.Tensor.__setstate__ = _set_state  # type: ignore[attr-defined]
