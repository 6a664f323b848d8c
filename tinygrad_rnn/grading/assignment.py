"""An assignment: parts, each a backward pass to write for a given forward pass."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from .arrays import Inputs, as_inputs, floating, nested, numbers
from .grader import checked_axis, judge
from .key import Key
from .model import Model
from .recognition import recognise
from .report import Report
from .submission import Attempt, Problem, Submission, leaves, printing_once, quietly

Namespace: TypeAlias = dict[str, Any]  # what the student's file or notebook defines
Ask: TypeAlias = Callable[..., Any]  # an assignment's `run` on that namespace, here or in another process


@dataclass
class Part:
    """`forward` and `time_axis` are as for `grade`, and each of the `cases` is as its `inputs`.

    `uses` names the earlier parts that a student may call from this one.
    """

    forward: Callable[..., Any]
    cases: Sequence[Mapping[str, Any]]
    time_axis: int | None = 1
    uses: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.cases, Mapping) or not self.cases:
            raise TypeError("A part's cases are a list of inputs: [{'x': x, 'W': W}, …], each in other sizes.")
        self._models: dict[str, Model | None] = {}

    @cached_property
    def keys(self) -> list[Key]:
        """One for each case. Then the first with a large and a small dout, where clipping and rounding show."""
        try:
            first, *others = [self._key(as_inputs(case)) for case in self.cases]
        except Problem as problem:
            raise ValueError(f"The assignment's own forward pass fails on one of its cases: {problem}") from None
        for key in others:
            key.label = f"other inputs, where {key.sequence} has the shape {key.inputs[key.sequence].shape}"
        scaled = [replace(first, scale=scale, label=f"a dout of about {scale:g}") for scale in (1e4, 1e-8)]
        return [first, *others, *scaled]

    def right_gradients(self, arguments: Mapping[str, Any], dout: list[Any]) -> tuple[Any, ...]:
        """What a right backward pass returns. It comes from the key, so an assignment needs no solution."""
        key = self._key(as_inputs(arguments))
        key = replace(key, dout=[np.broadcast_to(g, y.shape) for g, y in zip(dout, key.outputs, strict=True)])
        return tuple(nested({name: key.answer(name).gradient for name in floating(key.inputs)}, arguments).values())

    def _key(self, inputs: Inputs) -> Key:
        outputs = Submission(self.forward, self.forward, self.cases[0]).outputs
        time_axis, shapes = checked_axis(self.time_axis, inputs), str([x.shape for x in inputs.values()])
        if shapes not in self._models:
            self._models[shapes] = recognise(outputs, inputs, time_axis)
        return Key(outputs, inputs, time_axis, self._models[shapes])


class Assignment:
    """For a part `name=Part(…)`, the student writes `name_backward`, and may add to the cache of `name_forward`."""

    def __init__(self, **parts: Part) -> None:
        for k, (name, part) in enumerate(parts.items()):
            if not set(part.uses) <= set(list(parts)[:k]):
                raise ValueError(f"The part {name} has uses={part.uses!r}. Give a list of parts that come before it.")
        self.parts = parts
        self.wanted = [f"{name}_backward" for name in parts]

    def check(self, part: str, backward: Callable[..., Any]) -> Report:
        """The report on one part. The student's other functions are looked up where `backward` was defined."""
        if part not in self.parts:
            raise ValueError(f"There is no part {part!r}. The parts are {', '.join(self.parts)}.")
        namespace = getattr(inspect.unwrap(backward), "__globals__", {})
        ask = partial(self.run, namespace, given={f"{part}_backward": backward})
        with printing_once(lambda: ask(part, as_inputs(self.parts[part].cases[0]), 1, [], False)):
            return self._report(part, ask, {})

    @property
    def points(self) -> dict[str, int]:
        """The most that each part can earn: one point for each gradient."""
        with quietly():
            return {name: len(floating(part.keys[0].inputs)) for name, part in self.parts.items()}

    def mark(self, ask: Ask) -> dict[str, Report]:
        """The report on each part."""
        reports: dict[str, Report] = {}
        return {name: self._report(name, ask, reports) for name in self.parts}

    def run(
        self, namespace: Namespace, name: str, inputs: Inputs, scale: float, replaced: list[str], own_forward: bool,
        given: Namespace | None = None,
    ) -> Attempt:  # fmt: skip
        """The student's side of marking: one attempt at one part, with right ones in place of the `replaced` parts."""
        part = self.parts[name]
        backward = (namespace | (given or {})).get(f"{name}_backward")
        if not callable(backward):
            raise Problem(f"There is no function {name}_backward.")
        with ExitStack() as stack:
            for other in replaced:
                stack.enter_context(_right_part(other, self.parts[other], namespace, own_forward))
            code = Submission(namespace.get(f"{name}_forward", part.forward), backward, part.cases[0])
            return code.attempt(inputs, scale)

    def _report(self, name: str, ask: Ask, reports: dict[str, Report]) -> Report:
        """One mistake costs once: where an earlier part is wrong, the best of three ways to run this one counts."""
        if name in reports:
            return reports[name]
        part = self.parts[name]
        wrong = [other for other in part.uses if not self._report(other, ask, reports).passed]
        tried = []
        for replaced, own_forward in [(wrong, False), (wrong, True), ([], True)] if wrong else [([], True)]:
            tried.append(report := judge(part.keys, partial(_attempt, ask, name, replaced, own_forward)))
            if replaced:
                report.note = f"Wherever this part calls {' or '.join(replaced)}, a right one was used for yours."
            if report.passed:
                break
        reports[name] = max(tried, key=lambda report: (report.points, report.problem is None))
        return reports[name]


