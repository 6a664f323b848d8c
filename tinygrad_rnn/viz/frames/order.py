"""The order of a lecture: what is given; forward, the loss and backward for each chunk; then the chain and the sums."""

from bisect import bisect_right
from typing import Literal, NamedTuple

from ...tracing.run import Run
from ..choices import column_of
from ..worked.data import Key, Stop, Tables, Worked


class Moment(NamedTuple):
    """One state of the board. It takes one frame, or more if its arithmetic is long."""

    kind: Literal["given", "forward", "output", "loss", "error", "backward", "chain", "terms", "sum"]
    of: str | int | range = ""  # a stop, an output, a weight or a chunk


class Order:
    def __init__(self, worked: Worked, run: Run, slots: list[range], grads: Tables, loss: str | None) -> None:
        """`run` is the example's own, or the same with other cuts. One `loss` goes back only as far as it gets."""
        self.stop_of = {cell: stop for stop in worked.stops for cell in stop.cells}
        ran = {stop.id: rank for rank, stop in enumerate(worked.stops)}
        after = dict.fromkeys(run.outputs, 0)  # an output comes after the last cell that it reads
        reached = {key.of for key in grads if key.what == "share"}
        for number, link in enumerate(run.links):
            if link.target in run.outputs:
                after[link.target] = max(after[link.target], ran[self.stop_of[link.source].id])
            if link.passage == "open" and Key("link", number) in grads:
                reached.add(self.stop_of[link.source].id)
        shown = [output for slot in slots if len(slot) == 1 for output in run.outputs.values() if output.column in slot]

        def outputs_after(stop: Stop) -> list[str]:
            return [output.id for output in shown if after[output.id] == ran[stop.id]]

        self.moments = [Moment("given")]
        for chunk in chunks(run, [slot.start for slot in slots]):
            stops = [stop for stop in worked.stops if stop.columns.start in chunk]
            for stop in stops:
                self.moments += [Moment("forward", stop.id), *(Moment("output", name) for name in outputs_after(stop))]
            if any(output.column in chunk and output.loss is not None for output in run.outputs.values()):
                self.moments.append(Moment("loss", chunk))
            for stop in reversed(stops) if run.gradients else ():
                errors = [name for name in outputs_after(stop) if name in worked.readouts and loss in (None, name)]
                self.moments += [Moment("error", name) for name in errors]
                if loss is None or stop.id in reached:
                    self.moments.append(Moment("backward", stop.id))
        if run.gradients:
            self.moments.append(Moment("chain"))
            self.moments += [Moment(kind, weight) for weight in worked.followed for kind in ("terms", "sum")]
        self.end = len(self.moments)
        self.forward, self.backward, self.error = map(self._when, ["forward", "backward", "error"])
        self.output = {name: self.forward[worked.stops[rank].id] for name, rank in after.items()} | self._when("output")

    def _when(self, kind: str) -> dict[str, int]:
        return {str(moment.of): i for i, moment in enumerate(self.moments) if moment.kind == kind}


def chunks(run: Run, starts: list[int]) -> list[range]:
    """One may start where a cut stops a gradient, none gets by, and nothing before it needs a later value."""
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
