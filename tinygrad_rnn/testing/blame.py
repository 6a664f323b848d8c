"""Find the guilty op. The chain rule is exact, so if every op is right alone, their composition is right too."""

from contextlib import suppress

import numpy as np

from ..autograd.ops import detach
from ..grading.differences import OUTSIDE_THE_DOMAIN
from ..tensors import Array
from .comparison import Comparison, nudged
from .hints import hint
from .subject import OpCall, Subject, is_built_in

MAX_ELEMENTS = 16  # lower than for a whole function, because there may be thousands of ops
SCALED_DOWN = 1 / 32  # with its weights scaled by this, a chaotic RNN is chaotic no more


class GradientError(AssertionError):
    """A check failed. `op` is the name of the op at fault, or None if no one op is."""

    def __init__(self, message: str, op: str | None = None) -> None:
        super().__init__(message)
        self.op = op


class UndecidedWarning(GradientError, UserWarning):
    """Raised when finite differences found nothing wrong, but were too imprecise to show that the gradient is right."""


def check_each_op(subject: Subject, whole: Comparison | None) -> list[Comparison]:
    """Raise GradientError for the first op that is wrong on the inputs that it had. Returns what each showed there."""
    results = []
    # The built-in ops are asked last: they are the many, and the least likely.
    for op in sorted(subject.op_calls(), key=lambda op: is_built_in(op.call.function)):
        shapes = f"  input shapes: {', '.join(str(array.shape) for array in op.arrays)}"
        try:
            results.append(Comparison(op.alone()).run(MAX_ELEMENTS))
        except Exception as error:
            lines = [f"The VJP of {op.call} fails.", shapes, f"  {type(error).__name__}: {error}"]
            if any(x.shape != x.T.shape and f"gradient of shape {x.T.shape}" in str(error) for x in op.arrays):
                lines.append("Hint: the gradient is transposed.")
            raise GradientError("\n".join(lines), op.call.op) from error
        op, found, moved = _second_look(op, results[-1])
        if found.mismatch:
            lines = [f"The VJP of {op.call} is wrong.", shapes + moved, *evidence(found)]
            if advice := hint(op, found):
                lines.append(f"Hint: {advice}")
            if whole and whole.mismatch and len(whole.subject.ran) > 1:
                lines += ["It shows in the whole function too.", *evidence(whole)]
            raise GradientError("\n".join(lines), op.call.op)
    return results


def _second_look(op: OpCall, found: Comparison) -> tuple[OpCall, Comparison, str]:
    """Where an op cannot be judged, move its inputs. A wrong formula is still wrong there; an accident is gone."""
    moved = ""
    if found.lost_in_chaos:
        with suppress(*OUTSIDE_THE_DOMAIN):
            if np.isfinite((small := op.with_floats(lambda x: SCALED_DOWN * x)).alone().y).all():
                op, moved = small, ", with all values scaled down to avoid chaos"
                found = Comparison(op.alone()).run(MAX_ELEMENTS)
    if found.kinked and not found.mismatch:
        found, moved = Comparison(nudged(op.alone())).run(MAX_ELEMENTS), ", with values moved just off a kink"
    if found.faint and not found.mismatch:
        op, moved = op.with_floats(_unsaturated), ", with any large values pulled in"
        found = Comparison(op.alone()).run(MAX_ELEMENTS, strict=True)
    return op, found, moved


def _unsaturated(x: Array) -> Array:
    return np.where(np.isfinite(x) & (abs(x) > 2), 2 * x / (1 + abs(x)), x)


def unexplained(whole: Comparison, *notes: str) -> GradientError:
    """The error for a wrong gradient whose ops are each right."""
    advice, op = _cause(whole)
    lines = ["The gradient is wrong, though each op's VJP is right.", *evidence(whole), f"Hint: {advice}", *notes]
    return GradientError("\n".join(lines), op)


def _cause(whole: Comparison) -> tuple[str, str | None]:
    subject = whole.subject
    for op in subject.op_calls() if whole.mismatch and not whole.mismatch.is_finite else []:
        alone = op.alone()
        if not np.isfinite(alone.gradient(np.zeros_like(alone.y))).all():
            why = f"{op.call} has no finite slope at its input, and 0 · ∞ is NaN even in a branch that where() drops."
            return f"{why} Make that input safe first, with clamp() or another where().", op.call.op
    for call in (op.call for op in subject.ran):
        is_held = call.function is detach and subject.hold_detached
        if not is_held and not any(y.requires_grad for y in call.results):
            why = "by detach() or .data" if call.function is detach else "because it ran under no_grad()"
            return f"the graph is cut at {call}, {why}.", call.op
    return "a value left the graph and came back. Look for .item(), .tolist() or float(x).", None


def evidence(found: Comparison) -> list[str]:
    """The mismatch, in words and numbers."""
    subject, slope, loss = found.subject, found.mismatch, "a randomly weighted sum of the outputs"
    assert slope is not None
    name, element = subject.locate(slope.where[0])
    place = f"{name}, element {element}" if element else name
    if len(slope.where) > 1:
        place = f"{len(slope.where)} elements moved together, from {place}"
    else:
        place += f" (value {subject.x[slope.where[0]]:.6g})"
        # With every upstream gradient 1, the reader can work the numbers out by hand.
        plain = Comparison(subject.at(subject.x), np.isfinite(subject.y)[None].astype(float)).slope(slope.where)
        if not plain.agrees:
            slope, loss = plain, "the output" if subject.y.size == 1 else "the sum of the outputs"
    k = np.argmax(slope.miss - slope.error)
    return [
        f"  at {place}, the gradient of {loss} is",
        f"    {slope.claimed[k]: .8g} by backward()",
        f"    {slope.measured[k]: .8g} by finite differences, ± {slope.room[k]:.1g}",
    ]
