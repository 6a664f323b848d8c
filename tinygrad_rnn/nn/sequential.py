"""A model as a chain of modules."""

from collections.abc import Mapping
from typing import Any

from .module import Module, ModuleList


class Sequential(ModuleList):
    """Modules that run one after another: `Sequential(Linear(8, 4), ReLU())`. One dict of modules names them."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for given in modules:
            if isinstance(given, Mapping):
                for name, module in given.items():
                    self._add(name, module)
            else:
                self.append(given)

    def forward(self, input: Any) -> Any:
        """Each module takes what the one before it returned."""
        for module in self:
            input = module(input)
        return input

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        part = Sequential()
        vars(part).update(self._members(Module)[index])  # not setattr, which would rename their parameters
        return part
