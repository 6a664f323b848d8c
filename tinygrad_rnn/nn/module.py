"""`Module` finds the parameters among its attributes, so that a model can be trained and saved whole."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..autograd.devices import dtype_among
from ..autograd.foreign import refuse_torch
from ..autograd.interface import array_of, replace_array
from ..autograd.missing import with_advice
from ..autograd.tensor import Tensor
from ..marks import Mark, is_traced, marking
from ..rng import generator
from . import missing, mistakes


class Parameter(Tensor):
    """A tensor that a `Module` counts as its own, and that requires its gradient."""

    __slots__ = ()

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        super().__init__(array_of(data) if isinstance(data, Tensor) else data, requires_grad=requires_grad)


def uniform_parameter(*shape: int, fan: int, dtype: Any) -> Parameter:
    """PyTorch's default for linear and recurrent weights: uniform within ±1/√fan."""
    bound = fan**-0.5
    return Parameter(generator().uniform(-bound, bound, shape).astype(np.float32 if dtype is None else dtype))


def check_sizes(**sizes: int) -> None:
    """Each size must be a whole number of at least 1. The keyword names it in the error."""
    for name, size in sizes.items():
        if not isinstance(size, (int, np.integer)) or size < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {size!r}.")


def clear_grads(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """`zero_grad`, for modules and optimizers alike."""
    for p in parameters:
        if set_to_none:
            p.grad = None
        elif p.grad is not None:
            p.grad = np.zeros(p.shape)


def _refuse_hidden_members(name: str, value: Any) -> None:
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        if any(isinstance(item, (Module, Parameter)) for item in items):
            raise TypeError(
                f"parameters() would miss what the {type(value).__name__} {name!r} holds. "
                "Use nn.ModuleList for modules, and one attribute for each parameter."
            )


def _first_names(names: list[tuple[str, Parameter]]) -> dict[Parameter, str]:
    first_names: dict[Parameter, str] = {}
    for name, p in names:
        first_names.setdefault(p, name)
    return first_names


def _parameters_in(container: Any) -> set[Parameter]:
    found = set()
    for item in mistakes.nested_items(container):
        if isinstance(item, Parameter):
            found.add(item)
        elif isinstance(item, Module):
            found.update(p for _, p in item._all_names([]))
    return found


class IncompatibleKeys(NamedTuple):
    """The names that a state dict lacked, and those that the module has no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]


@with_advice(missing.MODULE)
class Module:
    """Subclass it, assign parameters and modules as attributes, and write `forward`."""

    training = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise NotImplementedError(f"{type(self).__name__} has no forward() method. Write one.")
        if is_traced() and not type(self).__module__.startswith(__package__):  # a user's module may be a cell
            with marking(Mark("module", self)):
                return self.forward(*args, **kwargs)
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if value is vars(self).get(name):
            pass  # `self.weight -= …` assigns the same tensor again
        elif isinstance(value, Parameter):
            value.named(name)
        elif isinstance(value, Module):
            for p, inner in _first_names(value._all_names([])).items():
                p.named(f"{name}.{inner}")
        elif isinstance(vars(self).get(name), Parameter) and value is not None:
            raise TypeError(f"{name} is a parameter. Assign an nn.Parameter, or set {name}.data.")
        _refuse_hidden_members(name, value)
        super().__setattr__(name, value)

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        return [(name, x) for name, x in vars(self).items() if isinstance(x, kind)]

    def _all_names(self, containers: list[tuple[str, Any]]) -> list[tuple[str, Parameter]]:
        """Every parameter under each of its names. The lists, dicts and the like on the way go into `containers`."""
        own, inner = [], []
        for name, value in vars(self).items():
            if isinstance(value, Parameter):
                own.append((name, value))
            elif isinstance(value, Module):
                inner += [(f"{name}.{rest}", p) for rest, p in value._all_names(containers)]
            elif isinstance(value, (list, tuple, set, dict)):
                if isinstance(value, (list, dict)):  # it may have been filled since it was assigned
                    _refuse_hidden_members(name, value)
                containers.append((f"{type(self).__name__}.{name}", value))
        return own + inner

    def _checked_names(self) -> list[tuple[str, Parameter]]:
        """`_all_names`, with a warning for any parameter that only a nested list or dict holds."""
        containers: list[tuple[str, Any]] = []
        names = self._all_names(containers)
        for attribute, container in containers:
            if (hidden := _parameters_in(container)) and not hidden <= {p for _, p in names}:
                mistakes.warn_of_hidden_parameters(attribute)
        return names

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, even if it is tied to several names."""
        return ((name, p) for p, name in _first_names(self._checked_names()).items())

    def parameters(self) -> Iterator[Parameter]:
        """Each parameter once, those of the modules inside included. Give them to an optimizer."""
        return (p for _, p in self.named_parameters())

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters' values now. Later training does not change them."""
        return {name: p.detach() for name, p in self._checked_names()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy in tensors or arrays. If any does not fit, nothing is changed."""
        own = dict(self._checked_names())
        keys = IncompatibleKeys(
            missing_keys=[name for name in own if name not in state_dict],
            unexpected_keys=[name for name in state_dict if name not in own],
        )
        if strict and (keys.missing_keys or keys.unexpected_keys):
            raise RuntimeError(
                f"The state_dict does not fit this {type(self).__name__}: missing {keys.missing_keys}, "
                f"unexpected {keys.unexpected_keys}. Pass strict=False to load the rest."
            )
        arrays = {
            name: np.asarray(x.detach() if hasattr(x, "detach") else x, own[name].dtype)
            for name, x in state_dict.items()
            if name in own
        }
        for name, array in arrays.items():
            if array.shape != own[name].shape:
                raise RuntimeError(
                    f"{name} has shape {own[name].shape} here and {array.shape} in the state_dict. "
                    "Build the model with the sizes that it was saved with."
                )
        for name, array in arrays.items():
            own[name].data = array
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
            replace_array(p, array_of(p).astype(dtype))
            p.grad = p.grad  # the setter converts it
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