def _attempt(ask: Ask, name: str, replaced: list[str], own_forward: bool, key: Key) -> Attempt:
    """The reply may come from another process, so only its numbers are believed."""
    reply = ask(name, key.inputs, key.scale, replaced, own_forward)
    try:
        outputs, given, source_of_nan = reply
        gradients = {name: numbers(given[name]) for name in floating(key.inputs)}
        return Attempt([np.array(y, float) for y in outputs], gradients, str(source_of_nan))
    except (TypeError, ValueError, LookupError, OverflowError):
        raise Problem("The code changed the program that runs it, and no arrays came back.") from None


@contextmanager
def _right_part(name: str, part: Part, namespace: Namespace, own_forward: bool) -> Iterator[None]:
    """Put a right backward pass in place of the student's. A cache may hold anything, so forward's calls are noted."""
    calls: dict[int, tuple[Any, dict[str, Any]]] = {}  # by the id of each cache: the cache, and forward's arguments
    forward_name, backward_name = f"{name}_forward", f"{name}_backward"
    own_backward = namespace.get(backward_name)

    def noting(forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        returned = forward(*arguments, **keywords)
        bound = inspect.signature(forward).bind(*arguments, **keywords).args
        calls[id(returned[-1])] = returned[-1], deepcopy(dict(zip(part.cases[0], bound)))
        return returned

    def backward(*arguments: Any, **keywords: Any) -> Any:
        *dout, cache = *arguments, *keywords.values()
        if id(cache) not in calls and own_backward:
            return own_backward(*arguments, **keywords)
        return part.right_gradients(calls[id(cache)][1], leaves(dout))

    forward = namespace.get(forward_name, part.forward) if own_forward else part.forward
    theirs = {forward_name: partial(noting, forward), backward_name: backward}
    ours = {forward_name: partial(noting, part.forward)}  # the assignment's later forward passes call this one too
    with _defined(getattr(part.forward, "__globals__", {}), ours), _defined(namespace, theirs):
        yield


@contextmanager
def _defined(namespace: Namespace, functions: Namespace) -> Iterator[None]:
    before = {name: namespace[name] for name in functions if name in namespace}
    namespace.update(functions)
    try:
        yield
    finally:
        for name in functions:
            namespace.pop(name, None)
        namespace.update(before)
