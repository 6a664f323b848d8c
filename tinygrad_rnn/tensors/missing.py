"""What to say when a program asks for a name that PyTorch has and we lack. `advice.py` has the words."""

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

Advice = Mapping[str, str]  # from names, with spaces between them, to what to use instead


def remedy_for(name: str, advice: Advice) -> str | None:
    return next((f"Use {instead}." for names, instead in advice.items() if name in names.split()), None)


def refuse(owner: str, name: str, advice: Advice) -> NoReturn:
    """Raise the error for a name that `owner` lacks."""
    remedy = remedy_for(name, advice) or "If it is one of PyTorch's, docs/differences.md says what to use instead."
    raise AttributeError(f"{owner} has no attribute {name!r}. {remedy}")


class _Modules(dict[str, Advice]):
    """The advice of each module. Python's last try at `from module import name` is to look for a submodule here."""

    def find_spec(self, full_name: str, path: Any = None, target: Any = None) -> None:
        module, _, name = full_name.rpartition(".")
        if remedy := remedy_for(name, self.get(module, {})):
            raise ImportError(f"cannot import name {name!r} from {module!r}. {remedy}")


_modules = _Modules()
sys.meta_path.append(_modules)


def advise(module: str, advice: Advice) -> None:
    """Give a module a `__getattr__`. Written in the module, one would stop a type checker from finding typos."""
    _modules[module], names = advice, vars(sys.modules[module])
    names.setdefault("__getattr__", lambda name: refuse(f"module {module!r}", name, advice))
    names.setdefault("__path__", [])  # only a package is searched for submodules


class Advising(type):
    """The same for a class, without the `__getattr__` that would slow down reading every attribute that does exist."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], advice: Advice | None = None) -> Any:
        stand_ins = {missing: _Missing(missing, advice) for missing in " ".join(advice).split()} if advice else {}
        return super().__new__(cls, name, bases, stand_ins | body)

    def __dir__(cls) -> list[str]:
        return [name for name in super().__dir__() if hasattr(cls, name)]


class _Missing:
    """Stands in a class for an attribute that it lacks."""

    def __init__(self, name: str, advice: Advice) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        refuse(owner.__name__, self.name, self.advice)
