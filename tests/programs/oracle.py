"""What a trace should say, worked out by PyTorch.

The program runs with a copy of each weight for each step, and an alias of all that a cell or a loss reads:
a port. One backward pass then gives every state's, copy's and port's gradient. A second run hands each state on as
a new leaf, so that going back from a port stops at the cells that it reads. That gives the links.
"""

from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from tests.programs.layers import Place
from tests.programs.libraries import CELL_WEIGHTS, EPSILON, Library
from tests.programs.program import Program
from tests.programs.sequences import parts_of, state_from

CELLS = {
    "RNN": (torch.rnn_tanh_cell, 1),
    "ReLU RNN": (torch.rnn_relu_cell, 1),
    "GRU": (torch.gru_cell, 3),
    "LSTM": (torch.lstm_cell, 4),
}


class Port(NamedTuple):
    reader: Place | int  # a cell, or the column of a loss
    role: str  # "input", "state", "query" or "loss"
    part: int = 0


class Link(NamedTuple):
    source: Place
    lane: str
    port: Port


class Untied(Library):
    """One run on PyTorch. With `apart`, no gradient passes a cell. With `window`, the cuts are these, not its own."""

    is_oracle = True

    def __init__(self, recipe, apart=False, window=None):
        super().__init__(recipe.spelled_out(), torch)
        self.apart, self.window = apart, window
        self.step = lambda *place: nullcontext()
        self.no_grad = nullcontext if apart else torch.no_grad
        self.copies = {}  # by name and column; weight decay's column is None
        self.computed, self.handed_on = {}, {}  # by place and lane
        self.ports, self.forget_gates, self.loss = {}, {}, 0
        Program(self).run()

    def weight(self, name, at):
        if (name, at) not in self.copies:
            self.copies[name, at] = self.weights[name].detach().requires_grad_()
        return self.copies[name, at]

    def built_in_cell(self, name, inputs, hidden):
        function, gates = CELLS[self.recipe.cell]
        for weight, shape in zip(CELL_WEIGHTS, [(inputs,), (hidden,), (), ()]):
            self.add_weight(f"{name}.{weight}", gates * hidden, *shape)

        def cell(x, state, at):
            w_ih, w_hh, b_ih, b_hh = [self.weight(f"{name}.{weight}", at) for weight in CELL_WEIGHTS]
            if self.recipe.cell == "LSTM":
                before_sigmoid = (x @ w_ih.T + b_ih + state[0] @ w_hh.T + b_hh).chunk(4, -1)[1]
                self.forget_gates[self.place] = before_sigmoid.sigmoid()
            return function(x, state, w_ih, w_hh, b_ih, b_hh)

        return cell

    def handed_to(self, column, part):
        """A window cuts the old state for all that the step does with it, a score included."""
        return part.detach() if self.window and column % self.window == 0 else part

    def enter(self, place, x, state):
        parts = [self.handed_to(place.column, part) for part in parts_of(state)]
        self.place = place
        self.before = [self._port(Port(place, "state", i), part) for i, part in enumerate(parts)]
        return self._unless_ended(self._port(Port(place, "input"), x), 0), state_from(self.before)

    def leave(self, place, state):
        parts = []
        for lane, new, old in zip(self.recipe.lanes, parts_of(state), self.before):
            kept = self._unless_ended(new, old)
            parts.append(kept.detach().requires_grad_() if self.apart else kept)
            self.computed[place, lane], self.handed_on[place, lane] = new, parts[-1]
        return state_from(parts)

    def query(self, column, h):
        """Apart, the way back from the cell's input ends here, so that the query is a link of its own."""
        h = self._port(Port(Place(0, False, column), "query"), h)
        return h.detach() if self.apart else h

    def term(self, column, value, part=0):
        return self._port(Port(column, "loss", part), value)

    def detach(self, nest):
        return nest if self.apart or self.window else super().detach(nest)

    def backward(self, loss):
        self.loss = self.loss + loss

    def relu(self, x):
        return x.relu()

    def layer_norm(self, x):
        return self.functional.layer_norm(x, x.shape[-1:], eps=EPSILON)

    def hinge(self, scores, signs):
        return (1 - signs * scores).relu()

    def _port(self, port, value):
        self.ports[port] = value.clone().requires_grad_()
        return self.ports[port]

    def _unless_ended(self, value, instead):
        """What `lengths=` does. It also zeroes the outputs there, but no program reads those."""
        if self.recipe.padding != "lengths":
            return value
        return torch.where(torch.tensor(self.recipe.present[self.place.column, :, None]), value, instead)


