"""How every picture of the grid draws a gradient: an arrow whose width is its norm, and a bar where a cut stops it."""

import math
from collections.abc import Iterable

from .layout.wiring import Path
from .scene import Arrow, Box, Shape, toward
from .style import FAINT, GRADIENT, INK
from .text import number

THINNEST, THICKEST = 0.8, 4.4


class Pen:
    """Its widths are on a log scale that spans these norms, and at least one power of ten."""

    def __init__(self, norms: Iterable[float]) -> None:
        exponents = [math.log10(norm) for norm in norms if 0 < norm < math.inf]
        self.high = max(exponents, default=0)
        self.low = min(min(exponents, default=0), self.high - 1)

    def arrow(self, path: Path, norm: float, is_stopped: bool = False) -> Arrow:
        meaning = f"Norm of the gradient that {'the cut stops' if is_stopped else 'comes back this way'}:"
        arrow = Arrow(path, "gradient", colour=GRADIENT, meaning=f"{meaning} {number(norm)}")
        if norm == 0:
            return arrow._replace(width=1.0, colour=FAINT, dashes="dotted", tip="empty")
        if not math.isfinite(norm):
            return arrow._replace(width=5.0, colour=INK, dashes="dashed")
        share = (math.log10(norm) - self.low) / (self.high - self.low)
        return arrow._replace(width=round(THINNEST + (THICKEST - THINNEST) * share, 3))


def stop_bar(name: str, path: Path, distance: float) -> tuple[Shape, Path]:
    """A bar across the path's first stretch, at most this far along it; and the path as far as the bar."""
    start = path[0]
    bend = next(point for point in path if math.dist(point, start) > 1)
    stop = toward(start, bend, min(distance, math.dist(start, bend)))
    box = Box(f"{name}_{abs(stop[1]):.0f}", *stop, *((4, 20) if bend[1] == start[1] else (20, 4)))
    return Shape(box, "detach", fill=GRADIENT, form="square"), (start, toward(stop, start, 2))
