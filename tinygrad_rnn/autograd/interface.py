"""For the tools above the engine: all that they need of a tensor's insides."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .arrays import Array
from .graph import Value
from .tensor import Tensor, wrap


def array_of(tensor: Tensor) -> Array:
    """The array itself, whether or not a gradient is wanted. Never write to it."""
    return tensor._array


def value_of(tensor: Tensor) -> Value:
    """The tensor's place in the graph."""
    return tensor._value


def tensor_at(value: Value, array: Array) -> Tensor:
    """A tensor with this place in the graph, and the array that it had then."""
    tensor = wrap(array)
    tensor._value = value
    return tensor


def replace_array(tensor: Tensor, array: Array) -> None:
    """Give the tensor an array of the same shape that nobody will write to. It keeps its `.grad`."""
    tensor._replace_array(array)


@contextmanager
def standing_in(tensors: Iterable[Tensor], arrays: Iterable[Array], values: Iterable[Value]) -> Iterator[None]:
    """In this block the tensors have other arrays and other places in the graph, and so other `.grad`s."""
    originals = [(tensor, tensor._array, tensor._value) for tensor in tensors]
    try:
        for (tensor, _, _), array, value in zip(originals, arrays, values):
            tensor._array, tensor._value = array, value
        yield
    finally:
        for tensor, array, value in originals:
            tensor._array, tensor._value = array, value


def standing_alone(tensor: Tensor) -> Tensor:
    """The same tensor, no longer a view: assigning to it will leave alone the one that it was taken from."""
    tensor._taken_from = []
    return tensor
