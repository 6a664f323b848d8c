"""Wrong VJPs go wrong in a few well-worn ways. Each leaves a pattern, and this file looks for them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..tensors import Array
from .comparison import Comparison, compare
from .differences import Differences
from .subject import OUTSIDE_THE_DOMAIN, Suspect

SAMPLE = 32  # elements in which to look for a pattern
RTOL = 1e-4  # for a pattern to fit


def hint(suspect: Suspect, found: Comparison) -> str | None:
    """What is probably wrong with this op, given the mismatch that it showed when run alone."""
    assert found.mismatch is not None
    upstream, first = found.differences.upstream, int(found.mismatch.where[0])
    if not np.isfinite(found.mismatch.slope.claimed).all():
        return "the VJP is not finite where the function is. Look for 0/0, 0 · ∞ or an overflow."
    fresh = suspect.alone()
    if not np.array_equal(fresh.gradient(upstream[0]), fresh.gradient(upstream[0]), equal_nan=True):
        return "the VJP changes an array that it saved, so a second backward() differs. Work on a copy."
    if len(found.mismatch.where) > 1:
        return "inputs that tie must share the gradient, not each take all of it." if found.kinked else None
    if found.mismatch.slope.bend is not None:
        return "this is a kink. Any value between the slopes on its two sides will do."

    # At zeros, or in a single element, many patterns fit by chance. A true one fits at a generic point too.
    random = np.random.default_rng(0)
    generic = suspect.with_floats(lambda x: _generic(x, random))
    with suppress(*OUTSIDE_THE_DOMAIN):
        for pattern in _patterns(suspect, upstream, first):
            if pattern in _patterns(generic, upstream, first):
                return pattern
    return None


def _generic(x: Array, random: np.random.Generator) -> Array:
    """Of the same signs, which keeps to most domains, but with no two elements equal and none near 0."""
    away_from_zero = np.where(abs(x) < 0.1, np.where(x < 0, -0.9, 0.9), x)
    return np.asarray(away_from_zero * random.uniform(0.5, 0.95, x.shape))


def _patterns(suspect: Suspect, upstream: Array, first: int) -> Iterator[str]:
    """The hints that fit the input which holds element `first` of all the inputs, the most telling first."""
    subject = suspect.alone()
    differences = Differences(subject, upstream)
    name = subject.locate(first)[0]
    span, shape = subject.spans[name], subject.checked[name].shape
    sample, true, error = _measured(differences, span, also=first)
    claimed = differences.grads[:, span]  # (losses, elements)

    def fits(candidate: Array) -> bool:
        return bool((abs(candidate[:, sample - span.start] - true) <= error + RTOL * abs(true)).all())

    if fits(claimed):
        return
    if not claimed.any():
        yield "the VJP gives this input no gradient, but the result depends on it."
        return
    if np.array_equal(claimed[0], claimed[1]):
        yield "the upstream gradient is ignored. Multiply the local slope by g."
    if fits(-claimed):
        yield "wrong sign."
    if _is_square(shape) and fits(claimed.reshape(2, *shape).mT.reshape(2, -1)):
        yield "the gradient is transposed."
    for other, other_span in subject.spans.items():
        if other != name and subject.checked[other].shape == shape and fits(differences.grads[:, other_span]):
            yield f"this gradient was returned for {other}. Return them in the order of the inputs."
    for i, array in enumerate(suspect.arrays):
        # W for Wᵀ is the mistake that a symmetric W hides, whatever else the op does with W.
        if _is_square(array.shape) and array.dtype.kind == "f":
            symmetric = replace(suspect, arrays=[*suspect.arrays[:i], (array + array.mT) / 2, *suspect.arrays[i + 1 :]])
            if not compare(symmetric.alone(), SAMPLE).mismatch:
                yield f"the VJP needs input {i} transposed."
    if _keeps_one_copy(differences, first):
        yield "overwritten instead of summed. An element used twice gets both gradients: use += or np.add.at."
    peak = np.unravel_index(abs(true).argmax(), true.shape)
    factor = claimed[:, sample - span.start][peak] / true[peak]
    if np.isfinite(factor) and fits(claimed / factor):
        yield f"a constant factor. The VJP gives {factor:.4g} times the true gradient."


def _measured(differences: Differences, span: slice, also: int) -> tuple[Array, Array, Array]:
    """Some elements of one input at which the op is smooth; and their true slopes and errors, (losses, elements)."""
    drawn = span.start + np.random.default_rng(0).permutation(span.stop - span.start)[:SAMPLE]
    sample, true, error = [], [], []
    for i in np.union1d(drawn, [also]):
        slope = differences.slope(np.array([i]), np.ones(1))
        if slope.bend is None and np.isfinite(slope.error).all():
            sample.append(i)
            true.append(slope.measured)
            error.append(slope.error)
    shape = len(sample), len(differences.upstream)
    return np.array(sample, int), np.reshape(true, shape).T, np.reshape(error, shape).T


def _keeps_one_copy(differences: Differences, index: int) -> bool:
    """Whether an element goes alike into several outputs, as in a look-up, and got the gradient of just one."""
    where = np.array([index])
    h = 1e-6 * max(abs(differences.subject.x[index]), 1)
    slopes = (differences.change(where, h) - differences.change(where, -h)) / (2 * h)
    fed = np.flatnonzero(slopes)
    if len(fed) < 2 or not np.allclose(slopes[fed], slopes[fed[0]], RTOL, 0):
        return False
    sent_back = differences.upstream[:, fed] * slopes[fed]
    return bool(np.isclose(sent_back, differences.grads[:, where], RTOL, 0).all(0).any())


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2] > 1
