"""What lies where in the grid, before any sizes: slots across, rows upward, and how each link runs between them."""

from collections import defaultdict
from itertools import groupby, pairwise

from ...tracing.run import Cell, Layer, Link, Run
from ..choices import column_of, cuts_the_state


class Slots:
    """A slot is one shown step, or one gap: a range of hidden steps."""

    def __init__(self, run: Run, shown: set[int]) -> None:
        self.run, self.shown = run, shown
        self.slots: list[range] = []
        for is_shown, group in groupby(range(run.steps), shown.__contains__):
            steps = list(group)
            self.slots += [range(t, t + 1) for t in steps] if is_shown else [range(steps[0], steps[-1] + 1)]
        self.slot_of = {t: i for i, slot in enumerate(self.slots) for t in slot}
        self.links = {
            number: link
            for number, link in enumerate(run.links)
            if run.cells[link.source].column in shown or column_of(run, link.target) in shown
        }

        self.rows: dict[int, list[Layer]] = defaultdict(list)
        for layer in sorted(run.layers, key=lambda layer: (layer.row, layer.columns.start)):
            self.rows[layer.row].append(layer)
        self.depths = [layers[0].depth for layers in self.rows.values()]
        self.staggered = len(set(self.depths)) < len(self.depths)
        self.state_names = {row: self._state_names(row) for row in self.rows}
        self.spans = self._spans_of_outputs()
        self.cut_before: set[int] = set()
        for link in self.links.values():
            if cuts_the_state(link) and self.runs_along_a_row(link):
                self.cut_before.add(max(self.slot_of[column_of(run, end)] for end in (link.source, link.target)))
        cells = [cell for cell in run.cells.values() if cell.column in shown and cell.starts]
        self.start_before = {self.slot_of[cell.column] + self.layer_of(cell).reverse for cell in cells}
        ways = self.runs_along_a_row, self.rises, self.is_far
        self.has_detours = not all(any(way(link) for way in ways) for link in self.links.values())

    def layer_of(self, cell: Cell | str) -> Layer:
        return self.run.layers[(self.run.cells[cell] if isinstance(cell, str) else cell).layer]

    def runs_along_a_row(self, link: Link) -> bool:
        """Whether the link runs along a row, from one of its cells to the next."""
        if link.kind not in ("state", "query"):
            return False
        source, target = self.run.cells[link.source], self.run.cells[link.target]
        row = self.layer_of(source).row
        between = range(min(source.column, target.column) + 1, max(source.column, target.column))
        is_clear = not any(f"cell_{row}_{column}" in self.run.cells for column in between)
        return row == self.layer_of(target).row and source is not target and is_clear

    def is_covered(self, cell: Cell) -> bool:
        """Whether another layer's cell lies above this one."""
        depth = self.layer_of(cell).depth
        return any(layer.depth > depth and cell.column in layer.columns for layer in self.run.layers)

    def rises(self, link: Link) -> bool:
        """Whether the link's target lies just above its source, with no layer between."""
        source = self.run.cells[link.source]
        if link.target in self.run.cells:
            return link.kind == "input" and self.layer_of(link.target).depth == self.layer_of(source).depth + 1
        column = self.run.outputs[link.target].column
        is_near = source.column in self.spans[link.target] or (
            link.kind == "output" and abs(source.column - column) < 2
        )
        return is_near and not self.is_covered(source)

    def is_far(self, link: Link) -> bool:
        """Whether the link skips steps, as attention's do."""
        if link.target in self.run.cells:
            return link.kind in ("attention", "context")
        return self.run.cells[link.source].column not in self.spans[link.target] and not self.rises(link)

    def _state_names(self, row: int) -> list[str]:
        """The parts of the state that go from step to step in this row."""
        links = [
            link
            for link in self.links.values()
            if self.runs_along_a_row(link) and self.layer_of(link.source).row == row
        ]
        cells = [self.run.cells[cell] for layer in self.rows[row] for cell in (layer.cells[0], layer.cells[-1])]
        used = {link.state_name for link in links} | {name for cell in cells for name in cell.starts}
        in_order = [name for cell in cells for name in cell.states] + [link.state_name for link in links]
        return list({name: None for name in in_order if name in used})

    def _spans_of_outputs(self) -> dict[str, range]:
        """An output lies across all the steps that it reads, as after pooling, if no two would then overlap."""
        read = {output.id: [output.column] for output in self.run.outputs.values()}
        for link in self.run.links:
            if link.target in read and (link.kind == "output" or len(read) == 1):
                read[link.target].append(self.run.cells[link.source].column)
        wide = {output: range(min(columns), max(columns) + 1) for output, columns in read.items()}
        if all(left.stop <= right.start for left, right in pairwise(wide.values())):
            return wide
        return {output: range(columns[0], columns[0] + 1) for output, columns in read.items()}
