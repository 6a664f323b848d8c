"""`Module` finds the parameters among its attributes, so that a model can be trained and saved whole."""

from __future__ import annotations

import copy
import textwrap
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..rng import generator
from ..tensors import Array, Tensor, as_tensor, wrap
from ..tensors.devices import dtype_among
from ..tensors.foreign import refuse_torch
from ..tensors.missing import refuse
from ..tensors.tensor import MOVED_ON, has_moved_on
from . import advice

_CONTAINERS = (list, tuple, set, frozenset, dict, deque)
_PLAIN = {int, float, str, bool, Tensor, np.ndarray}


class Parameter(Tensor):
    """A tensor that a `Module` counts as its own, and that requires its gradient."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        """It shares the memory of a tensor, and copies any other data."""
        given = as_tensor(data)
        self.array, self.value = given.array, wrap(given.array).value
        self.requires_grad = requires_grad
        if given is data:
            if given._storage is None:
                given.array = self.array  # the same numbers, aligned for speed
            self._move_to(given)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """As in PyTorch, a copy has memory of its own, and no `.grad`."""
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(self.__getstate__(), memo))
        return clone.requires_grad_(self.requires_grad)


def uniform_parameter(*shape: int, fan: int, dtype: Any) -> Parameter:
    """PyTorch's default for linear and recurrent weights: uniform within ±1/√fan."""
    bound = fan**-0.5
    return Parameter(generator().uniform(-bound, bound, shape).astype(np.float32 if dtype is None else dtype))


def check_sizes(**sizes: int) -> None:
    """Each size must be an integer of at least 1. The keyword names it in the error."""
    for name, size in sizes.items():
        if not isinstance(size, (int, np.integer)) or size < 1:
            raise ValueError(f"{name} must be an integer of at least 1, got {size!r}.")


