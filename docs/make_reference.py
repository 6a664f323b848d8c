"""Write reference.md from the docstrings of the public names: python docs/make_reference.py. It needs PyTorch."""

import importlib
import inspect
import re
from pathlib import Path

import tinygrad_rnn as tr

PAGE = Path(__file__).with_name("reference.md")
MODULES = [
    "", ".nn", ".nn.functional", ".nn.init", ".nn.utils", ".nn.utils.rnn", ".optim", ".cuda",
    ".tracing", ".viz", ".testing", ".grading", ".pytorch", ".lm",
]  # fmt: skip
PARENTS = [tr.Tensor, tr.nn.Module, tr.optim.Optimizer]
INTERNAL = {"keys", "mark", "operands", "right_gradients", "run", "wrap"}  # methods for the package's own use
INTRODUCTION = """# API reference

[`make_reference.py`](make_reference.py) writes this page from the docstrings, which `help()` also shows.

A name from PyTorch behaves as it does there, apart from the [listed differences](differences.md). Tensors have the
operators `+ - * / ** @`, the comparisons and `& | ~`. They can be iterated over, and indexed by integers, slices,
arrays and masks. `tr.max`, `tr.min` and `tr.float` are public, but `import *` leaves them out. Names that are not
in the manual may change.

`nn.RNN` takes the arguments of `nn.GRU`, with `nonlinearity` (`"tanh"` or `"relu"`) after `num_layers`. The state of
`nn.MambaCell` is `(y, h)`, and that of `nn.RWKVCell` is `(y, x, a, b, peak)`.
"""


def signature(function, is_method):
    """The parameters as a caller writes them. A method that is also a function, such as `tr.sum`, takes `input`."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    text = re.sub(r"^\(self\b(, )?", "(" if is_method else r"(input\1", str(inspect.Signature(parameters)))
    return re.sub(r"<class '([\w.]+)'>", r"\1", text)


def entry(name, thing):
    """The name and its docstring, as plain text, since docstrings align their shapes and equations in columns."""
    function = thing.__init__ if inspect.isclass(thing) else thing
    heading = (
        name + signature(function, "." in name or inspect.isclass(thing)) if inspect.isfunction(function) else name
    )
    return "\n".join([heading, *(f"    {line}".rstrip() for line in (inspect.getdoc(thing) or "").splitlines())])


def members(cls):
    """The class's public methods and properties, apart from those that are listed under a parent."""
    inherited = {base for parent in cls.__mro__[1:] if parent in PARENTS for base in parent.__mro__}
    own = {name for base in cls.__mro__ if base not in inherited for name in vars(base) if name[0] != "_"}
    return [(name, member) for name, member in inspect.getmembers(cls, is_method_or_property) if name in own - INTERNAL]


def is_method_or_property(member):
    return inspect.isfunction(member) or isinstance(member, property)


def section(module):
    names = [*module.__all__, "float", "max", "min"] if module.__name__ == "tinygrad_rnn" else module.__all__
    things = {name: getattr(module, name) for name in sorted(names)}
    classes = {name: thing for name, thing in things.items() if inspect.isclass(thing)}
    functions = [entry(name, thing) for name, thing in things.items() if inspect.isfunction(thing)]
    others = [f"`{name}`" for name, thing in things.items() if not (name in classes or inspect.isfunction(thing))]

    parts = [f"## {module.__name__}"]
    if others:
        parts.append(f"Submodules and constants: {', '.join(others)}.")
    if functions:
        parts.append(block(functions))
    for name, cls in classes.items():
        methods = [entry(f"{name}.{inner}", member) for inner, member in members(cls)]
        parts += [f"### {name}", block([entry(name, cls), *methods])]
    return "\n\n".join(parts) + "\n"


def block(entries):
    return "```text\n" + "\n\n".join(entries) + "\n```"


def page():
    modules = [importlib.import_module(f"tinygrad_rnn{name}") for name in MODULES]
    contents = ", ".join(f"[`{m.__name__}`](#{m.__name__.replace('.', '')})" for m in modules) + "\n"
    return "\n".join([INTRODUCTION, contents, *map(section, modules)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
