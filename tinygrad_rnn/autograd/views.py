"""PyTorch's corner cases: which tensors would share their memory there.

`x[0]`, `x.view(…)`, `x.T`, `x.detach()` and `x.grad` are views in PyTorch: writing to one changes x. Here no
memory is shared. Each such tensor only notes in `_taken_from` how it was made, for `assignment.py` to follow.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import more_ops, ops
from .arrays import Array, Op, Shape


class Link(NamedTuple):
    """How a view was made of its base. It does not keep the base alive, or `loss.detach()` would keep a graph."""

    base: Callable[[], Any]  # a weak reference
    shape: Shape  # of the base
    op: Op | None  # None if the view is the base's `.grad`
    options: dict[str, Any]
    piece: int | None  # which result, if the op has several

    @property
    def moves_elements(self) -> bool:
        """False for `detach` and `.grad`, where every element keeps its position."""
        return self.op not in (None, ops.detach)

    def follow(self, array: Array) -> Array:
        """Do to an array of the base's shape what was done to the base."""
        if self.op is None:
            return array
        result, _ = self.op(array.reshape(self.shape), **self.options)
        return np.asarray(result if self.piece is None else result[self.piece])


def links_of(view: Any) -> list[Link]:
    """From the view to its base, from that to its own base, and so on.

    Indexing must be quick, so it notes a plain tuple of a link's fields, with the base itself.
    """
    links = []
    noted = getattr(view, "_taken_from", [])
    while isinstance(noted, tuple):
        base, *fields = noted
        links.append(Link(weakref.ref(base), *fields))
        noted = getattr(base, "_taken_from", [])
    return links + noted


def links_through(base: Any, op: Op | None, **options: Any) -> list[Link]:
    """The links for a new view of `base`, less those that lead to nobody, which a long loop would pile up."""
    earlier = [link for link in links_of(base) if link.base() is not None or link.op is not ops.detach]
    while earlier and earlier[-1].base() is None:
        earlier.pop()
    return [Link(weakref.ref(base), base.shape, op, options, None), *earlier]


def numbered(shape: Shape) -> Array:
    """An array in which each element is its own position."""
    return np.arange(math.prod(shape)).reshape(shape)


def until_a_copy(links: Sequence[Link]) -> Sequence[Link]:
    """A reshape that strides cannot express, as of a transpose, is a copy in PyTorch. Sharing ends there."""
    if not any(link.op is more_ops.reshape for link in links):
        return links
    shared, layout = len(links), numbered(links[-1].shape)
    for i in reversed(range(len(links))):
        before, layout = layout, links[i].follow(layout)
        if links[i].op is more_ops.reshape and not np.may_share_memory(before, layout):
            shared = i
    return links[:shared]
