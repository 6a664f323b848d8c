"""What has been worked out from a tape so far, and how a question's arguments pick from it."""

from typing import Any

import numpy as np

from ..nn.module import Module
from ..tensors import Array, Tensor, Value
from .audit import audit_losses, audit_shares, audit_steps, audited
from .cells import Cell, Layer
from .flow import Flow
from .grid import Grid, Structure
from .replay import join_stages, passes_gradient
from .run import Run
from .shares import shares_by_step
from .snapshot import Snapshot
from .tape import Tape, collecting_seldom
from .timing import NO_STEP, Timing
from .unfusing import unfused_tape

Loss = int | Tensor | None
Which = Module | Tensor | None


class Analysis:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._recorded: object = None
        self._seeds: list[Array] | None = None
        self._grid: Grid
        self._whole: Flow | None = None
        self._timings: dict[tuple[Grid, Value], Timing] = {}
        self._unfused: dict[object, Analysis] = {}  # the latest, under the tape's extent

    @collecting_seldom()
    def unfused(self) -> "Analysis":
        """That of the same run with every cell's equations on the tape, for questions about a cell's insides."""
        if not self.tape.equations:
            return self
        if self.tape.extent not in self._unfused:
            self._unfused = {self.tape.extent: Analysis(unfused_tape(self.tape))}
        return self._unfused[self.tape.extent]

    @collecting_seldom()
    def grid(self) -> Grid:
        """Worked out again whenever more has been recorded, or backward() has run again."""
        recorded, seeds = self.tape.extent, self.tape.seeds()
        same_seeds = self._seeds is not None and list(map(id, self._seeds)) == list(map(id, seeds.values()))
        if recorded != self._recorded or not same_seeds:
            seeds = join_stages(self.tape, seeds)
            audit_steps(structure := Structure(self.tape))
            audit_losses(grid := Grid(structure, seeds))
            self._grid, self._recorded, self._seeds = grid, recorded, list(seeds.values())
            self._whole, self._timings = None, {}
        return self._grid

    def grid_with_loss(self) -> Grid:
        grid = self.grid()
        if why := grid.losses.why_unknown:
            raise ValueError(
                f"Nothing shows which number is the loss: {why}. Call `loss.backward()` inside the trace, or "
                "compute the metric from `loss.detach()`."
            )
        if not (grid.losses.seeds and grid.losses.parts):
            raise ValueError("This run has no loss that reads its steps. Compute one inside `with tr.trace_steps()`.")
        return grid

    @collecting_seldom()
    def flow(self, loss: Loss) -> Flow:
        loss, grid = self.tape.ours(loss), self.grid()
        if loss is None:
            if not grid.losses.had_backward:
                raise ValueError(
                    "This run has no gradients. Compute the loss inside `with tr.trace_steps()`, and call backward()."
                )
            if self._whole is None:
                self._whole = audited(Flow(grid, grid.losses.seeds, [*grid.losses.parts, grid.losses.rest]))
            return self._whole
        if isinstance(loss, Tensor):
            if loss.value not in self.tape.producer or loss.numel() != 1:
                raise ValueError("loss= takes a step's number, or a one-number tensor computed inside the trace.")
            grid = Grid(grid.structure, {loss.value: np.ones(loss.shape, loss.dtype)})
            return audited(Flow(grid, grid.losses.seeds, grid.losses.parts))
        parts = self.grid_with_loss().losses.parts
        columns = [part.column for part in parts]
        if not (-len(parts) <= loss < 0 or loss in columns):
            raise ValueError(
                f"Step {loss} has no loss. This run's {len(columns)} are at steps {columns[0]} to {columns[-1]}."
            )
        part = parts[loss if loss < 0 else columns.index(loss)]
        return Flow(grid, grid.losses.seeds_of([part]), [part])

    def flow_to_draw(self, loss: Loss) -> Flow | None:
        """A picture shows the edges, so its flow is audited whichever loss it is of."""
        if loss is None and not self.grid().losses.had_backward:
            return None
        flow = self.flow(loss)
        return audited(flow) if isinstance(loss, (int, np.integer)) else flow

    @collecting_seldom()
    def snapshot(self, loss: Loss, weight: Tensor | None) -> Run:
        flow = self.flow_to_draw(loss)
        grid = flow.grid if flow else self.grid()
        return Snapshot(grid, self.chosen(weight)).run(flow)

    @collecting_seldom()
    def shares(self, flow: Flow, weight: Value) -> dict[int, Array]:
        """dW_t by column, with the remainder under NO_STEP."""
        if (flow.grid, weight) not in self._timings:
            self._timings[flow.grid, weight] = Timing(flow.grid, weight)
        timing = self._timings[flow.grid, weight]
        shares = shares_by_step(flow, timing)
        audit_shares(flow, weight, shares.values())
        if flow.seeds is not flow.grid.losses.seeds and not flow.grid.losses.held_fixed.isdisjoint(timing.forms):
            raise ValueError(
                f"{weight.name or 'This weight'} multiplies a sum over the steps, so that use is in no one step's "
                "loss. Apply it to each step before the sum, or ask without loss=."
            )
        return shares

    def layers(self, layer: int, of: Which) -> list[Layer]:
        """The layers at one depth, from the lowest row."""
        layer, of = self.tape.ours(layer), self.tape.ours(of)
        if not hasattr(layer, "__index__") or not isinstance(of, Which):
            raise TypeError("layer= takes a number, and of= a module or a parameter, as in states(0, of=decoder).")
        layers = self.grid().structure.layers
        if of is not None:
            chosen = {p.value for p in ([of] if isinstance(of, Tensor) else of.parameters())}
            layers = [one for one in layers if not chosen.isdisjoint(one.known_by)]
            if not layers:
                raise ValueError("No step of this run used the weights given as of=. Give a recurrent layer's.")
        depths = sorted({one.depth for one in layers})
        if of is not None or layer < 0:  # count among the layers found
            layer = depths[layer] if -len(depths) <= layer < len(depths) else -1
        if layer not in depths:
            choices = depths if of is None else list(range(len(depths)))
            raise ValueError(f"There is no such layer. Choose layer= from {choices}.")
        return sorted((one for one in layers if one.depth == layer), key=lambda one: one.row)

    def cells(self, layer: int, of: Which) -> list[Cell]:
        return [cell for one in self.layers(layer, of) for cell in one.cells]

    def columns_using(self, shares: dict[int, Array]) -> list[int]:
        """Those that have a share of a weight's gradient, and the other steps of the layers that are at work there."""
        at_work = [own for own in self.grid().structure.layers if any(cell.column in shares for cell in own.cells)]
        return sorted({cell.column for own in at_work for cell in own.cells} | shares.keys() - {NO_STEP})

    def chosen(self, weight: Tensor | None) -> Value | None:
        """What a picture's `weight=` stands for, if one is given."""
        return None if weight is None else self.used(weight)

    def used(self, weight: Any) -> Value:
        weight = self.tape.ours(weight)
        self.grid()  # an empty trace is the better error
        if not isinstance(weight, Tensor):
            raise TypeError(f"Give the parameter itself, such as rnn.weight_hh_l0, not a {type(weight).__name__}.")
        if not any(map(passes_gradient, self.tape.readers[weight.value])):
            raise ValueError(
                f"This run never used {called(weight.value)} with gradients on. Is it a parameter of another model?"
            )
        return weight.value


def called(weight: Value) -> str:
    return weight.name or f"the tensor of shape {weight.shape}"
