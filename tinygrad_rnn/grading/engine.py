"""`check_engine`: run the probes on a student's Tensor, stage by stage, and name the classic mistakes."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.scope import grad_enabled, setting
from . import probes
from .arrays import Array, numbers, same
from .probes import Probe, Program
from .submission import Problem, call, quietly

TOLERANCE = 1e-4  # an engine may work in float32
_ERRORS = [  # a stage and what it raised, and the mistake
    ("chain .* raised RecursionError", probes.RECURSION),
    ("broadcasting backward.*(broadcast together|non-broadcastable)", probes.NOT_SUMMED),
]


@dataclass(repr=False)
class Stage:
    """`facts` say what failed, and `mistake` says why, if we can tell."""

    facts: list[str] = field(default_factory=list)
    mistake: str | None = None
    problem: str | None = None  # an exception

    @property
    def passed(self) -> bool:
        return not self.facts

    @property
    def points(self) -> int:
        return int(self.passed)

    def __repr__(self) -> str:
        lines = ["passed" if self.passed else "not passed", *self.facts]
        return "\n    ".join([*lines, f"Mistake: {self.mistake}"] if self.mistake else lines)


@dataclass(repr=False)
class EngineReport:
    """Print it for the feedback. It is true if it `passed`."""

    stages: dict[str, Stage]

    @property
    def passed(self) -> bool:
        """Whether every stage did."""
        return all(stage.passed for stage in self.stages.values())

    @property
    def mistake(self) -> str | None:
        """The first that could be named."""
        return next((stage.mistake for stage in self.stages.values() if stage.mistake), None)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(f"{k}. {name}: {stage}" for k, (name, stage) in enumerate(self.stages.items(), 1))


def check_engine(tensor_class: Callable[..., Any]) -> EngineReport:
    """Test an autograd engine, given its Tensor. Returns a report, whatever the class does.

    It needs `Tensor(array, requires_grad=False)`; `+ - * / @`; the methods tanh, sigmoid, exp, log, sum, detach,
    backward and numpy; and `grad`, which `np.asarray` can read, or None.
    """
    if not callable(tensor_class):
        raise TypeError("check_engine() takes the class itself, as in check_engine(Tensor).")
    assignment = EngineAssignment()
    with quietly():
        return EngineReport(assignment.mark(partial(assignment.run, {"Tensor": tensor_class})))


class EngineAssignment:
    """What `tinygrad-rnn grade` needs to mark a file that defines Tensor."""

    def __init__(self) -> None:
        self.wanted, self.points = ["Tensor"], dict.fromkeys(probes.STAGES, 1)

    def run(self, namespace: dict[str, Any], stage: str, index: int) -> Any:
        """The student's side: one probe's losses and gradients, and whether backward() does too much work."""
        if "Tensor" not in namespace:
            raise Problem("There is no class Tensor.")
        tensor, probe = namespace["Tensor"], probes.STAGES[stage][index]
        losses, grads = _run(tensor, probe.program, probe)
        work = partial(call, "backward()", _calls_made, tensor)
        return losses, grads, stage == "order" and work(8) > 6 * work(4)  # twice the ops, but 16 times the paths

    def mark(self, ask: Callable[..., Any]) -> dict[str, Stage]:
        """A probe is skipped if one that it needs has not passed, so that one mistake is told once."""
        passed: set[str] = set()
        report = {name: Stage() for name in probes.STAGES}
        for name, stage in report.items():
            for index, probe in enumerate(probes.STAGES[name]):
                if passed.issuperset(probe.needs) and (name == "ops" or stage.passed):
                    try:
                        fact, mistake = _fault(name, probe, ask(name, index))
                    except Problem as error:
                        fact, stage.problem = str(error), stage.problem or str(error)
                        mistake = next((why for pattern, why in _ERRORS if re.match(pattern, f"{name} {error}")), None)
                    if fact:
                        stage.facts.append(f"{probe.name}: {fact}")
                        stage.mistake = stage.mistake or mistake
                    else:
                        passed.add(probe.name)
            if stage.passed and passed.isdisjoint(probe.name for probe in probes.STAGES[name]):
                stage.facts.append("It needs an earlier stage.")
        return report


def _run(tensor: Callable[..., Any], program: Program, probe: Probe) -> tuple[list[Any], list[Any]]:
    """The program's losses, and their sum's gradient to each checked input, by this engine."""

    def leaves(arrays: list[Array], **options: bool) -> list[Any]:
        return [call("Tensor", partial(tensor, x.copy(), **options)) for x in arrays]

    def losses(inputs: list[Any]) -> Iterator[Any]:
        result = program(*inputs, *leaves(probe.data))
        yield from result if isinstance(result, Iterator) else [result]

    # Without gradients first, since numpy() may refuse a tensor that has one, as PyTorch's does.
    values = call("The forward pass", lambda: [numbers(loss.numpy()) for loss in losses(leaves(probe.arrays))])
    inputs = leaves(probe.arrays, requires_grad=True)
    call("backward()", lambda: [loss.backward() for loss in losses(inputs)])
    grads = call("grad", lambda: [x.grad for x in inputs[: probe.checked]])
    return values, [np.zeros(shape) if g is None else numbers(g) for g, shape in zip(grads, probe.shapes)]


@cache  # the answers are the same for every student
def _right(program: Program, probe: Probe) -> tuple[list[Any], list[Any]]:
    with setting(grad_enabled, True):
        return _run(Tensor, program, probe)


def _fault(stage: str, probe: Probe, reply: Any) -> tuple[str | None, str | None]:
    """What is wrong with this reply, if anything is; and the mistake, if we can tell."""
    try:
        losses, grads, work_doubles = numbers(reply[0]), [numbers(reply[1][k]) for k in range(probe.checked)], reply[2]
    except (TypeError, LookupError):
        raise Problem("The code changed the program that runs it, and no arrays came back.") from None
    right_losses, right = _right(probe.program, probe)
    if losses is None or not same(losses.ravel(), np.array(right_losses), TOLERANCE):
        return "the value is wrong, before any gradient.", None
    if work_doubles:
        return "where a graph branches and joins again and again, each join doubles the work.", probes.NOT_VISITED
    for k, (got, expected) in enumerate(zip(grads, right)):
        lead = f"the gradient of input {k + 1}"
        if got is None:
            return f"{lead} is no array of numbers.", None
        if got.shape != expected.shape:
            mistake = probes.NOT_SUMMED if stage == "broadcasting" and got.size > expected.size else None
            return f"{lead} has the shape {got.shape}, and should have {expected.shape}.", mistake
        if not same(got, expected, TOLERANCE):
            worst = abs(got - expected).argmax()
            fact = f"{lead} holds {got.flat[worst]:.6g} where it should hold {expected.flat[worst]:.6g}."
            return fact, _named(stage, probe, k, got)
    return None, None


def _named(stage: str, probe: Probe, k: int, got: Array) -> str | None:
    """The mistake that makes input k's gradient `got`."""
    for mistake, programs in probe.mistakes.items():
        if any(same(got, _right(program, probe)[1][k], TOLERANCE) for program in programs):
            return mistake
    if probe.name == "a @ b":
        other, g = probe.arrays[1 - k], probe.arrays[2]
        products = (y for u, v in product([g, g.T], [other, other.T]) for y in (u @ v, v @ u))
        return probes.TRANSPOSE if any(same(got, y, TOLERANCE) for y in products) else None
    # In this stage each op is right, and each path adds to the gradient. So if it is too small, some paths are lost.
    return probes.TOO_EARLY if stage == "order" and (got < _right(probe.program, probe)[1][k]).all() else None


def _calls_made(tensor: Callable[..., Any], rungs: int) -> int:
    """By backward() through a ladder. A count does not depend on the machine, as a time would."""
    x, w = (tensor(np.ones(3), requires_grad=True) for _ in "xw")
    loss, events, profiler = probes.ladder(x, w, rungs), [], sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        loss.backward()
    finally:
        sys.setprofile(profiler)
    return len(events)
