"""What a program needs of the library that it runs on. `oracle.py` has another such library.

Weights go by name. `at` is where one is used: a column, or a slice of columns for all the steps at once.
"""

import numpy as np

import tinygrad_rnn as tr

CELL_WEIGHTS = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
EPSILON = 1e-2  # of the layer norm


def first_value(recipe, name, shape):
    return recipe.random(name).uniform(-0.8, 0.8, shape)


class Library:
    """Real modules and parameters, from `core`: tinygrad_rnn, or torch, whose names are the same.

    A subclass adds what differs: `trace`, `unroll`, `run_layer`, and the user's `relu`, `layer_norm` and `hinge`.
    """

    is_oracle = False

    def __init__(self, recipe, core):
        self.recipe, self.core, self.functional = recipe, core, core.nn.functional
        self.no_grad, self.step = core.no_grad, tr.step
        self.weights = {}

    def add_weight(self, name, *shape):
        self.weights[name] = self.core.nn.Parameter(self.core.tensor(first_value(self.recipe, name, shape)))

    def weight(self, name, at):
        return self.weights[name]

    def built_in_cell(self, name, inputs, hidden):
        """A function of x, the state and the column."""
        cell = self._built_in("Cell", inputs, hidden)
        self._load(cell, {weight: f"{name}.{weight}" for weight in CELL_WEIGHTS})
        return lambda x, state, at: cell(x, state)

    def built_in_layers(self, names, inputs, hidden):
        """One module. `names[layer][direction]` is the name of a cell."""
        module = self._built_in("", inputs, hidden, num_layers=len(names), bidirectional=len(names[0]) == 2)
        ours = {
            f"{weight}_l{layer}{suffix}": f"{name}.{weight}"
            for layer, directions in enumerate(names)
            for name, suffix in zip(directions, ["", "_reverse"])
            for weight in CELL_WEIGHTS
        }
        self._load(module, ours)
        return module

    def module(self, function, prefixes):
        """A user's module that does `function`, and owns the weights whose names begin so."""

        class Cell(self.core.nn.Module):
            def forward(self, *arguments):
                return function(*arguments)

        cell = Cell()
        for name, weight in self.weights.items():
            if name.startswith(prefixes):
                setattr(cell, name.replace(".", "_"), weight)
        return cell

    def detach(self, nest):
        if isinstance(nest, (list, tuple)):
            return type(nest)(self.detach(part) for part in nest)
        return None if nest is None else nest.detach()

    def backward(self, loss):
        loss.backward()

    # Only the oracle looks at what goes into a cell, what comes out, its query, and the terms of the loss.

    def enter(self, place, x, state):
        return x, state

    def leave(self, place, state):
        return state

    def handed_to(self, column, part):
        return part

    def query(self, column, h):
        return h

    def term(self, column, value, part=0):
        return value

    def _built_in(self, suffix, *sizes, **options):
        if self.recipe.cell == "ReLU RNN":
            options["nonlinearity"] = "relu"
        kind = getattr(self.core.nn, self.recipe.cell.removeprefix("ReLU ") + suffix)
        return kind(*sizes, **options, dtype=self.core.float64)

    def _load(self, module, names):
        values = {}
        for own_name, weight in module.named_parameters():
            self.weights[names[own_name]] = weight
            values[own_name] = self.core.tensor(first_value(self.recipe, names[own_name], tuple(weight.shape)))
        module.load_state_dict(values)


class Ours(Library):
    def __init__(self, recipe):
        super().__init__(recipe, tr)
        self.trace, self.unroll = tr.trace_steps, tr.unroll
        self.relu, self.layer_norm, self.hinge = own_relu, own_layer_norm, own_hinge

    def run_layer(self, module, xs, state, lengths):
        return module(xs, state, lengths=lengths)


@tr.op
def own_relu(x):
    return np.where(x > 0, x, 0), lambda g: (g * (x > 0),)


@tr.op
def own_layer_norm(x):
    spread = np.sqrt(x.var(-1, keepdims=True) + EPSILON)
    y = (x - x.mean(-1, keepdims=True)) / spread
    return y, lambda g: ((g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True)) / spread,)


@tr.op
def own_hinge(scores, signs):
    margins = 1 - signs * scores
    return np.where(margins > 0, margins, 0), lambda g: (-g * signs * (margins > 0), None)
