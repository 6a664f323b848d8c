"""Run a student's code on its own copies, and turn whatever goes wrong into a sentence."""

import inspect
import io
import os
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..source import quoted_line
from .arrays import Array, Inputs, floating, named_leaves, nested, numbers, upstream_for

_FOLDERS = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__), sysconfig.get_path("stdlib")
_LIBRARIES = "<frozen ", *(folder + os.sep for folder in _FOLDERS)


class Problem(Exception):
    """The code gave nothing to grade. The message is for the student."""


class Attempt(NamedTuple):
    """One forward pass and its backward pass."""

    outputs: list[Array]
    gradients: dict[str, Array | None]  # of the floating inputs that got one; None if it is no array of numbers
    source_of_nan: str  # if a gradient holds one


@dataclass
class Submission:
    """`forward(*arguments) -> (out, cache)` and `backward(dout, cache) -> gradients`. Each method raises Problem."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    arguments: Mapping[str, Any]  # an example of forward's, which shows the inputs that it takes in a dict

    def outputs(self, inputs: Inputs) -> list[Array]:
        """The arrays in `out`."""
        return self._run_forward(inputs)[1]

    def attempt(self, inputs: Inputs, scale: float, optional: Collection[str] = ()) -> Attempt:
        """Run both passes, with a dout of this scale. Backward need not give the `optional` inputs a gradient."""
        returned, outputs = self._run_forward(inputs)
        gradients = self._by_name(self._run_backward(returned, upstream_for(outputs, scale)), inputs, optional)
        if all(g is None or np.isfinite(g).all() for g in gradients.values()):
            return Attempt(outputs, gradients, "")
        again = partial(self._run_backward, self._run_forward(inputs)[0], upstream_for(outputs, scale))
        return Attempt(outputs, gradients, _source_of_nan(again, self.backward))

    def _run_forward(self, inputs: Inputs) -> tuple[Sequence[Any], list[Array]]:
        """What forward returns, and the arrays in its `out`."""

        def run() -> Any:
            copies = {name: x.copy()[()] for name, x in inputs.items()}
            return call("forward", self.forward, *nested(copies, self.arguments).values())

        returned = run()
        if not isinstance(returned, (tuple, list)) or len(returned) < 2:
            raise Problem(f"forward must return its output and a cache{_end_of(self.forward)}: return out, cache")
        outputs = [numbers(y) for y in leaves(returned[:-1])]
        arrays = [y for y in outputs if y is not None and y.size]
        if not arrays or len(arrays) < len(outputs):
            raise Problem(f"forward's output must be an array of numbers, or a tuple of them{_end_of(self.forward)}.")
        if not all(np.isfinite(y).all() for y in arrays):
            raise Problem(f"forward returned NaN or infinity. {_source_of_nan(run, self.forward)}")
        return returned, arrays

    def _run_backward(self, returned: Sequence[Any], upstream: list[Array]) -> Any:
        *outs, cache = returned
        douts = _shaped_like(outs, (g[()] for g in upstream))
        # However forward groups several outputs, backward may take their gradients one by one or as a tuple.
        for arguments in [*douts, cache], [*leaves(douts), cache], [tuple(douts), cache]:
            with suppress(TypeError, ValueError):  # the second is for a function that has no signature
                inspect.signature(self.backward).bind(*arguments)
                return call("backward", self.backward, *arguments)
        return call("backward", self.backward, *douts, cache)

    def _by_name(self, returned: Any, inputs: Inputs, optional: Collection[str]) -> dict[str, Array | None]:
        """Gradients in a dict go by their keys, and the others by their order."""
        graded = floating(inputs)
        items = returned if isinstance(returned, (tuple, list)) else [] if returned is None else [returned]
        keyed = dict(leaf for item in items if isinstance(item, Mapping) for leaf in named_leaves(item))
        prefix = max("d", "", key=lambda prefix: sum(prefix + name in keyed for name in graded))
        given = {name: keyed[prefix + name] for name in graded if prefix + name in keyed}
        rest = {name: x for name, x in inputs.items() if name not in given}
        given |= _in_order([item for item in items if not isinstance(item, Mapping)], rest, optional)
        if given and all(name in given or name in optional for name in graded):
            names = [name for name in graded if name not in optional or given.get(name) is not None]
            return {name: numbers(given[name]) for name in names}

        got = "None" if returned is None else f"one {type(returned).__name__}"
        if isinstance(returned, (tuple, list)):
            got = f"a tuple of {len(returned)}"
        if keyed:
            got = f"a dict with the keys {list(keyed)}"
        raise Problem(
            f"backward returned {got}{_end_of(self.backward)}. It must return one gradient for each input of floats, "
            f"as a tuple in this order or a dict with these keys: {', '.join('d' + name for name in graded)}."
        )


def _in_order(gradients: list[Any], inputs: Inputs, optional: Collection[str]) -> dict[str, Any]:
    """Integers have no gradient, so their places may be left out. Sizes tell which optional places are left out."""
    graded = floating(inputs)
    for names in list(inputs), graded:
        if len(names) == len(gradients):
            return dict(zip(names, gradients))

    def misfits(names: tuple[str, ...]) -> int:
        return sum(getattr(g, "size", 1) != inputs[name].size for name, g in zip(names, gradients))

    required = set(graded) - set(optional)
    best = min(filter(required.issubset, combinations(graded, len(gradients))), key=misfits, default=())
    return dict(zip(best, gradients)) if 2 * misfits(best) < len(best) else {}


@contextmanager
def quietly() -> Iterator[None]:
    """The code may run thousands of times, so its warnings would bury the report. The report tells of any NaN."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


