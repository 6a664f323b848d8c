"""Wrong VJPs go wrong in a few well-worn ways. Each leaves a pattern, and this file looks for them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..grading.differences import OUTSIDE_THE_DOMAIN
from ..tensors import Array
from .comparison import Comparison
from .subject import OpCall

SAMPLE = 32  # elements in which to look for a pattern
RTOL = 1e-4  # for a pattern to fit


def hint(op: OpCall, found: Comparison) -> str | None:
    """What is probably wrong with this op, given the mismatch that it showed when run alone."""
    slope, fresh, g = found.mismatch, op.alone(), found.upstream[0]
    assert slope is not None
    if not slope.is_finite:
        return "the VJP is not finite where the function is. Look for 0/0, 0 · ∞ or an overflow."
    if not np.array_equal(fresh.gradient(g), fresh.gradient(g), equal_nan=True):
        return "the VJP changes an array that it saved, so a second backward() differs. Work on a copy."
    if len(slope.where) > 1:
        return "inputs that tie must share the gradient, not each take all of it." if found.kinked else None
    if slope.bend is not None:
        return "this is a kink. Any value between the slopes on its two sides will do."

    # At zeros, or in a single element, many patterns fit by chance. A true one fits at a generic point too:
    # of the same signs, which keeps to most domains, but with no two elements equal and none near 0.
    random = np.random.default_rng(0)
    generic = op.with_floats(lambda x: np.where(abs(x) < 0.1, np.where(x < 0, -0.9, 0.9), x))
    generic = generic.with_floats(lambda x: x * random.uniform(0.5, 0.95, x.shape))
    with suppress(*OUTSIDE_THE_DOMAIN):
        for pattern in _patterns(op, slope.where[0]):
            if pattern in _patterns(generic, slope.where[0]):
                return pattern
    return None


def _patterns(op: OpCall, first: int) -> Iterator[str]:
    """The hints that fit the input which holds element `first` of all the inputs, the most telling first."""
    compared = Comparison(op.alone())
    positions, name = compared.subject.positions, compared.subject.locate(first)[0]
    at, claimed = positions[name], compared.grads[:, positions[name]]  # axis 0 is the two losses
    drawn = np.union1d(np.random.default_rng(0).permutation(at.ravel())[:SAMPLE], [first])
    smooth = [s for s in map(compared.slope, drawn[:, None]) if s.bend is None and np.isfinite(s.error).all()]
    true, error = np.array([s.measured for s in smooth]), np.array([s.error for s in smooth])

    def sampled(gradient: Array) -> Array:
        return gradient.reshape(2, -1).T[[s.where[0] - at.min() for s in smooth]]

    def fits(gradient: Array) -> bool:
        return bool((abs(sampled(gradient) - true) <= error + RTOL * abs(true)).all())

    if not smooth or fits(claimed):
        return
    if not claimed.any():
        yield "the VJP gives this input no gradient, but the result depends on it."
        return
    if np.array_equal(claimed[0], claimed[1]):
        yield "the upstream gradient is ignored. Multiply the local slope by g."
    if fits(-claimed):
        yield "wrong sign."
    if _is_square(at) and fits(claimed.mT):
        yield "the gradient is transposed."
    for other, other_at in positions.items():
        if other_at.shape == at.shape and fits(compared.grads[:, other_at]):
            yield f"this gradient was returned for {other}. Return them in the order of the inputs."
    for i, array in enumerate(op.arrays):
        # W for Wᵀ is the mistake that a symmetric W hides, whatever else the op does with W.
        if _is_square(array) and array.dtype.kind == "f":
            symmetric = replace(op, arrays=[*op.arrays[:i], (array + array.mT) / 2, *op.arrays[i + 1 :]])
            if not Comparison(symmetric.alone()).run(SAMPLE).mismatch:
                yield f"the VJP needs input {i} transposed."
    if _keeps_one_copy(compared, first):
        yield "overwritten instead of summed. An element used twice gets both gradients: use += or np.add.at."
    factor = (sampled(claimed) / true).flat[abs(true).argmax()]
    if np.isfinite(factor) and fits(claimed / factor):
        yield f"a constant factor. The VJP gives {factor:.4g} times the true gradient."


def _keeps_one_copy(compared: Comparison, index: int) -> bool:
    """Whether an element goes alike into several outputs, as in a look-up, and got the gradient of just one."""
    where, h = np.array([index]), 1e-6 * max(abs(compared.x[index]), 1)
    slopes = (compared.change(where, h) - compared.change(where, -h)) / (2 * h)
    fed = np.flatnonzero(slopes)
    if len(fed) < 2 or not np.allclose(slopes[fed], slopes[fed[0]], RTOL, 0):
        return False
    return bool(np.isclose(compared.upstream[:, fed] * slopes[fed], compared.grads[:, where], RTOL, 0).all(0).any())


def _is_square(x: Array) -> bool:
    return x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1
