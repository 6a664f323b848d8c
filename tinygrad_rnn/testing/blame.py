"""Find the guilty op. The chain rule is exact, so if every op is right alone, their composition is right too."""

import textwrap
from dataclasses import dataclass

import numpy as np

from ..autograd import ops
from ..tensors import Array
from .audit import fault_in_context
from .comparison import Comparison, compare, nudged
from .differences import Differences
from .hints import hint
from .subject import OUTSIDE_THE_DOMAIN, Subject, Suspect

MAX_ELEMENTS = 16  # lower than for a whole function, because there may be thousands of ops
CALMER = 1 / 32  # with its weights scaled by this, a chaotic RNN is chaotic no more


class GradientError(AssertionError):
    """A check failed. `op` is the name of the op at fault, or None if no one op is."""

    def __init__(self, message: str, op: str | None = None) -> None:
        super().__init__(message)
        self.op = op


class UndecidedWarning(UserWarning):
    """Finite differences found nothing wrong, but were too imprecise to show that the gradient is right."""


@dataclass
class OpsChecked:
    """What there is to say when no op was found wrong."""

    any_on_a_kink: bool = False
    any_chaotic: bool = False  # in itself, as an op that runs a whole sequence can be


def check_each_op(subject: Subject, whole: Comparison | None) -> OpsChecked:
    """Raise GradientError for the first op that is wrong on the inputs that it had."""
    checked = OpsChecked()
    # The built-in ops are asked last: they are the many, and the least likely.
    for suspect in sorted(subject.suspects(), key=lambda suspect: suspect.is_built_in):
        alone = suspect.alone()
        try:
            found = compare(alone, MAX_ELEMENTS)
        except Exception as error:
            raise GradientError(_crash_report(suspect, error), suspect.op.__name__) from error
        checked.any_on_a_kink |= found.kinked
        moved = ""
        if found.lost_in_chaos and not found.mismatch:
            checked.any_chaotic = True
            if calm := _calmed(suspect):
                moved = ", with all values scaled down to avoid chaos"
                suspect = calm
                alone = suspect.alone()
                found = compare(alone, MAX_ELEMENTS)
        if found.kinked and not found.mismatch:
            moved = ", with values moved just off a kink"
            found = compare(nudged(alone), MAX_ELEMENTS)
        if found.faint and not found.mismatch:
            moved = ", with any large values pulled in"
            suspect = _unsaturated(suspect)
            found = compare(suspect.alone(), MAX_ELEMENTS, strict=True)
        if found.mismatch:
            raise GradientError(_op_report(suspect, moved, found, whole), suspect.op.__name__)
    return checked


def check_ops_in_context(subject: Subject, upstreams: Array, whole: Comparison | None = None) -> None:
    """Raise GradientError for an op that is right alone, but not in this run."""
    for upstream in upstreams:
        if fault := fault_in_context(subject, upstream):
            suspect, why = fault
            lines = [f"The VJP of {suspect} is wrong in this run.", why]
            if whole and whole.mismatch:
                lines += ["It shows in the whole function.", *_evidence(whole)]
            raise GradientError("\n".join(lines), suspect.op.__name__)


def unexplained(subject: Subject, whole: Comparison) -> GradientError:
    """The error for a wrong gradient whose ops are each right."""
    assert whole.mismatch is not None
    lines = ["The gradient is wrong, though each op's VJP is right.", *_evidence(whole)]
    if not np.isfinite(whole.mismatch.slope.claimed).all():
        for suspect in subject.suspects():
            alone = suspect.alone()
            if not np.isfinite(alone.gradient(np.zeros_like(alone.y))).all():
                lines.append(
                    f"Hint: {suspect} has no finite slope at its input, and 0 · ∞ is NaN even in a branch that where() "
                    "drops. Make that input safe first, with clamp() or another where()."
                )
                return GradientError("\n".join(lines), suspect.op.__name__)
    for suspect in subject.ran:
        is_held = suspect.op is ops.detach and subject.hold_detached
        if not is_held and not any(y.requires_grad for y in suspect.call.results):
            cause = "by detach() or .data" if suspect.op is ops.detach else "because it ran under no_grad()"
            lines.append(f"Hint: the graph is cut at {suspect}, {cause}.")
            return GradientError("\n".join(lines), suspect.op.__name__)
    lines.append("Hint: a value left the graph and came back. Look for .item(), .tolist() or float(x).")
    return GradientError("\n".join(lines))


def _unsaturated(suspect: Suspect) -> Suspect:
    """With its large inputs pulled in. A wrong formula is still wrong there; an accident of rounding is gone."""
    return suspect.with_floats(lambda x: np.where(np.isfinite(x) & (abs(x) > 2), 2 * x / (1 + abs(x)), x))


def _calmed(suspect: Suspect) -> Suspect | None:
    """With its inputs scaled down, if it is defined there."""
    calm = suspect.with_floats(lambda x: CALMER * x)
    try:
        return calm if np.isfinite(calm.alone().y).all() else None
    except OUTSIDE_THE_DOMAIN:
        return None


def _op_report(suspect: Suspect, moved: str, found: Comparison, whole: Comparison | None) -> str:
    lines = [f"The VJP of {suspect} is wrong.", _arguments(suspect) + moved, *_evidence(found)]
    if advice := hint(suspect, found):
        lines.append(f"Hint: {advice}")
    if whole and whole.mismatch and len(whole.differences.subject.ran) > 1:
        lines += ["It shows in the whole function too.", *_evidence(whole)]
    return "\n".join(lines)


def _crash_report(suspect: Suspect, error: Exception) -> str:
    lines = [
        f"The VJP of {suspect} fails.",
        _arguments(suspect),
        textwrap.indent(f"{type(error).__name__}: {error}", "  "),
    ]
    if any(x.shape != x.shape[::-1] and f"gradient of shape {x.shape[::-1]}" in str(error) for x in suspect.arrays):
        lines.append("Hint: the gradient is transposed.")
    return "\n".join(lines)


def _arguments(suspect: Suspect) -> str:
    return f"  input shapes: {', '.join(str(array.shape) for array in suspect.arrays)}"


def _evidence(found: Comparison) -> list[str]:
    assert found.mismatch is not None
    subject, where, slope = found.differences.subject, found.mismatch.where, found.mismatch.slope
    name, element = subject.locate(int(where[0]))
    loss = "a randomly weighted sum of the outputs"
    if len(where) > 1:
        place = f"{len(where)} elements moved together, from {name}, element {list(element)}"
    else:
        place = f"{name}, element {list(element)}" if element else name
        place += f" (value {subject.x[where[0]]:.6g})"
        # With every upstream gradient 1, the reader can work the numbers out by hand.
        ones = np.isfinite(subject.y)[None].astype(float)
        plain = Differences(subject.at(subject.x), ones).slope(where, np.ones(1))
        if not plain.agrees:
            slope, loss = plain, "the output" if subject.y.size == 1 else "the sum of the outputs"
    k = int(np.argmax(abs(slope.claimed - slope.measured) - slope.error))
    room = slope.error[k] + (0 if slope.bend is None else slope.bend[k])
    return [
        f"  at {place}, the gradient of {loss} is",
        f"    {slope.claimed[k]: .8g} by backward()",
        f"    {slope.measured[k]: .8g} by finite differences, ± {room:.1g}",
    ]
