"""The one stream of random numbers behind initial weights, dropout and sampling."""

from __future__ import annotations

import copy
from functools import cache
from typing import Any

import numpy as np


@cache
def generator() -> np.random.Generator:
    """Made on first use, because importing np.random is slow."""
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make everything random repeatable. NumPy's own global state is neither read nor changed."""
    generator().bit_generator.state = np.random.PCG64(int(seed) % 2**64).state


def get_state() -> dict[str, Any]:
    """The stream's position, as data that JSON can hold."""
    return copy.deepcopy(dict(generator().bit_generator.state))


def set_state(state: dict[str, Any]) -> None:
    """Go back to a position that `get_state` gave."""
    generator().bit_generator.state = state
