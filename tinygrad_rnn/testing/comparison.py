"""Set backward() beside finite differences, for every checked tensor of one function at one point."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..grading.differences import EPS, PRECISE, SAFETY, Slope
from ..tensors import Array
from .differences import Differences
from .subject import Subject

DIRECTIONS = 2  # for each tensor that is not checked element by element


@dataclass
class Mismatch:
    """A slope on which backward() is wrong."""

    where: Array  # the elements of x that were moved: one, unless only moving several shows the fault
    slope: Slope


@dataclass
class Comparison:
    """What `compare` found. It stops at the first mismatch."""

    differences: Differences
    mismatch: Mismatch | None = None
    kinked: bool = False
    faint: bool = False  # some slopes differ, but by so little that saturation could be the cause
    undecided: list[str] = field(default_factory=list)  # tensors for which differences are too imprecise
    flat: list[str] = field(default_factory=list)  # tensors whose gradient is 0 both ways

    @property
    def lost_in_chaos(self) -> bool:
        """Whether some gradient is undecided because the function is chaotic here."""
        return bool(self.undecided) and self.differences.is_chaotic


def compare(subject: Subject, max_elements: int, strict: bool = False) -> Comparison:
    """Element by element if there are at most `max_elements` in all, and otherwise along random directions.

    With `strict`, no mismatch is too faint to count.
    """
    random = np.random.default_rng(0)
    result = Comparison(Differences(subject, _upstream(subject.y, random)))
    movable = np.isfinite(subject.x)
    # A saturated gate rounds to 0 or 1, and whatever multiplies it magnifies what was lost.
    faint = 0 if strict else SAFETY * EPS * np.square(result.differences.magnitude)
    for name, span in subject.spans.items():
        elements = span.start + np.flatnonzero(movable[span])
        slopes = []
        for where, direction in _lines(elements, subject.x.size <= max_elements, random):
            slope = result.differences.slope(where, direction)
            slopes.append(slope)
            result.kinked |= slope.bend is not None
            if not _refutes(slope, subject):
                continue
            miss = abs(slope.claimed - slope.measured)
            if (miss <= faint).all():
                result.faint = True
                slope.error = miss
                continue
            mismatch = _narrowed(result.differences, where, direction, slope)
            if not _at_a_tie(result.differences, mismatch):
                result.mismatch = mismatch
                return result
            result.kinked = True
            slope.bend = miss
        if not _decided(slopes):
            result.undecided.append(name)
        elif not any(slope.claimed.any() for slope in slopes):
            result.flat.append(name)
    if result.kinked:
        # Tied maxima that rise together stay tied, so along this line their shares must add up to 1.
        where = np.flatnonzero(movable)
        slope = result.differences.slope(where, np.ones(len(where)))
        if slope.bend is None and _refutes(slope, subject) and (abs(slope.claimed - slope.measured) > faint).any():
            result.mismatch = Mismatch(where, slope)
    return result


def nudged(subject: Subject) -> Subject:
    """The same function at a point close by, and so almost surely on no kink."""
    random, x = np.random.default_rng(1), subject.x
    shift = 1e-3 * random.uniform(0.5, 1.5, x.size) * _signs(random, x.size)
    return subject.at(np.where(abs(x) < 1e-6, x + shift, x * (1 + shift)))


def _upstream(y: Array, random: np.random.Generator) -> Array:
    """Two gradients for each finite output, one of either sign. Ones would hide a VJP that ignores them."""
    upstream = random.uniform(0.5, 1.5, (2, y.size)) * _signs(random, y.size)
    upstream[1] *= -1
    return np.asarray(upstream * np.isfinite(y))


def _lines(where: Array, by_element: bool, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """The lines along which to measure: for each, the elements that move, and how fast."""
    if by_element or len(where) <= DIRECTIONS:
        yield from ((element, np.ones(1)) for element in where[:, None])
    else:
        for _ in range(DIRECTIONS):
            yield where, random.uniform(0.5, 1.5, len(where)) * _signs(random, len(where))


def _signs(random: np.random.Generator, count: int) -> Array:
    return np.where(random.random(count) < 0.5, -1, 1)


def _refutes(slope: Slope, subject: Subject) -> bool:
    """Whether this slope shows that backward() is wrong."""
    if slope.agrees or not np.isfinite(slope.error).all():
        return False
    if not np.isfinite(slope.claimed).all():  # that can be right, if the function is vertical or not finite
        steep = np.isinf(slope.claimed).all() and (slope.error > PRECISE * abs(slope.measured)).any()
        return bool(np.isfinite(subject.y).all() and not steep)
    # Kinks that feed one another can rightly give a gradient outside the slopes on either side.
    return slope.bend is None or slope.moved == 1


def _at_a_tie(differences: Differences, mismatch: Mismatch) -> bool:
    """The median of equal numbers is straight along every line, so no line shows its kink. But where a
    function is smooth its slopes along two lines add up, and there they do not."""
    x, where, random = differences.subject.x, mismatch.where, np.random.default_rng(0)
    if not np.isfinite(mismatch.slope.claimed).all():
        return False
    if len(where) > 1:  # neither half was wrong alone
        return len(np.unique(x[where])) < len(where)
    others = np.setdiff1d(np.flatnonzero(x == x[where]), where)
    if not len(others):
        return False
    for _ in range(8):
        direction = random.uniform(-2, 2, len(others))
        rest = differences.slope(others, direction)
        both = differences.slope(np.append(others, where), np.append(direction, 1))
        room = both.error + rest.error + mismatch.slope.error
        if (abs(both.measured - rest.measured - mismatch.slope.measured) > room).any():
            return True
    return False


def _decided(slopes: list[Slope]) -> bool:
    """Whether a gradient 1% off would have shown. Kinks are left to a second look, from close by."""
    smooth = [slope for slope in slopes if slope.bend is None]
    if not all(slope.agrees and np.isfinite(slope.error).all() for slope in slopes):
        return False
    size = max((abs(slope.claimed).max() for slope in slopes), default=0)
    return not size or all(slope.error.max() <= PRECISE * size for slope in smooth)


def _narrowed(differences: Differences, where: Array, direction: Array, slope: Slope) -> Mismatch:
    """Halve a direction that shows a fault until one element is left."""
    while len(where) > 1:
        for half in slice(len(where) // 2), slice(len(where) // 2, None):
            part = differences.slope(where[half], direction[half])
            if _refutes(part, differences.subject):
                where, direction, slope = where[half], direction[half], part
                break
        else:
            return Mismatch(where, slope)
    return Mismatch(where, slope if direction[0] == 1 else differences.slope(where, np.ones(1)))
