"""Imports point one way."""

import ast
import importlib.util
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tinygrad_rnn"
ORDER = [
    "rng", "source", "autograd", "tensors", "files", "cuda", "saving", "norms", "nests", "creation", "functions",
    "marks", "bptt", "nn", "optim", "tracing", "diagnosis", "migrations",
    "viz", "grading", "testing", "pytorch", "lm", "demo", "cli", "__main__", "__init__",
]  # fmt: skip
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def imports_in(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]


def imported(path):
    """Every module that the file names, inside functions and for the type checker too."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in imports_in(path):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{n.name}" if f"{module}.{n.name}" in MODULES else module for n in node.names)
        else:
            yield from (name.name for name in node.names)


def test_no_file_is_part_of_an_import_cycle():
    TopologicalSorter({name: set(imported(path)) & set(MODULES) for name, path in MODULES.items()}).prepare()


@pytest.mark.parametrize("part", sorted({name.split(".")[1] for name in MODULES if "." in name}))
def test_a_part_imports_only_from_those_before_it(part):
    files = [path for name, path in MODULES.items() if name.split(".")[1:2] == [part]]
    if part == "tracing":  # `Trace` offers the diagnosis as a method
        files.remove(MODULES["tinygrad_rnn.tracing.trace"])
    used = {f"{name}.__init__".split(".")[1] for path in files for name in imported(path) if name in MODULES}
    assert used <= set(ORDER[: ORDER.index(part) + 1])


def test_the_engine_imports_only_itself_numpy_and_the_standard_library():
    for path in PACKAGE.glob("autograd/*.py"):
        others = {name.split(".")[0] for name in imported(path) if not name.startswith("tinygrad_rnn.autograd")}
        assert others - sys.stdlib_module_names <= {"numpy"}
