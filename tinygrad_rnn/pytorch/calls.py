"""One call of a PyTorch function: what it is called, what it reads and writes, and how to make it again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from ..tensors.callers import user_frame

working_aside: ContextVar[bool] = ContextVar("working_aside", default=False)  # the torch calls now are our own

_OPERATORS_IN_PLACE = {
    "__iadd__": "add", "__isub__": "sub", "__imul__": "mul", "__idiv__": "div", "__itruediv__": "div",
    "__ipow__": "pow", "__imod__": "remainder", "__ifloordiv__": "floor_divide", "__iand__": "bitwise_and",
    "__ior__": "bitwise_or", "__ixor__": "bitwise_xor", "__ilshift__": "bitwise_left_shift",
    "__irshift__": "bitwise_right_shift", "__setitem__": "setitem",
}  # fmt: skip


class CannotFollow(Exception):
    """Its text says why, and what to do. Whoever catches it adds which call it was."""


class TorchCall:
    """`name` is the same for all the ways to write an op: "add" for `torch.add`, `+`, `add_` and `+=`."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function, self._given_args, self._given_kwargs = function, args, kwargs
        self.kwargs = {key: option for key, option in kwargs.items() if key != "out"}
        self.raw_name = getattr(function, "__name__", type(function).__name__)
        if self.raw_name in ("__get__", "__set__"):  # an attribute, such as x.T
            self.raw_name = function.__self__.__name__ + ("=" if self.raw_name == "__set__" else "")  # type: ignore[attr-defined]
        has_underscore = self.raw_name.endswith("_") and not self.raw_name.endswith("__")
        self.in_place = has_underscore or self.raw_name in _OPERATORS_IN_PLACE or bool(kwargs.get("inplace"))
        self.name: str = _OPERATORS_IN_PLACE.get(self.raw_name, self.raw_name.strip("_"))
        self.is_torchs_own = (getattr(function, "__module__", None) or "torch").partition(".")[0] == "torch"
        self.args = args[:1] if self.name == "deepcopy" else args  # its memo holds all that was copied before
        self.inputs = tensors_in((self.args, self.kwargs))
        self.written = self._first_argument(args, kwargs) if self.in_place else tensors_in(kwargs.get("out"))
        self.results: list[torch.Tensor] = []
        self._random_states: list[torch.Tensor] = []

    def __str__(self) -> str:
        frame = user_frame()
        name = self.raw_name if self.raw_name != "__setitem__" else "item assignment"
        return f"{name} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"

    def run(self) -> Any:
        """The user's own call."""
        self._random_states = [get() for get, _ in self._generators()]
        returned = self.function(*self._given_args, **self._given_kwargs)
        self.results = self.written or tensors_in(returned)
        return returned

    def arguments_with(self, inputs: Sequence[Any]) -> Any:
        """The arguments and the keyword arguments, with these in place of `self.inputs`."""
        remaining = iter(inputs)
        return map_tensors(lambda _: next(remaining), (self.args, self.kwargs))

    def run_again(self, inputs: Sequence[torch.Tensor], **changes: Any) -> list[torch.Tensor]:
        """The results for other tensors in place of `self.inputs`, with some keyword arguments changed."""
        args, kwargs = self.arguments_with(inputs)
        with self.repeating():
            returned = self.function(*args, **kwargs | changes)
        return self._first_argument(args, kwargs) if self.in_place else tensors_in(returned)

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """This block draws the random numbers that the call drew, and the user's run is left as it was."""
        generators = self._generators()
        present = [get() for get, _ in generators]
        try:
            for (_, restore), state in zip(generators, self._random_states):
                restore(state)
            # Hooks of the user's, such as a checkpoint's, must not see what this block saves for backward.
            with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved):
                yield
        finally:
            for (_, restore), state in zip(generators, present):
                restore(state)

    def _generators(self) -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
        """For each source of random numbers that the call may draw from, how to get its state and how to set it."""
        given = (x for x in [*self.args, *self.kwargs.values()] if isinstance(x, torch.Generator))
        generator = next(given, torch.default_generator)
        found = [(generator.get_state, generator.set_state)]
        if self.inputs and (device := self.inputs[0].device).type not in ("cpu", "meta"):
            module = torch.get_device_module(device)
            found.append((lambda: module.get_rng_state(device), lambda state: module.set_rng_state(state, device)))
        return found

    @staticmethod
    def _first_argument(args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        return tensors_in([*args, *kwargs.values()][:1])


def tensors_in(nest: Any) -> list[torch.Tensor]:
    """PyTorch's tensors in a nest of tuples, lists and dicts, in order. A fixed sparse matrix is only an option."""
    if isinstance(nest, torch.Tensor):
        return [nest] if nest.layout == torch.strided or nest.requires_grad or nest.is_nested else []
    if isinstance(nest, (tuple, list, dict)):
        return [tensor for item in (nest.values() if isinstance(nest, dict) else nest) for tensor in tensors_in(item)]
    return []


def is_among(tensor: torch.Tensor, tensors: Sequence[torch.Tensor]) -> bool:
    """`in` would compare their numbers."""
    return any(tensor is other for other in tensors)


def map_tensors(function: Callable[[torch.Tensor], Any], nest: Any) -> Any:
    """The nest with `function(tensor)` in place of each."""
    if not tensors_in(nest):
        return nest
    if isinstance(nest, torch.Tensor):
        return function(nest)
    if isinstance(nest, dict):
        return {key: map_tensors(function, item) for key, item in nest.items()}
    items = [map_tensors(function, item) for item in nest]
    return items if isinstance(nest, list) else tuple(items)