@contextmanager
def printing_once(first_run: Callable[[], Any]) -> Iterator[None]:
    """Show what the code prints on its first run, and nothing of what it prints or warns in this block."""
    with quietly():
        with suppress(Problem):
            first_run()
        with redirect_stdout(io.StringIO()):
            yield


def call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the student's code. Whatever it raises becomes a Problem, which gives the line."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        where = _line_of(error) or _end_of(function, " in the function that ends")
        raise Problem(f"{name} raised {type(error).__name__}{where}: {error!s:.500}".removesuffix(": ")) from error


def _line_of(error: BaseException) -> str:
    """The innermost line of the student's, in words."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES):
            code = (quoted_line(file, line) or "").rpartition("  ")[2]
            return f" at line {line} of {_name_of(file)}" + (f" (`{code}`)" if code else "")
    return ""


def _end_of(function: Callable[..., Any], lead: str = "") -> str:
    """The function's last line, in words. That is where it returns, as a rule."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename.startswith(_LIBRARIES):
        return ""
    last = max(line for _, _, line in code.co_lines() if line is not None)
    return f"{lead} at line {last} of {_name_of(code.co_filename)}"


def _name_of(file: str) -> str:
    name = os.path.basename(file)
    return "its cell" if name.removesuffix(".py").isdigit() else name  # a notebook makes up its cells' names


def _source_of_nan(run: Callable[[], Any], function: Callable[..., Any]) -> str:
    """The line at which NumPy first overflows or divides by 0, when `run` calls `function`."""
    try:
        with np.errstate(all="raise", under="ignore"):
            run()
    except Problem as problem:
        if isinstance(error := problem.__cause__, FloatingPointError):
            return f"It starts{_line_of(error)}: {error}."
    return f"Look for 0/0, log 0 or an overflow{_end_of(function, ' in the function that ends')}."


def leaves(nest: Any) -> list[Any]:
    """What is inside any tuples and lists, in order."""
    if isinstance(nest, (tuple, list)):
        return [leaf for part in nest for leaf in leaves(part)]
    return [nest]


def _shaped_like(nest: Any, items: Iterator[Any]) -> Any:
    if not isinstance(nest, (tuple, list)):
        return next(items)
    parts = [_shaped_like(part, items) for part in nest]
    return parts if isinstance(nest, list) else tuple(parts)
