"""A program's recurrent layers, and each way of writing their loop."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from tests.programs.hand_cells import hand_cell
from tests.programs.recipes import BUILT_IN, LAYER_LOOPS, MARKED_LOOPS
from tests.programs.sequences import as_written, each, parts_of, stacked, state_from

HIDDEN = 3


class Place(NamedTuple):
    """Where a cell is in the grid."""

    layer: int
    reverse: bool
    column: int


def cell_name(part, layer, reverse):
    return f"{part}.{layer}.{'reverse' if reverse else 'forward'}"


class Layers:
    """What both kinds of layers share. `part` is "encoder", also for a network on its own, or "decoder"."""

    def __init__(self, library, part, inputs):
        self.library, self.core, self.recipe, self.part = library, library.core, library.recipe, part
        self.width = HIDDEN * len(self.recipe.reversals)
        self.inputs = [inputs] + [self.width] * (self.recipe.depth - 1)
        self.padding = self.recipe.padding if part == "encoder" else "none"
        self.lengths = self.recipe.lengths if self.padding == "lengths" else None
        if self.recipe.glue == "projection":
            for layer in range(self.recipe.depth):
                library.add_weight(f"{part}.projection{layer}", self.width, self.width)

    def glue(self, layer, at, x, out):
        """What becomes of a layer's output, `out`. Its input was `x`."""
        match self.recipe.glue:
            case "residual" if x.shape == out.shape:
                return out + x
            case "dropout":
                shape = len(self.recipe.columns), self.recipe.batch, self.width
                kept = self.recipe.random(f"dropout{layer}").random(shape) < 0.75
                return out * self.core.tensor(kept[at] / 0.75)
            case "projection":
                return out @ self.library.weight(f"{self.part}.projection{layer}", at)
            case "own ReLU":
                return self.library.relu(out)
            case "own layer norm":
                return self.library.layer_norm(out)
        return out

    def start_values(self):
        """(parts of the state, layers, directions, batch, hidden)."""
        recipe = self.recipe
        parts = 2 if recipe.cell == "hand two back" else len(recipe.lanes)
        shape = parts, recipe.depth, len(recipe.reversals), recipe.batch, HIDDEN
        return recipe.random("start").normal(size=shape) if recipe.start == "random" else np.zeros(shape)

    def start_state(self, values):
        return None if self.recipe.start == "None" else state_from([self.core.tensor(part) for part in values])

    def mark(self, layer, column, columns):
        recipe = self.recipe
        if recipe.loop not in MARKED_LOOPS:
            return nullcontext()
        t = column - columns.start if recipe.marks_restart else column
        return self.library.step(t, layer) if recipe.loop != "step without layer" else self.library.step(t)


class BuiltInLayers(Layers):
    """nn.RNN, GRU or LSTM: one module, or one for each layer if glue lies between. Each module has a state."""

    def __init__(self, library, part, inputs):
        super().__init__(library, part, inputs)
        layers = range(self.recipe.depth)
        self.groups = [list(layers)] if self.recipe.glue == "none" else [[layer] for layer in layers]
        self.modules = []
        for group in self.groups:
            names = [[cell_name(part, layer, reverse) for reverse in self.recipe.reversals] for layer in group]
            self.modules.append(library.built_in_layers(names, self.inputs[group[0]], HIDDEN))

    def start(self):
        values = self.start_values()
        shape = len(values), -1, self.recipe.batch, HIDDEN
        return [self.start_state(values[:, group].reshape(shape)) for group in self.groups]

    def top_states(self, states):
        """The top layer's h, for each direction."""
        h = parts_of(states[-1])[0]
        return [h[i] for i in range(-len(self.recipe.reversals), 0)]

    def all_steps(self, xs, columns, states):
        states = list(states)
        for i, module in enumerate(self.modules):
            outs, states[i] = self.library.run_layer(module, stacked(self.library, xs), states[i], self.lengths)
            xs = each(partial(self.glue, i), columns, xs, as_written(self.library, outs))
        return xs, states

    def one_step(self, x, column, columns, states, wide_mark):
        states = list(states)
        for i, module in enumerate(self.modules):
            out, states[i] = module(x.unsqueeze(0), states[i])
            x = self.glue(i, column, x, out[0])
        return x, states


