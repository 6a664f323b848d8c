"""Where each box of the grid goes: time to the right, depth upward, hidden steps folded into gaps."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from ..tracing.bands import Band
from ..tracing.cells import Cell
from ..tracing.flow import Flow
from ..tracing.grid import Grid, Link
from ..tracing.losses import Output
from .dot import Box

MOST_UNFOLDED = 12  # steps; a longer run shows only its ends, unless steps are chosen
MOST_CELLS = 5000
CELL_WIDTH, CELL_HEIGHT = 96, 66
LANE_PITCH = 46
STAGGER = 52  # two directions sit left and right of their step, so that arrows can pass between
ROOM_FOR_A_CUT, ROOM_FOR_A_START = 56, 56


def shown_steps(grid: Grid, steps: Iterable[int] | None, flow: Flow | None) -> set[int]:
    """By default, a long run shows its ends, its first cut, where its bands meet, and a loss that was chosen."""
    if steps is None:
        if grid.steps <= MOST_UNFOLDED:
            return set(range(grid.steps))
        edges = sorted({end for band in grid.bands for end in (band.columns[0], band.columns[-1])})
        cuts = [(link.source.column, link.target.column) for link in grid.links if link.cuts_the_state]
        chosen = [output.column for output in flow.outputs] if flow and len(flow.outputs) == 1 else []
        shown = {0, 1, *range(grid.steps - 3, grid.steps), *edges[:6], *min(cuts, default=[2]), *chosen}
        return shown | {t for t in range(grid.steps) if {t - 1, t + 1} <= shown}  # a gap of one saves nothing
    if not isinstance(steps, Iterable):
        raise TypeError(f"Give the steps to show as a list or a range, such as range(4), not as {steps!r}.")
    shown = set()
    for t in steps:
        if not hasattr(t, "__index__") or not -grid.steps <= t < grid.steps:
            raise ValueError(f"There is no step {t!r} to show. Choose from 0 to {grid.steps - 1}.")
        shown.add(int(t) % grid.steps)
    if not 0 < (cells := sum(cell.column in shown for cell in grid.cells)) <= MOST_CELLS:
        raise ValueError(f"Those steps hold {cells:,} cells. Choose steps that hold 1 to {MOST_CELLS:,}.")
    return shown


class Layout:
    """A slot is one shown step, or one gap: a range of hidden steps."""

    def __init__(self, grid: Grid, shown: set[int], label_width: float) -> None:
        self.grid, self.shown = grid, shown
        self.slots: list[range] = []
        for visible, group in groupby(range(grid.steps), shown.__contains__):
            steps = list(group)
            self.slots += [range(t, t + 1) for t in steps] if visible else [range(steps[0], steps[-1] + 1)]
        self.slot_of = {t: i for i, slot in enumerate(self.slots) for t in slot}

        self.rows: dict[int, list[Band]] = defaultdict(list)
        for band in sorted(grid.bands, key=lambda band: (band.row, band.columns.start)):
            self.rows[band.row].append(band)
        self.layers = [bands[0].layer for bands in self.rows.values()]
        self._spans = [(band.layer, band.columns) for band in grid.bands]
        self.staggered = len(set(self.layers)) < len(self.layers)
        self.lanes: dict[int, list[str]] = {row: [] for row in self.rows}
        for link in filter(self.is_lane, grid.links):
            self.lanes[self.row_of(link.source)] += [link.lane] * (
                link.lane not in self.lanes[self.row_of(link.source)]
            )
        for row, bands in self.rows.items():
            first = bands[0].runs[0].cells[0]
            self.lanes[row] = self.lanes[row] or list(grid.initial_state(first))

        self.box_width = max(2 * STAGGER + CELL_WIDTH if self.staggered else CELL_WIDTH, label_width)
        self.to_the_stop = 62 if self.staggered else max(62, (self.box_width - CELL_WIDTH) / 2 + 24)
        self.cut_before = {
            max(ends)
            for link in grid.links
            if link.cuts_the_state and self.is_lane(link)
            if len(ends := {self.slot_of[link.source.column], self.slot_of[link.target.column]}) == 2
        }
        self._place_columns()
        self._place_rows()

    def _place_columns(self) -> None:
        starts = {
            self.slot_of[cell.column] + self.grid.band_of[cell].reverse
            for cell in self.grid.cells
            if cell.column in self.shown and self.grid.initial_state(cell)
        }
        detours = not all(self.is_lane(link) or self.rises_straight(link) for link in self.grid.links)
        pitch = self.box_width + (50 if self.staggered else 100 if detours else 74)
        self.x = [0.0]
        for slot in range(1, len(self.slots)):
            room = ROOM_FOR_A_CUT * (slot in self.cut_before) + ROOM_FOR_A_START * (slot in starts)
            self.x.append(self.x[-1] + pitch + room)
        self.left = self.x[0] - self.box_width / 2 - (112 if 0 in starts else 24)
        self.right = self.x[-1] + self.box_width / 2 + (112 if len(self.slots) in starts else 48 if detours else 24)

    def _place_rows(self) -> None:
        self.y: list[float] = []
        self.heights = [max(CELL_HEIGHT, LANE_PITCH * len(self.lanes[row])) for row in self.rows]
        top = 18.0
        for row, height in enumerate(self.heights):
            same_layer = row > 0 and self.layers[row] == self.layers[row - 1]
            top += height + (58 if same_layer else 112 if self.staggered and row else 72)
            self.y.append(top - height / 2)
        self.output_y = top + 72 + 22

    def row_of(self, cell: Cell) -> int:
        return self.grid.band_of[cell].row

    def is_lane(self, link: Link) -> bool:
        """Whether the link runs along a row, from one step to the next."""
        if not (isinstance(link.target, Cell) and link.as_state):
            return False
        return (
            self.row_of(link.source) == self.row_of(link.target) and abs(link.source.column - link.target.column) == 1
        )

    def rises_straight(self, link: Link) -> bool:
        """Whether the link's target lies just above its source, with no layer between."""
        layer, column = self.grid.band_of[link.source].layer, link.source.column
        if isinstance(link.target, Cell):
            return self.grid.band_of[link.target].layer == layer + 1 and link.target.column == column
        covered = any(own > layer and column in columns for own, columns in self._spans)
        return not covered and (link.target.column == column or len(self.grid.outputs) == 1)

    def lane_y(self, row: int, lane: str) -> float:
        lanes = self.lanes[row]
        return self.y[row] + (LANE_PITCH * (lanes.index(lane) - (len(lanes) - 1) / 2) if lane in lanes else 0)

    def layer_edges(self, layer: int) -> tuple[float, float]:
        """The bottom and top of all of a layer's rows."""
        rows = [row for row, own in enumerate(self.layers) if own == layer]
        return self.y[rows[0]] - self.heights[rows[0]] / 2, self.y[rows[-1]] + self.heights[rows[-1]] / 2

    def cell_box(self, cell: Cell) -> Box:
        row, slot = self.row_of(cell), self.slot_of[cell.column]
        x = self.x[slot]
        if self.layers.count(self.layers[row]) > 1:
            x += STAGGER if (row - self.layers.index(self.layers[row])) % 2 else -STAGGER
        name = f"{'cell' if cell.column in self.shown else 'gap'}_{row}_{self.slots[slot].start}"
        return Box(name, x, self.y[row], CELL_WIDTH, self.heights[row])

    def input_box(self, column: int) -> Box:
        return Box(f"input_{column}", self.x[self.slot_of[column]], 0, self.box_width - 8, 36)

    def output_box(self, output: Output) -> Box:
        """An only output lies across all the steps that it reads, as when they are pooled."""
        first = last = self.slot_of[output.column]
        if len(self.grid.outputs) == 1:
            first = min(self.slot_of[link.source.column] for link in self.grid.links if link.target is output)
        x, width = (self.x[first] + self.x[last]) / 2, self.x[last] - self.x[first] + self.box_width
        return Box(f"output_{self.slots[last].start}", x, self.output_y, width, 44)
