"""The order of the frames: forward, the loss and backward for each chunk, and then the sums."""

from bisect import bisect_right
from typing import Literal, NamedTuple

from ...tracing.run import Run
from ..choices import column_of
from ..worked.data import Stop, Worked


class Moment(NamedTuple):
    kind: Literal["forward", "loss", "backward", "sum"]
    stop: Stop | None = None
    chunk: range = range(0)
    weight: int = 0


class Order:
    def __init__(self, worked: Worked, run: Run, slots: list[range]) -> None:
        """`run` is the example's own, or the same with other cuts."""
        self.stop_of = {cell: stop for stop in worked.stops for cell in stop.cells}
        self.chunks = _chunks(run, slots)
        self.moments: list[Moment] = []
        for chunk in self.chunks:
            stops = [stop for stop in worked.stops if stop.columns.start in chunk]
            self.moments += [Moment("forward", stop, chunk) for stop in stops]
            if any(output.column in chunk and output.loss is not None for output in run.outputs.values()):
                self.moments.append(Moment("loss", None, chunk))
            if run.gradients:
                self.moments += [Moment("backward", stop, chunk) for stop in reversed(stops)]
        if run.gradients:
            self.moments += [Moment("sum", weight=number) for number in reversed(range(len(worked.weights)))]
        self.end = len(self.moments)
        self.forward, self.backward = self._frames_of("forward"), self._frames_of("backward")

        # An output appears with the last cell that it reads.
        self.output = dict.fromkeys(run.outputs, 0)
        for link in run.links:
            if link.target in run.outputs:
                self.output[link.target] = max(self.output[link.target], self.forward[self.stop_of[link.source].id])

    def _frames_of(self, kind: str) -> dict[str, int]:
        return {moment.stop.id: i for i, moment in enumerate(self.moments) if moment.kind == kind and moment.stop}


def _chunks(run: Run, slots: list[range]) -> list[range]:
    """A chunk ends where a cut stops a gradient, none gets by, and nothing before it needs a later value."""
    starts = [slot.start for slot in slots]
    cut, joined = set(), set()
    for link in run.links:
        source, target = column_of(run, link.source), column_of(run, link.target)
        crossed = starts[bisect_right(starts, min(source, target)) : bisect_right(starts, max(source, target))]
        if link.passage == "open" or target < source:
            joined.update(crossed)
        elif link.passage == "cut":
            cut.update(crossed)
    ends = [*sorted(cut - joined), run.steps]
    return [range(start, end) for start, end in zip([0, *ends], ends)]