def reached(result, tensors, seed=None):
    """The gradient of each tensor of a dict that `result` depends on, as an array under the same key."""
    if not result.requires_grad:
        return {}
    keys = [key for key, tensor in tensors.items() if tensor.requires_grad]
    grads = torch.autograd.grad(result, [tensors[key] for key in keys], seed, retain_graph=True, allow_unused=True)
    return {key: grad.numpy() for key, grad in zip(keys, grads) if grad is not None}


class Oracle:
    """The right answers, under the names that a trace has for them. `loss` is a column, or None for the whole."""

    def __init__(self, recipe):
        self.recipe, self.run, self.apart = recipe, Untied(recipe), Untied(recipe, apart=True)
        self.tensors = self.run.computed | self.run.copies | self.run.ports
        terms = {port: term for port, term in self.run.ports.items() if port.role == "loss"}
        self.step_losses = {}
        for port, factor in reached(self.run.loss, terms).items():  # the loss is linear in its terms
            own = (torch.tensor(factor) * terms[port]).sum()
            self.step_losses[port.reader] = self.step_losses.get(port.reader, 0) + own
        self.gradients = cache(self._gradients)

    def _gradients(self, loss):
        return reached(self.run.loss if loss is None else self.step_losses[loss], self.tensors)

    def gradient(self, key, loss=None):
        """Of a state (place, lane), a weight's copy (name, column), or a port."""
        found = self.gradients(loss).get(key)
        return np.zeros(self.tensors[key].shape) if found is None else found

    def by_step(self, layer, read, columns=None):
        """`read(place)` for each column, with the two directions joined."""
        steps = [[read(Place(layer, reverse, t)) for reverse in self.recipe.reversals] for t in self.recipe.columns]
        return np.array([np.concatenate(steps[t], -1) for t in columns or self.recipe.columns])

    def states(self, layer, lane, columns=None):
        return self.by_step(layer, lambda place: self.run.handed_on[place, lane].detach().numpy(), columns)

    def state_grads(self, layer, lane, loss=None, columns=None):
        return self.by_step(layer, lambda place: self.gradient((place, lane), loss), columns)

    def forget_gates(self, layer):
        return self.by_step(layer, lambda place: self.run.forget_gates[place].detach().numpy())

    def losses(self):
        return np.array([self.step_losses[t].item() if t in self.step_losses else 0 for t in self.recipe.columns])

    def weights_at_work(self):
        """The names of those that a step uses on the way to a loss."""
        return sorted({name for name, t in self.run.copies if t is not None and (name, t) in self.gradients(None)})

    def share(self, name, column, loss=None):
        if (name, column) not in self.run.copies:
            return np.zeros(self.run.weights[name].shape)
        return self.gradient((name, column), loss)

    def weight_grads(self, name, loss=None):
        parts = [part for part in self.recipe.parts if any((name, t) in self.run.copies for t in part)]
        return np.array([self.share(name, t, loss) for part in parts for t in part])

    def weight_grad_remainder(self, name):
        return self.share(name, None)

    def by_loss(self, answer):
        """`answer(t)` for each column t, or zeros where it has no loss."""
        rows = {t: answer(t) for t in self.step_losses}
        zero = np.zeros_like(next(iter(rows.values())))
        return np.array([rows.get(t, zero) for t in self.recipe.columns])

    def jacobians(self, layer, row):
        """Of a layer that runs forward."""
        states = {t: self.run.computed[Place(layer, False, t), "h"] for t in self.recipe.columns}
        last = self.run.handed_on[Place(layer, False, self.recipe.columns[-1]), "h"][row]
        jacobians = np.zeros((len(states), len(last), len(last)))
        for i, unit in enumerate(last):
            for t, grad in reached(unit, states).items():
                jacobians[t, i] = grad[row]
        return jacobians

    def truncated_gradient(self, name, window):
        run = Untied(self.recipe, window=window)
        return sum(grad for (owner, _), grad in reached(run.loss, run.copies).items() if owner == name)

    def links(self, loss=None):
        """The gradient that goes back along each link of the program. At a cut, the one that is stopped."""
        links = {}
        for port, value in self.apart.ports.items():
            seed = torch.tensor(self.gradient(port, loss))
            for (source, lane), grad in reached(value, self.apart.handed_on, seed).items():
                links[Link(source, lane, port)] = grad
        return links
