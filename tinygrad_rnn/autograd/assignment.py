"""PyTorch's corner cases: `x[key] = values`, for tensors whose arrays never change.

x becomes the result of an op, `put`, so gradients reach the values and a recorded graph keeps the old x. If x is a
view, as `y[0]` is in `y[0][1] = 5`, the same happens to each tensor that it was taken from.
"""

from __future__ import annotations

import copy
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import more_ops
from .arrays import Array, Shape, to_array
from .indexing import index_stages
from .numpy_border import ArrayLike
from .scope import grad_enabled, setting
from .views import Link, links_of, numbered, until_a_copy

if TYPE_CHECKING:
    from .tensor import Tensor


class Place(NamedTuple):
    """Some elements of one tensor."""

    tensor: Tensor
    positions: Array | None  # in the flattened tensor; None for all of them, in their own shape
    recorded: bool  # False under no_grad() and beyond a detach()

    def read(self) -> Array:
        """The numbers that are there now."""
        array = self.tensor._array
        return array if self.positions is None else np.asarray(array.take(self.positions))

    def write(self, values: Tensor) -> None:
        """The tensor becomes one that has `values` there."""
        tensor, positions = self.tensor, self.positions
        with setting(grad_enabled, self.recorded):
            keeps_old_graph = self.recorded and tensor.requires_grad and not values.requires_grad
            if positions is None and values.shape == tensor.shape and not keeps_old_graph:
                tensor._become(values.clone())
                return
            if positions is None:
                positions = numbered(tensor.shape)
            tensor._become(tensor._apply(more_ops.put, tensor, values, positions=positions))


def assign(target: Tensor, key: Any, values: Any) -> None:
    """`target[key] = values`. If it cannot reach every tensor that PyTorch would change, nothing changes."""
    target._taken_from = links_of(target)  # lets go of the bases that only this view kept alive
    places = _places(target, key)
    values = _fitted(values, target, places[0].read().shape)
    for view, base in pairwise(places):
        _check_up_to_date(view, base)
    for place in reversed(places):  # the outermost first: it may be a leaf, which refuses
        place.write(values)


def _places(target: Tensor, key: Any) -> list[Place]:
    """The elements that `key` names, in the target and then in each of its bases that still exists."""
    recorded = grad_enabled.get()
    places = [Place(target, _positions(target.shape, [], key), recorded)]
    followed: list[Link] = []
    for link in until_a_copy(links_of(target)):
        if link.op is more_ops.expand:
            raise RuntimeError("This tensor comes from expand(), so its elements are shared. Write to a .clone().")
        followed.append(link)
        recorded = recorded and link.moves_elements
        base = link.base()
        if base is not None and link.op is None:
            base = base.grad
        if base is not None:
            places.append(Place(base, _positions(link.shape, followed, key), recorded))
    return places


def _positions(shape: Shape, links: list[Link], key: Any) -> Array | None:
    """Number a base's elements, and take the same view of the numbers."""
    if key is ... and not any(link.moves_elements for link in links):
        return None
    positions = numbered(shape)
    for link in reversed(links):
        positions = link.follow(positions)
    for parts in index_stages(key):
        arrays = [part._array if isinstance(part, ArrayLike) else part for part in parts]
        positions = np.asarray(positions[tuple(arrays)])
    return positions.copy()  # a slice would keep all the numbers in the graph


def _fitted(given: Any, target: Tensor, shape: Shape) -> Tensor:
    """The values in the target's dtype, and in a shape that broadcasts to the elements chosen."""
    if not isinstance(given, ArrayLike):
        numbers = to_array(np.asarray(given))  # refuses None and text, which NumPy would turn into floats
        given = type(target)._wrap(numbers.astype(target.dtype))
    values: Tensor = copy.copy(given.to(target.dtype))  # `given` itself may be among those that change
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.squeeze(0)
    pairs = zip(reversed(values.shape), reversed(shape))
    if values.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"Cannot assign values of shape {given.shape} to elements of shape {shape}. Reshape them.")
    return values


def _check_up_to_date(view: Place, base: Place) -> None:
    """A view does not see later changes to its base, so `view[0] += 1` would undo them."""
    ours, theirs = view.read(), base.read()
    same_numbers = ours is theirs or np.array_equal(ours, theirs, equal_nan=True)
    view_node, base_node = view.tensor._value.node, base.tensor._value.node
    same_history = True
    if base.recorded and base_node is not None:
        same_history = view_node is not None and view_node.order > base_node.order
    if not (same_numbers and same_history):
        raise RuntimeError(
            "This tensor was taken from another (by indexing, view, detach, .data or .grad), and one of the two "
            "has changed since. To write to the original, take the part from it again; "
            "to write to this one alone, .clone() it first."
        )
