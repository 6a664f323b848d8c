"""Imports point one way."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tinygrad_rnn"
ORDER = [
    "rng", "source", "autograd", "files", "cuda", "saving", "norms", "nests", "creation", "functions", "marks", "bptt",
    "nn", "optim", "tracing", "viz", "grading", "testing", "pytorch", "lm", "demo", "cli", "__main__", "__init__",
]  # fmt: skip


def imported(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{name.name}".split(".") for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name.split(".") for name in node.names)


@pytest.mark.parametrize("part", sorted({path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py"}))
def test_a_part_imports_only_from_those_before_it(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    used = {name[1] for path in files for name in imported(path) if name[0] == "tinygrad_rnn"}
    assert used <= set(ORDER[: ORDER.index(part) + 1])


def test_the_engine_imports_numpy_alone():
    used = {name[0] for path in PACKAGE.glob("autograd/*.py") for name in imported(path)}
    assert used - sys.stdlib_module_names == {"numpy", "tinygrad_rnn"}


def test_code_above_the_engine_leaves_a_tensors_insides_alone():
    above = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "autograd"]
    nodes = [node for path in above for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert not used & {"_array", "_value", "_replace_array", "_grad_of"}
