"""Two faults that an op hides when it is checked alone, once, with upstream gradients near 1.

Its VJP may not be linear in the upstream gradient g. Or it may read something that a later call has overwritten.
Here each VJP is given the g that it really got: once straight after its own call, and again after all the others.
"""

import numpy as np

from ..tensors import Array
from .blame import GradientError, evidence
from .comparison import Comparison
from .subject import Subject, gathered, is_built_in

FAR = 2.0**40  # scaling by a power of 2 changes no digit, so a linear VJP gives the same digits back
UNDERFLOW = 1e-100  # except near 0
NOT_LINEAR = """It is not linear in the upstream gradient g, whose largest element here is {:.3g}.
Hint: a VJP must not clip g, or flush it to 0. Clip after backward(), with nn.utils.clip_grad_norm_."""
OVERWRITTEN = """It gives one gradient straight after its own call, and another after the calls that follow.
Hint: it reads a cache or a buffer that the next call overwrites. Keep what it needs in local variables."""


def audit(subject: Subject, upstream: Array, whole: Comparison | None = None) -> None:
    """Raise GradientError if one of the user's ops has such a fault. `upstream` is that of the outputs."""
    run = subject.at(subject.x)  # a new one, because finite differences have made later calls of their own
    grads, calls, faults = run.backward(upstream), [], []
    for op in run.op_calls():
        g = gathered(grads, op.call.results)
        if not is_built_in(op.call.function) and g.any() and np.isfinite(g).all():
            alone = op.alone()
            calls.append((op.call, alone, g, alone.gradient(g)))
            if _is_not_linear(alone, g):
                faults.append((op.call, NOT_LINEAR.format(abs(g).max())))
    subject.at(subject.x)  # this leaves any shared state as backward() finds it
    faults += [(call, OVERWRITTEN) for call, alone, g, earlier in calls if _differ(alone.gradient(g), earlier)]
    for call, why in faults:
        shown = ["It shows in the whole function.", *evidence(whole)] if whole and whole.mismatch else []
        raise GradientError("\n".join([f"The VJP of {call} is wrong in this run.", why, *shown]), call.op)


def _is_not_linear(alone: Subject, g: Array) -> bool:
    def changes_with(scale: float) -> bool:
        return _differ(alone.gradient(g * scale) / scale, alone.gradient(g))

    near_one = 2.0 ** -np.round(np.log2(abs(g).max()))
    # A limit that g did not reach shows at one of the far scales at most, and it is not the cause.
    return changes_with(near_one) or (changes_with(FAR) and changes_with(1 / FAR))


def _differ(a: Array, b: Array) -> bool:
    both_finite = np.isfinite(a) & np.isfinite(b)
    return not np.allclose(a[both_finite], b[both_finite], rtol=1e-6, atol=UNDERFLOW)
