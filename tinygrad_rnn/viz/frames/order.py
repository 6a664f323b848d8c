"""The order of a lecture: what is given; forward, the loss and backward for each chunk; then the chain and the sums."""

from bisect import bisect_right
from collections import defaultdict
from typing import Literal, NamedTuple

from ...tracing.run import Run
from ..choices import column_of
from ..layout.slots import Slots
from ..worked.data import Gradients, Stop, Worked


class Moment(NamedTuple):
    """One state of the board. It takes one frame, or more if its arithmetic is long."""

    kind: Literal["given", "forward", "output", "loss", "error", "backward", "chain", "terms", "sum"]
    of: str | int | range = ""  # a stop, an output, a weight or a chunk

    def __str__(self) -> str:
        return f"{self.kind} {self.of}".strip()


class Order:
    """`made` says at which moment each cell or output is computed."""

    def __init__(self, worked: Worked, slots: Slots) -> None:
        self.worked, self.slots = worked, slots.slots
        self.made = {cell: Moment("forward", stop.id) for cell, stop in worked.stop_of.items()}
        ran, read = list(worked.stops.values()), defaultdict(set)
        self._outputs_after: dict[Stop, list[str]] = defaultdict(list)
        for link in worked.run.links:
            read[link.target].add(worked.stop_of[link.source])
        for name, output in worked.run.outputs.items():
            last = max(read[name], key=ran.index, default=ran[0])
            self.made[name] = Moment("forward", last.id)
            if name in worked.readouts or (output.loss is not None and output.column in slots.shown):
                self.made[name] = Moment("output", name)
                self._outputs_after[last].append(name)

    def moments(self, run: Run, gradients: Gradients) -> list[Moment]:
        """`run` is the example's own, or the same with other cuts. One loss goes back only as far as it gets."""
        worked, loss = self.worked, gradients.loss
        reached = {key[1] for key in gradients.tables if key[0] == "share"}
        for number, link in enumerate(run.links):
            if link.passage == "open" and ("link", number) in gradients.tables:
                reached.add(worked.stop_of[link.source].id)

        moments = [Moment("given")]
        for chunk in chunks(run, [slot.start for slot in self.slots]):
            stops = [stop for stop in worked.stops.values() if stop.columns.start in chunk]
            for stop in stops:
                moments += [Moment("forward", stop.id), *(Moment("output", name) for name in self._outputs_after[stop])]
            if any(output.column in chunk and output.loss is not None for output in run.outputs.values()):
                moments.append(Moment("loss", chunk))
            for stop in reversed(stops) if run.gradients else ():
                errors = [name for name in self._outputs_after[stop] if name in worked.readouts]
                moments += [Moment("error", name) for name in errors if loss in (None, name)]
                if loss is None or stop.id in reached:
                    moments.append(Moment("backward", stop.id))
        if run.gradients:
            moments.append(Moment("chain"))
            moments += [Moment(kind, weight) for weight in worked.followed for kind in ("terms", "sum")]
        return moments


def chunks(run: Run, starts: list[int]) -> list[range]:
    """One may start where no gradient gets by, and nothing before it needs a later value."""
    cut, joined = {cell.column for cell in run.cells.values() if cell.starts}.intersection(starts[1:]), set()
    for link in run.links:
        source, target = column_of(run, link.source), column_of(run, link.target)
        crossed = starts[bisect_right(starts, min(source, target)) : bisect_right(starts, max(source, target))]
        if link.passage == "open" or target < source:
            joined.update(crossed)
        elif link.passage == "cut":
            cut.update(crossed)
    ends = [*sorted(cut - joined), run.steps]
    return [range(start, end) for start, end in zip([0, *ends], ends)]
