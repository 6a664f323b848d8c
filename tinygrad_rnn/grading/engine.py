"""`check_engine`: run the probes on a student's Tensor, stage by stage, and name the classic mistakes."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from .arrays import Array, numbers, same
from .probes import (
    NOT_SUMMED,
    NOT_VISITED,
    RECURSION,
    TOO_EARLY,
    TRANSPOSE,
    Probe,
    Program,
    ladder,
    stages,
)
from .submission import Problem, call, quietly

TOLERANCE = 1e-4  # an engine may work in float32


@dataclass(repr=False)
class Stage:
    """`facts` say what failed, and `mistake` says why, if we can tell."""

    facts: list[str]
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
        self.stages = stages()
        self.wanted, self.points = ["Tensor"], dict.fromkeys(self.stages, 1)

    def run(self, namespace: dict[str, Any], stage: str, index: int) -> Any:
        """The student's side: one probe's losses and gradients, and for the order, the work that backward() does."""
        if "Tensor" not in namespace:
            raise Problem("There is no class Tensor.")
        tensor, probe = namespace["Tensor"], self.stages[stage][index]

        def leaves(arrays: Sequence[Array], **options: bool) -> list[Any]:
            return [call("Tensor", partial(tensor, x.copy(), **options)) for x in arrays]

        # Without gradients first, since numpy() may refuse a tensor that has one, as PyTorch's does.
        losses = _losses(probe.program, *leaves([*probe.arrays(), *probe.data]))
        values = call("The forward pass", lambda: [numbers(loss.numpy()) for loss in losses])
        inputs = leaves(probe.arrays(), requires_grad=True)
        losses = _losses(probe.program, *inputs, *leaves(probe.data))
        call("backward()", lambda: [loss.backward() for loss in losses])
        grads = call("grad", lambda: [x.grad for x in inputs])
        grads = [np.zeros(shape) if g is None else numbers(g) for g, shape in zip(grads, probe.shapes)]
        rungs = [4, 8] if stage == "order" else []
        work = [call("backward()", _calls_made, leaves(probe.arrays(), requires_grad=True), n) for n in rungs]
        return {"losses": values, "grads": grads[: probe.checked], "work": work}

    def mark(self, ask: Callable[..., Any]) -> dict[str, Stage]:
        """A probe is skipped if one that it needs has not passed, so that one mistake is told once."""
        passed: set[str] = set()
        report = {}
        for name, probes in self.stages.items():
            failures: list[Stage] = []
            tried = False
            for index, probe in enumerate(probes):
                if passed.issuperset(probe.needs) and (name == "ops" or not failures):
                    tried = True
                    if failure := _failure(name, probe, partial(ask, name, index)):
                        failures.append(failure)
                    else:
                        passed.add(probe.name)
            mistake = next((failure.mistake for failure in failures if failure.mistake), None)
            problem = next((failure.problem for failure in failures if failure.problem), None)
            facts = [fact for failure in failures for fact in failure.facts]
            report[name] = Stage(facts if tried else ["It needs an earlier stage."], mistake, problem)
        return report


def _failure(stage: str, probe: Probe, run: Callable[[], Any]) -> Stage | None:
    try:
        reply = run()
        losses, grads = numbers(reply["losses"]), [numbers(reply["grads"][k]) for k in range(probe.checked)]
        work_doubles = stage == "order" and reply["work"][1] > 6 * reply["work"][0]  # twice the ops, 16 times the paths
    except (TypeError, LookupError):
        return Stage(["The code changed the program that runs it, and no arrays came back."])
    except Problem as error:
        problem, mistake = str(error), None
        if stage == "chain" and "raised RecursionError" in problem:
            mistake = RECURSION
        if stage == "broadcasting" and re.match(r"backward.*(broadcast together|non-broadcastable)", problem):
            mistake = NOT_SUMMED
        return Stage([f"{probe.name}: {problem}"], mistake, problem)

    right_losses, right = _exact(probe.program, probe)
    if losses is None or not same(losses.ravel(), right_losses, TOLERANCE):
        return Stage([f"{probe.name}: the value is wrong, before any gradient."])
    if work_doubles:
        return Stage(
            ["Where a graph branches and joins again and again, each join doubles backward's work."], NOT_VISITED
        )
    for k, (got, expected) in enumerate(zip(grads, right)):
        if got is None:
            return Stage([f"{probe.name}: the grad of input {k + 1} is no array of numbers."])
        if not same(got, expected, TOLERANCE):
            fact = f"has the shape {got.shape}, and should have {expected.shape}"
            if got.shape == expected.shape:
                worst = abs(got - expected).argmax()
                fact = f"holds {got.flat[worst]:.6g} where it should hold {expected.flat[worst]:.6g}"
            return Stage(
                [f"{probe.name}: the gradient of input {k + 1} {fact}."], _named(stage, probe, k, got, expected)
            )
    return None


def _named(stage: str, probe: Probe, k: int, got: Array, expected: Array) -> str | None:
    """The mistake that makes input k's gradient `got`."""
    if got.shape != expected.shape:
        return NOT_SUMMED if stage == "broadcasting" and got.size > expected.size else None
    for mistake, programs in probe.mistakes.items():
        if any(same(got, _exact(program, probe)[1][k], TOLERANCE) for program in programs):
            return mistake
    if probe.name == "a @ b":
        other, g = probe.arrays()[1 - k], probe.arrays()[2]
        products = (y for u, v in product([g, g.T], [other, other.T]) for y in (u @ v, v @ u))
        return TRANSPOSE if any(same(got, y, TOLERANCE) for y in products) else None
    if stage == "order":  # each op is right, and each path adds to the gradient. So some paths are lost
        return TOO_EARLY if (got < expected).all() else None
    return None


def _losses(program: Program, *inputs: Any) -> Iterator[Any]:
    result = program(*inputs)
    yield from result if isinstance(result, Iterator) else [result]


def _calls_made(inputs: list[Any], rungs: int) -> int:
    """By backward() through a ladder. A count does not depend on the machine, as a time would."""
    loss, events, profiler = ladder(inputs[0], inputs[1], rungs), [], sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        loss.backward()
    finally:
        sys.setprofile(profiler)
    return len(events)


class _Complex(np.ndarray[Any, Any]):
    """f(x + ih) ≈ f(x) + ih f′(x), so an imaginary part carries a derivative forward, and `detach` drops it."""

    def tanh(self) -> Any:
        return np.tanh(self)

    def exp(self) -> Any:
        return np.exp(self)

    def log(self) -> Any:
        return np.log(self)

    def sigmoid(self) -> Any:
        return 1 / (1 + np.exp(-self))

    def detach(self) -> Any:
        return self.real


@cache  # the answers are the same for every student
def _exact(program: Program, probe: Probe) -> tuple[Array, list[Array]]:
    """The losses, and their sum's gradient to each checked input, with no backward pass."""
    inputs, h = [x.astype(complex).view(_Complex) for x in (*probe.arrays(), *probe.data)], 1e-30
    grads = [np.zeros(shape) for shape in probe.shapes[: probe.checked]]
    for x, grad in zip(inputs, grads):
        for index in np.ndindex(x.shape):
            x[index] += 1j * h
            losses = np.array(list(_losses(program, *inputs)))
            grad[index], x[index] = losses.sum().imag / h, x[index].real
    return losses.real, grads
