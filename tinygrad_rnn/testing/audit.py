"""Two faults that an op hides when it is checked alone, once, with upstream gradients near 1.

Its VJP may not be linear in the upstream gradient g. Or it may read something that a later call has overwritten.
Here each VJP is given the g that it really got: once straight after its own call, and again after all the others.
"""

import numpy as np

from ..tensors import Array
from .subject import Subject, Suspect

FAR = 2.0**40  # scaling by a power of 2 changes no digit, so a linear VJP gives the same digits back
UNDERFLOW = 1e-100  # except near 0


def fault_in_context(subject: Subject, upstream: Array) -> tuple[Suspect, str] | None:
    """One of the user's ops that has such a fault, and the report on it. `upstream` is that of the outputs."""
    calls = []
    # From a new run, because finite differences have made later calls of their own.
    for suspect, g in subject.at(subject.x).upstreams(upstream).items():
        if suspect.is_built_in or not (g.any() and np.isfinite(g).all()):
            continue
        alone = suspect.alone()
        straight_away = alone.gradient(g)
        if _is_not_linear(alone, g, straight_away):
            return suspect, (
                f"It is not linear in the upstream gradient g, whose largest element here is {abs(g).max():.3g}.\n"
                "Hint: a VJP must not clip g, or flush it to 0. Clip after backward(), with nn.utils.clip_grad_norm_."
            )
        calls.append((suspect, alone, g, straight_away))

    subject.at(subject.x)  # this leaves any shared state as backward() finds it
    for suspect, alone, g, straight_away in calls:
        if _differ(alone.gradient(g), straight_away):
            return suspect, (
                "It gives one gradient straight after its own call, and another after the calls that follow.\n"
                "Hint: it reads a cache or a buffer that the next call overwrites. Keep what it needs in local "
                "variables, which each call has to itself."
            )
    return None


def _is_not_linear(alone: Subject, g: Array, gradient: Array) -> bool:
    def changes_with(scale: float) -> bool:
        return _differ(alone.gradient(g * scale) / scale, gradient)

    near_one = 2.0 ** -np.round(np.log2(abs(g).max()))
    # A limit that g did not reach shows at one of the far scales at most, and it is not the cause.
    return changes_with(near_one) or (changes_with(FAR) and changes_with(1 / FAR))


def _differ(a: Array, b: Array) -> bool:
    both_finite = np.isfinite(a) & np.isfinite(b)
    return not np.allclose(a[both_finite], b[both_finite], rtol=1e-6, atol=UNDERFLOW)