def clear_grads(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """`zero_grad`, for modules and optimizers alike."""
    for p in parameters:
        if set_to_none:
            p.grad = None
        elif p.grad is not None:
            p.grad._store(np.zeros(p.shape, p.dtype))


def _members_in(container: Any) -> Iterator[Module | Parameter]:
    """The modules and parameters inside lists, tuples, sets and dicts, at any depth."""
    stack, seen = [container], set()
    while stack:
        item = stack.pop()
        if isinstance(item, (Module, Parameter)):
            yield item
        elif isinstance(item, _CONTAINERS) and id(item) not in seen:
            seen.add(id(item))
            inside = item.values() if isinstance(item, dict) else item
            if not _PLAIN.issuperset(map(type, inside)):  # an attribute may be a whole data set
                stack += inside


def _first_names(names: list[tuple[str, Parameter]]) -> dict[Parameter, str]:
    first_names: dict[Parameter, str] = {}
    for name, p in names:
        first_names.setdefault(p, name)
    return first_names


def _numbers_in(x: Any) -> Array:
    """Those of a tensor, ours or PyTorch's, or of an array. NumPy cannot read bfloat16, so it is widened first."""
    return np.asarray(x.detach().cpu().double() if hasattr(x, "detach") else x)


class IncompatibleKeys(NamedTuple):
    """The names that a state dict lacked, and those that the module has no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclass it, assign parameters and modules as attributes, and write `forward`."""

    training = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise NotImplementedError(f"{type(self).__name__} has no forward() method. Write one.")
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if value is vars(self).get(name):
            pass  # `self.weight -= …` assigns the same tensor again
        elif isinstance(value, Parameter):
            value.named(name)
        elif isinstance(value, Module):
            for p, inner in _first_names(value._all_names()).items():
                p.named(f"{name}.{inner}")
        elif isinstance(vars(self).get(name), Parameter) and value is not None:
            raise TypeError(f"{name} is a parameter. Assign an nn.Parameter, or set {name}.data.")
        self._refuse_hidden_members(name, value)
        super().__setattr__(name, value)

    if not TYPE_CHECKING:  # or a type checker could find no typo

        def __getattr__(self, name):
            refuse(type(self).__name__, name, advice.MODULE)

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        return [(name, x) for name, x in vars(self).items() if isinstance(x, kind)]

    def _refuse_hidden_members(self, name: str, value: Any) -> None:
        """A container may hold only what is an attribute too, here or in a module inside."""
        held = set(map(id, _members_in(value))) if isinstance(value, _CONTAINERS) else None
        if held and held - set(map(id, self._all_members())):
            raise TypeError(
                f"parameters() would miss what the {type(value).__name__} {name!r} holds. Use nn.ModuleList "
                "for modules, at every level, and one attribute for each parameter."
            )

    def _all_members(self) -> Iterator[Module | Parameter]:
        yield from (p for _, p in self._members(Parameter))
        for _, child in self._members(Module):
            yield from (child, *child._all_members())

    def _all_names(self) -> list[tuple[str, Parameter]]:
        """Every parameter under each of its names."""
        own, inner = [], []
        for name, value in vars(self).items():
            if isinstance(value, Parameter):
                own.append((name, value))
            elif isinstance(value, Module):
                inner += [(f"{name}.{rest}", p) for rest, p in value._all_names()]
            elif isinstance(value, _CONTAINERS):  # it may have been filled since it was assigned
                self._refuse_hidden_members(name, value)
        return own + inner

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, even if it is tied to several names."""
        return ((name, p) for p, name in _first_names(self._all_names()).items())

    def parameters(self) -> Iterator[Parameter]:
        """Each parameter once, those of the modules inside included. Give them to an optimizer."""
        return (p for _, p in self.named_parameters())

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters by name, detached. They share the model's memory, so `copy.deepcopy` them to keep them."""
        entries = {name: p.detach() for name, p in self._all_names()}
        for entry in entries.values():
            entry._taken_at = entry._shared().optimizer_steps
        return entries

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy in tensors or arrays. If any does not fit, nothing is changed."""
        own = dict(self._all_names())
        keys = IncompatibleKeys(
            missing_keys=[name for name in own if name not in state_dict],
            unexpected_keys=[name for name in state_dict if name not in own],
        )
        if strict and (keys.missing_keys or keys.unexpected_keys):
            raise RuntimeError(
                f"The state_dict does not fit this {type(self).__name__}: missing {keys.missing_keys}, "
                f"unexpected {keys.unexpected_keys}. Pass strict=False to load the rest."
            )
        if any(map(has_moved_on, state_dict.values())):
            raise RuntimeError(MOVED_ON)
        arrays = {name: _numbers_in(x).astype(own[name].dtype) for name, x in state_dict.items() if name in own}
        for name, array in arrays.items():
            if array.shape != own[name].shape:
                raise RuntimeError(
                    f"{name} has shape {own[name].shape} here and {array.shape} in the state_dict. "
                    "Build the model with the sizes that it was saved with."
                )
        for name, array in arrays.items():
            own[name]._store(array)
        return keys

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which backward() would otherwise add to."""
        clear_grads(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze every parameter, with False, or let it learn again."""
        for p in self.parameters():
            p.requires_grad = requires_grad
        return self

    def train(self, mode: bool = True) -> Self:
        """Turn dropout on, here and in every module inside."""
        self.training = mode
        for _, child in self._members(Module):
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Turn dropout off. Gradients are still recorded; `tr.no_grad()` stops that."""
        return self.train(False)

    def double(self) -> Self:
        """Convert the parameters, and their gradients, to float64."""
        return self._convert(np.float64)

    def float(self) -> Self:
        """Convert the parameters, and their gradients, to float32."""
        return self._convert(np.float32)

    def to(self, *where: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False) -> Self:
        """Convert the parameters to a dtype, if one is given. A device must be the CPU."""
        dtype = dtype_among(*where, device, dtype)
        if dtype is None:
            return self
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"Parameters are float32 or float64, not {np.dtype(dtype)}.")
        return self._convert(dtype)

    def cpu(self) -> Self:
        """This module, which is on the CPU already."""
        return self

    def _convert(self, dtype: Any) -> Self:
        for p in self.parameters():
            if p.dtype != dtype:
                p._move_to(wrap(p.array.astype(dtype)))
                p.value.dtype = p.dtype
                p.requires_grad, p.grad = p.requires_grad, p.grad  # the setters bring them up to date
        return self

    def __repr__(self) -> str:
        lines = [f"{name}: {p.shape}" for name, p in self._members(Parameter)]
        lines += [f"{name}: {child!r}" for name, child in self._members(Module)]
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)" if lines else f"{type(self).__name__}()"


class ModuleList(Module):
    """A list of modules whose parameters are found, under the names 0, 1, 2…"""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        for module in modules:
            self.append(module)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        position = len(self)
        while str(position) in vars(self):  # a slice of a Sequential keeps its members' numbers
            position += 1
        self._add(str(position), module)
        return self

    def _add(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            refuse_torch(module)
            raise TypeError(f"A {type(self).__name__} holds modules, not {type(module).__name__}.")
        setattr(self, name, module)

    def __iter__(self) -> Iterator[Any]:
        return (child for _, child in self._members(Module))

    def __len__(self) -> int:
        return len(self._members(Module))

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        part = ModuleList()
        for position, module in enumerate(list(self)[index]):
            vars(part)[str(position)] = module  # not setattr, which would rename its parameters
        return part
