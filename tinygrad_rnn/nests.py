"""A state is a tensor, or any nest of tuples, lists, dicts and dataclasses that holds tensors."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from .tensors import Tensor


def map_tensors(function: Callable[[Tensor], Any], nest: Any) -> Any:
    """The same nest with each tensor replaced by `function(tensor)`."""
    if isinstance(nest, Tensor):
        return function(nest)
    if isinstance(nest, (tuple, list)):
        items = [map_tensors(function, item) for item in nest]
        is_named_tuple = hasattr(nest, "_fields")
        return type(nest)(*items) if is_named_tuple else type(nest)(items)
    if isinstance(nest, dict):
        mapped = copy.copy(nest)
        mapped.update({key: map_tensors(function, item) for key, item in nest.items()})
        return mapped
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        fields = [field.name for field in dataclasses.fields(nest) if field.init]
        return dataclasses.replace(nest, **{name: map_tensors(function, getattr(nest, name)) for name in fields})
    if nest is None or isinstance(nest, (int, float, str)) or hasattr(nest, "dtype"):
        return nest  # a plain value or an array, with no tensor inside
    raise TypeError(
        f"Cannot find the tensors in a {type(nest).__name__}. Keep the state in a tuple, list, dict or dataclass."
    )


def tensors_in(nest: Any) -> list[Tensor]:
    """The nest's tensors, in order."""
    if isinstance(nest, Tensor):
        return [nest]
    if type(nest) is tuple and set(map(type, nest)) == {Tensor}:  # (h, c), at every step of a loop
        return list(nest)
    found: list[Tensor] = []

    def collect(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(collect, nest)
    return found


def with_tensors(nest: Any, tensors: list[Tensor]) -> Any:
    """A nest of the same form, holding these tensors."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), nest)


def named_tensors(nest: Any) -> list[tuple[str | None, Tensor]]:
    """Each tensor with its key or field, where the nest is flat and has them."""
    fields = nest._asdict() if hasattr(nest, "_asdict") else nest
    if dataclasses.is_dataclass(nest):
        fields = {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    if isinstance(fields, dict) and all(isinstance(item, Tensor) for item in fields.values()):
        return [(str(key), item) for key, item in fields.items()]
    return [(None, tensor) for tensor in tensors_in(nest)]
