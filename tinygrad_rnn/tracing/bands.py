"""Placing cells in time and depth. A band is all the cells that share one set of weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..autograd.graph import Value
from .cells import Cell, Run


@dataclass(eq=False)
class Band:
    weights: list[Value]
    reverse: bool
    layer: int
    runs: list[Run] = field(default_factory=list)
    row: int = 0

    @property
    def cells(self) -> list[Cell]:
        """From left to right."""
        return sorted((cell for run in self.runs for cell in run.cells), key=lambda cell: cell.column)

    @property
    def columns(self) -> range:
        return range(_span(self.runs[0]).start, _span(self.runs[-1]).stop)


def group_bands(runs: list[Run], weights: Mapping[Run, list[Value]]) -> list[Band]:
    """Runs with the same weights are chunks of one long run."""
    bands: dict[object, Band] = {}
    for run in runs:
        layer = run.cells[0].step.layer
        key = frozenset(weights[run]), layer, run.reverse
        bands.setdefault(key, Band(weights[run], run.reverse, layer)).runs.append(run)
    return list(bands.values())


def place(runs: list[Run], bands: list[Band], feeders: Mapping[Cell, list[tuple[Cell, bool]]]) -> None:
    """Give each cell its column, and each band its layer and row.

    `feeders` lists the cells that each cell reads, and whether as its state. A run that reads another's
    first step as its first input lies above it. One that reads anything later comes after it.
    """
    band_of = {run: band for band in bands for run in band.runs}
    placed: dict[Cell, tuple[Run, range]] = {}
    free: dict[Band, int] = {}
    for run in runs:
        band, first = band_of[run], min(run.cells, key=lambda cell: cell.step.t)
        start = free.get(band, first.step.t if run.marked_by_hand else 0)
        for source, as_state in feeders[first] + [feeder for feeder in feeders[run.cells[0]] if feeder[1]]:
            if source in placed:
                other, span = placed[source]
                above = not as_state and source.column == span.start + first.step.t
                start = max(start, source.column if above else max(source.column + 1, span.stop * as_state))
                if above and band not in free and _only_one_step(feeders[first], placed, other):
                    band.layer = max(band.layer, band_of[other].layer + 1)
        for cell in run.cells:
            cell.column = start + cell.step.t - first.step.t
        span = _span(run)
        placed.update(dict.fromkeys(run.cells, (run, span)))
        free[band] = span.stop

    origin = min(cell.column for cell in placed)
    for cell in placed:
        cell.column -= origin
    _assign_rows(bands)


def _only_one_step(feeders: list[tuple[Cell, bool]], placed: Mapping[Cell, tuple[Run, range]], run: Run) -> bool:
    return len({source for source, _ in feeders if source in placed and placed[source][0] is run}) == 1


def _assign_rows(bands: list[Band]) -> None:
    """Bands of one layer and direction share a row where they do not overlap, as an encoder and decoder do."""
    rows: list[list[Band]] = []
    for band in sorted(bands, key=lambda band: (band.layer, band.reverse)):
        row = next((row for row in rows if all(_fit_together(band, other) for other in row)), None)
        if row is None:
            rows.append(row := [])
        row.append(band)
        band.row = rows.index(row)


def _fit_together(a: Band, b: Band) -> bool:
    apart = a.columns.start >= b.columns.stop or b.columns.start >= a.columns.stop
    return apart and (a.layer, a.reverse) == (b.layer, b.reverse)


def _span(run: Run) -> range:
    columns = [cell.column for cell in run.cells]
    return range(min(columns), max(columns) + 1)
