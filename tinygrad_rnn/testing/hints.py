"""Wrong VJPs go wrong in a few well-worn ways. Each leaves a pattern, and this file looks for them."""

from dataclasses import replace

import numpy as np

from ..autograd.arrays import Array
from .comparison import Comparison
from .differences import Differences
from .subject import Suspect

SAMPLE = 32  # elements in which to look for a pattern


def hint(suspect: Suspect, found: Comparison) -> str | None:
    """What is probably wrong with this op, given the mismatch that it showed when run alone."""
    assert found.mismatch is not None
    differences, subject, first = found.differences, found.differences.subject, int(found.mismatch.where[0])
    if not np.isfinite(found.mismatch.slope.claimed).all():
        return "the VJP is not finite where the function is. Look for 0/0, 0 · ∞ or an overflow."
    fresh, g = suspect.alone(), differences.upstream[0]
    if not np.array_equal(fresh.gradient(g), fresh.gradient(g), equal_nan=True):
        return "the VJP changes an array that it saved, so a second backward() differs. Work on a copy."
    if len(found.mismatch.where) > 1:
        return "inputs that tie must share the gradient, not each take all of it." if found.kinked else None
    if found.mismatch.slope.bend is not None:
        return "this is a kink. Any value between the slopes on its two sides will do."

    name = subject.locate(first)[0]
    span, shape, grads = subject.spans[name], subject.checked[name].shape, differences.grads
    size = span.stop - span.start
    sample = np.union1d(np.random.default_rng(0).permutation(size)[:SAMPLE], [first - span.start])
    slopes = {i: differences.slope(np.array([span.start + i]), np.ones(1)) for i in sample}
    slopes = {i: slope for i, slope in slopes.items() if slope.bend is None and np.isfinite(slope.error).all()}
    sample = np.array(list(slopes))
    true, error = np.array([(slope.measured, slope.error) for slope in slopes.values()]).transpose(1, 2, 0)
    own = grads[:, span]

    def fits(candidate: Array) -> bool:
        return bool((abs(candidate[:, sample] - true) <= error + 1e-4 * abs(true)).all())

    # One element can fit a pattern by chance, so two of the patterns must hold at a second point too.
    elsewhere = Differences(subject.at(1.3 * subject.x + 0.2), differences.upstream).slope(
        np.array([first]), np.ones(1)
    )
    if not (own.any() or elsewhere.claimed.any()):
        return "the VJP gives this input no gradient, but the result depends on it."
    if own.any() and np.array_equal(own[0], own[1]):
        return "the upstream gradient is ignored. Multiply the local slope by g."
    if fits(-own):
        return "wrong sign."
    if len(shape) > 1 and shape[-1] == shape[-2] and fits(own.reshape(2, *shape).mT.reshape(2, -1)):
        return "the gradient is transposed."
    for other, other_span in subject.spans.items():
        if other != name and subject.checked[other].shape == shape and fits(grads[:, other_span]):
            return f"this gradient was returned for {other}. Return them in the order of the inputs."
    for i, array in enumerate(suspect.arrays):
        if array.ndim > 1 and array.shape[-1] == array.shape[-2] > 1 and name != f"input {i}":
            turned = replace(suspect, arrays=[*suspect.arrays[:i], array.mT, *suspect.arrays[i + 1 :]]).alone()
            if fits(np.array([turned.gradient(g)[span] for g in differences.upstream])):
                return f"the VJP needs input {i} transposed."
    if _keeps_one_use(found, first):
        return "overwritten instead of summed. An element used twice gets both gradients: use += or np.add.at."
    peak = np.unravel_index(abs(true).argmax(), true.shape)
    factor = own[:, sample][peak] / true[peak]
    if fits(own / factor) and np.allclose(elsewhere.claimed, factor * elsewhere.measured, 1e-4, 0):
        return f"a constant factor. The VJP gives {factor:.4g} times the true gradient."
    return None


def _keeps_one_use(found: Comparison, index: int) -> bool:
    """Whether backward() gave an element the gradient from just one of the outputs that it feeds."""
    differences, where = found.differences, np.array([index])
    h = 1e-6 * max(abs(differences.subject.x[index]), 1)
    uses = differences.upstream * (differences.change(where, h) - differences.change(where, -h)) / (2 * h)
    uses = uses[:, uses.any(0)]
    return uses.shape[1] > 1 and bool(np.isclose(uses, differences.grads[:, where], 1e-4, 0).all(0).any())