class CellLayers(Layers):
    """Cells, built-in or by hand, under `unroll` or in the user's loop. A state is `states[layer][direction]`."""

    def __init__(self, library, part, inputs):
        super().__init__(library, part, inputs)
        self.cells = {
            (layer, reverse): self._new_cell(cell_name(part, layer, reverse), self.inputs[layer])
            for layer in range(self.recipe.depth)
            for reverse in self.recipe.reversals
        }

    def start(self):
        values = self.start_values()
        _, layers, directions, *_ = values.shape
        return [[self.start_state(values[:, layer, i]) for i in range(directions)] for layer in range(layers)]

    def top_states(self, states):
        return [parts_of(state)[0] for state in states[-1]]

    def all_steps(self, xs, columns, states):
        finals = []
        for layer, starts in enumerate(states):
            directions = zip(self.recipe.reversals, starts)
            outs, lasts = zip(*[self._one_direction(layer, reverse, xs, columns, h) for reverse, h in directions])
            joined = each(lambda at, *both: self.core.cat(both, -1), columns, *outs) if len(outs) > 1 else outs[0]
            xs = each(partial(self.glue, layer), columns, xs, joined)
            finals.append(list(lasts))
        return xs, finals

    def one_step(self, x, column, columns, states, wide_mark):
        """`wide_mark` is the step's mark, if the caller has already entered it."""
        after = []
        for layer, (state,) in enumerate(states):
            with nullcontext(wide_mark) if self.recipe.wide_marks else self.mark(layer, column, columns) as mark:
                state = self._advance(Place(layer, False, column), x, state, mark)
            x = self.glue(layer, column, x, parts_of(state)[0])
            after.append([state])
        return x, after

    def _one_direction(self, layer, reverse, xs, columns, state):
        if self.recipe.loop == "unroll":
            cell = partial(self.cells[layer, reverse], at=None)
            outs, state = self.library.unroll(cell, xs, state, lengths=self.lengths, reverse=reverse, layer=layer)
            return as_written(self.library, outs), state
        outs = {}
        for column in reversed(columns) if reverse else columns:
            with self.mark(layer, column, columns) as mark:
                state = self._advance(Place(layer, reverse, column), xs[column - columns.start], state, mark)
            outs[column] = parts_of(state)[0]
        return as_written(self.library, [outs[column] for column in columns]), state

    def _advance(self, place, x, state, mark):
        new = self.cells[place.layer, place.reverse](*self.library.enter(place, x, state), place.column)
        if self.recipe.loop == "step with state":
            mark.state(**dict(zip(self.recipe.lanes, parts_of(new))))
        new = self.library.leave(place, new)
        return (new, state[0]) if self.recipe.cell == "hand two back" else new

    def _new_cell(self, name, inputs):
        library = self.library
        if self.recipe.cell in BUILT_IN:
            cell = library.built_in_cell(name, inputs, HIDDEN)
        else:
            equations, shapes = hand_cell(self.recipe.cell, inputs, HIDDEN)
            for weight, shape in shapes.items():
                library.add_weight(f"{name}.{weight}", *shape)

            def cell(x, state, at):
                return equations(self.core, lambda weight: library.weight(f"{name}.{weight}", at), x, state)

        def masked_cell(x, state, at):
            return self._masked(cell(x, state, at), state, at)

        is_a_module = self.recipe.loop == "unmarked module" and not self.recipe.head_in_module
        return library.module(masked_cell, name) if is_a_module else masked_cell

    def _masked(self, new, old, column):
        if self.padding not in ("multiply", "where"):
            return new
        present, pairs = self.recipe.present[column, :, None], zip(parts_of(new), parts_of(old))
        if self.padding == "where":
            return state_from([self.core.where(self.core.tensor(present), new, old) for new, old in pairs])
        m = self.core.tensor(present.astype(float))
        return state_from([m * new + (1 - m) * old for new, old in pairs])


def new_layers(library, part, inputs):
    kind = BuiltInLayers if library.recipe.loop in LAYER_LOOPS else CellLayers
    return kind(library, part, inputs)
