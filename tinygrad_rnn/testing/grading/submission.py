"""Run a student's code on its own copies, and turn whatever goes wrong into a sentence."""

import inspect
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...autograd.arrays import Array

Inputs: TypeAlias = dict[str, Array]  # by the student's names, in the order of forward's arguments

_LIBRARIES = os.path.dirname(__file__) + os.sep, os.path.dirname(np.__file__) + os.sep


class Problem(Exception):
    """The code gave no gradients to grade. The message is for the student."""


@dataclass
class Attempt:
    """One forward pass and its backward pass."""

    inputs: Inputs
    outputs: list[Array]
    upstream: list[Array]  # what backward was given, for each output
    gradients: dict[str, Array | None]  # for each floating input; None if no array of numbers came back


@dataclass
class Submission:
    """`forward(*arrays) -> (out, cache)` and `backward(dout, cache) -> gradients`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    def outputs(self, inputs: Inputs) -> list[Array]:
        """The arrays in `out`. Raises Problem."""
        return self._run_forward(inputs)[1]

    def attempt(self, inputs: Inputs) -> Attempt:
        """Run both passes. Raises Problem."""
        returned, outputs = self._run_forward(inputs)
        if not all(np.isfinite(y).all() for y in outputs):
            raise Problem(f"forward returned NaN or infinity. {self.source_of_nan(inputs, in_backward=False)}")
        upstream = _upstream(outputs)
        gradients = self._run_backward(returned, upstream)
        return Attempt(inputs, outputs, upstream, self._by_name(gradients, inputs))

    def source_of_nan(self, inputs: Inputs, in_backward: bool) -> str:
        """The line of forward, or of backward, at which NumPy first overflows or divides by 0."""
        function = self.backward if in_backward else self.forward
        try:
            with np.errstate(all="ignore" if in_backward else "raise", under="ignore"):
                returned, outputs = self._run_forward(inputs)
            if in_backward:
                with np.errstate(all="raise", under="ignore"):
                    self._run_backward(returned, _upstream(outputs))
        except Problem as problem:
            if isinstance(error := problem.__cause__, FloatingPointError):
                return f"It starts{_line_of(error)}: {error}."
        return f"Look for 0/0, log 0 or an overflow{_end_of(function, ' in the function that ends')}."

    def _run_forward(self, inputs: Inputs) -> tuple[tuple[Any, ...], list[Array]]:
        returned = _call("forward", self.forward, [x.copy() if x.ndim else x[()] for x in inputs.values()])
        if not isinstance(returned, (tuple, list)) or len(returned) < 2:
            raise Problem(f"forward must return its output and a cache{_end_of(self.forward)}: return out, cache")
        outputs = [_numbers(y) for y in _leaves(list(returned[:-1]))]
        arrays = [y for y in outputs if y is not None and y.size]
        if not arrays or len(arrays) < len(outputs):
            raise Problem(f"forward's output must be an array of numbers, or a tuple of them{_end_of(self.forward)}.")
        return tuple(returned), arrays

    def _run_backward(self, returned: tuple[Any, ...], upstream: list[Array]) -> Any:
        *outs, cache = returned
        copies = (g.copy() if g.ndim else g[()] for g in upstream)
        douts = _shaped_like(outs, copies)
        # However forward groups several outputs, backward may take their gradients one by one or as a tuple.
        forms = [*douts, cache], [*_leaves(douts), cache], [tuple(douts), cache]
        arguments = next((form for form in forms if _accepts(self.backward, form)), forms[0])
        return _call("backward", self.backward, arguments)

    def _by_name(self, returned: Any, inputs: Inputs) -> dict[str, Array | None]:
        """An input of whole numbers has no gradient. Its place may be left out, or hold anything."""
        graded = floating(inputs)
        if isinstance(returned, np.ndarray) and len(graded) == 1:
            returned = (returned,)
        if isinstance(returned, (tuple, list)):
            for names in list(inputs), graded:
                if len(returned) == len(names):
                    return {name: _numbers(g) for name, g in zip(names, returned) if name in graded}
            got = f"a tuple of {len(returned)}"
        elif isinstance(returned, Mapping):
            for prefix in "d", "":
                if all(prefix + name in returned for name in graded):
                    return {name: _numbers(returned[prefix + name]) for name in graded}
            got = f"a dict with the keys {list(returned)}"
        else:
            got = "None" if returned is None else f"one {type(returned).__name__}"
        raise Problem(
            f"backward returned {got}{_end_of(self.backward)}. It must return one gradient for each input of floats, "
            f"as a tuple in this order or a dict with these keys: {', '.join('d' + name for name in graded)}."
        )


def floating(inputs: Inputs) -> list[str]:
    """The names of the inputs that have a gradient."""
    return [name for name, x in inputs.items() if x.dtype.kind == "f"]


@contextmanager
def quietly() -> Iterator[None]:
    """The code may run thousands of times, so its warnings would bury the report. The report tells of any NaN."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def _upstream(outputs: list[Array]) -> list[Array]:
    """Random, because ones would hide a mix-up of steps. A single number is a loss, and dL/dL is 1."""
    random = np.random.default_rng(0)
    return [np.asarray(random.normal(size=y.shape)) if y.size > 1 else np.ones(y.shape) for y in outputs]


def _accepts(function: Callable[..., Any], arguments: list[Any]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):  # the second is for a function that has no signature
        return False
    return True


def _call(name: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        where = _line_of(error) or _end_of(function, " in the function that ends")
        raise Problem(f"{name} raised {type(error).__name__}{where}: {error}".removesuffix(": ")) from error


def _line_of(error: BaseException) -> str:
    """The innermost line of the student's, in words."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_LIBRARIES)]
    if not frames:
        return ""
    code = f" (`{frames[-1].line}`)" if frames[-1].line else ""
    return f" at line {frames[-1].lineno} of {os.path.basename(frames[-1].filename)}{code}"


def _end_of(function: Callable[..., Any], lead: str = "") -> str:
    """The function's last line, in words. That is where it returns, as a rule."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return ""
    last = max(line for _, _, line in code.co_lines() if line is not None)
    return f"{lead} at line {last} of {os.path.basename(code.co_filename)}"


def _numbers(x: Any) -> Array | None:
    """A float64 copy, or None if `x` is no array of real numbers."""
    try:
        array = np.asarray(x)
    except Exception:  # a ragged list, say
        return None
    return array.astype(np.float64) if array.dtype.kind in "fiu" else None


def _leaves(nest: Any) -> list[Any]:
    if isinstance(nest, (tuple, list)):
        return [leaf for part in nest for leaf in _leaves(part)]
    return [nest]


def _shaped_like(nest: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(nest, (tuple, list)):
        return next(leaves)
    parts = [_shaped_like(part, leaves) for part in nest]
    return parts if isinstance(nest, list) else tuple(parts)
