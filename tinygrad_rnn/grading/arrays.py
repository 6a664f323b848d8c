"""The arrays on which code is graded: by name, as forward's arguments, and at a generic point."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autograd.ops import Array as Array

Inputs: TypeAlias = dict[str, Array]  # by the student's names, in the order of forward's arguments
Forward: TypeAlias = Callable[[Inputs], list[Array]]  # a forward pass without its cache

MAX_FLOATS = 20_000  # in all the inputs. Finite differences take at least eight forward passes for each


def as_inputs(arguments: Mapping[str, Any]) -> Inputs:
    """Checked copies, with floats in float64. The arrays in a dict of parameters go by their own keys."""
    if not isinstance(arguments, Mapping):
        raise TypeError('inputs maps names to arrays, in the order of forward\'s arguments: {"x": x, "h0": h0, …}.')
    inputs = {}
    for name, given in named_leaves(arguments):
        x = np.array(given)
        if not isinstance(name, str) or name in inputs:
            raise TypeError(f"Each input needs a string of its own as its name, and {name!r} is not one.")
        if x.dtype.kind not in "fiub":
            raise TypeError(f"{name} is no array of real numbers. Give forward any other argument through a lambda.")
        if not x.size or not np.isfinite(x).all():
            raise ValueError(f"{name} is empty or holds NaN or infinity. Grade on finite inputs.")
        inputs[name] = x.astype(np.float64) if x.dtype.kind == "f" else x
    count = sum(inputs[name].size for name in floating(inputs))
    if not count:
        raise ValueError("There is nothing to grade: no input holds floats. Arrays of integers have no gradient.")
    if count > MAX_FLOATS:
        raise ValueError(f"The inputs hold {count:,} floats, and grade() takes up to {MAX_FLOATS:,}. Use small sizes.")
    return inputs


def named_leaves(nest: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The items of a dict, and of the dicts in it."""
    parts = (named_leaves(x) if isinstance(x, Mapping) else [(name, x)] for name, x in nest.items())
    return [leaf for part in parts for leaf in part]


def nested(arrays: Mapping[str, Any], like: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `named_leaves`. A name that `arrays` lacks is left out."""
    return {
        name: nested(arrays, x) if isinstance(x, Mapping) else arrays[name]
        for name, x in like.items()
        if isinstance(x, Mapping) or name in arrays
    }


def floating(inputs: Inputs) -> list[str]:
    """The names of the inputs that have a gradient."""
    return [name for name, x in inputs.items() if x.dtype.kind == "f"]


def generic_inputs(like: Inputs, seed: int, kept: Collection[str] = ()) -> Inputs:
    """Random inputs of the same shapes: nothing is 0 or symmetric, and a recurrence neither saturates nor explodes."""
    random, inputs = np.random.default_rng([seed, 1]), dict(like)
    for name in floating(like):
        scale = 1 if name == next(iter(like)) else 0.8 / np.sqrt(max(like[name].shape, default=1))
        if name not in kept:
            inputs[name] = np.asarray(random.normal(0, scale, like[name].shape))
    return inputs


def upstream_for(outputs: list[Array], scale: float) -> list[Array]:
    """Random, because ones would hide a mix-up of steps. A single number is a loss, and dL/dL is 1."""
    random = np.random.default_rng(0)
    return [np.asarray(random.normal(0, scale, y.shape)) if y.size > 1 else np.ones(y.shape) for y in outputs]


def numbers(x: Any) -> Array | None:
    """A float64 copy, or None if `x` is no array of real numbers."""
    try:
        array = np.asarray(x)
    except Exception:  # a ragged list, say
        return None
    return array.astype(np.float64) if array.dtype.kind in "fiu" else None


def flat(arrays: Sequence[Any]) -> Array:
    """The arrays end to end, as one float64 vector."""
    return np.concatenate([[], *arrays], axis=None)


def split_like(vector: Array, like: Iterable[Any]) -> list[Array]:
    """The reverse of `flat`: the vector's first elements, in the shape of each of `like`."""
    pieces, end = [], 0
    for x in like:
        start, end = end, end + math.prod(x.shape)
        pieces.append(vector[start:end].reshape(x.shape))
    return pieces


def any_along(x: Array, axis: int) -> Array:
    """For each index of this axis, whether anything there is not 0."""
    return np.asarray(np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1).any(1))


def same(a: Array | None, b: Array | None, tolerance: float) -> bool:
    """Whether they have one shape, and differ by at most this fraction of b's largest element."""
    if a is None or b is None:
        return a is b
    scale = abs(b[np.isfinite(b)]).max(initial=0)
    return bool(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True))
