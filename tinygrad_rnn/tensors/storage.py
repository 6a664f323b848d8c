"""Tensors that share memory, although no array is ever written to.

A tensor and its views are windows onto one `Storage`. A write puts a changed copy in the storage's place, and makes
each tensor forget its array. When a tensor is next read, it looks through its window again. A graph or a trace that
holds the old array keeps the numbers that it ran on.
"""

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from ..autograd.ops import Array, Result
from .arrays import Shape, numbered
from .memory import empty

EXPANDED = "This tensor comes from expand(), so its elements are shared. Write to a .clone()."


class Window(NamedTuple):
    """Element (i, j, …) lies at `offset + i · strides[0] + j · strides[1] + …`, counted in elements."""

    shape: Shape
    strides: Shape
    offset: int

    def onto(self, memory: Array) -> Array:
        """NumPy's view of a flat array."""
        size = memory.itemsize
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * size, [n * size for n in self.strides])


class Storage:
    def __init__(self, memory: Array) -> None:
        self.memory = memory  # flat
        self.optimizer_steps = 0
        self.is_exposed = False  # whether `.data` has handed it out
        self.name: str | None = None  # of that tensor
        # The tensors that hold an array of this memory, by id. A new tensor soon takes over a dead one's id.
        self._readers: dict[int, weakref.ref[Any]] = {}

    def add(self, tensor: Any) -> None:
        """The tensor's array is a view of this memory."""
        tensor._storage = self
        self._readers[id(tensor)] = weakref.ref(tensor)

    def remove(self, tensor: Any) -> None:
        tensor._storage = None
        self._readers.pop(id(tensor), None)

    def window_of(self, array: Array) -> Window:
        size = array.itemsize
        offset = (array.ctypes.data - self.memory.ctypes.data) // size
        return Window(array.shape, tuple([stride // size for stride in array.strides]), offset)

    def write(self, window: Window, numbers: Array, changed: Array | None) -> None:
        """These numbers are now in this window. With `changed`, only those at these flat positions are new."""
        memory = empty(self.memory.shape, numbers.dtype)
        target = window.onto(memory)
        if target.size < memory.size or overlaps_itself(target):
            memory[...] = self.memory
        if not overlaps_itself(target):
            target[...] = numbers
        elif changed is not None:
            target.flat[changed.ravel()] = numbers.take(changed.ravel())
        else:
            raise RuntimeError(EXPANDED)
        readers, self._readers = self._readers, {}
        for reference in readers.values():
            if (tensor := reference()) is not None:
                tensor._forget(self.window_of(tensor.array))
        self.memory = memory


def overlaps_itself(array: Array) -> bool:
    """Whether several elements lie in one place, as after `expand`."""
    return array.size > 1 and any(size > 1 and not stride for size, stride in zip(array.shape, array.strides))


def as_strided(base: Array, *, outer: Window, inner: Window) -> Result:
    """The op that makes any view of a base: the base is the `outer` window of a storage, and the view the `inner`."""

    def select(array: Array) -> Array:
        if outer.strides == _row_major(outer.shape):
            return inner._replace(offset=inner.offset - outer.offset).onto(array.ravel())
        end = outer.offset + sum(max(stride, 0) * (size - 1) for size, stride in zip(outer.shape, outer.strides))
        memory = np.empty(end + 1, array.dtype)
        outer.onto(memory)[...] = array
        return inner.onto(memory)

    def vjp(g: Array) -> tuple[Array]:
        grad = np.zeros(outer.shape, g.dtype)
        np.add.at(grad.reshape(-1), select(numbered(outer.shape)).ravel(), g.ravel())
        return (grad,)

    return select(base), vjp


def _row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
