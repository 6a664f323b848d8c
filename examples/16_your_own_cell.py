"""Your own cell: write it, test it, draw it.

A cell is any function from (x, state) to the next state. Write the forward equations, and the engine
does BPTT. This one has a single gate, which decides how much of the state to replace:

    z = σ(W_z [x, h])      n = tanh(W_n [x, h])      h′ = (1 − z) ⊙ h + z ⊙ n

To show how, the last equation is an op with a hand-written gradient. A wrong gradient raises no error
and often still learns a little, so test it: on many drawn inputs, and not on one that you chose.
The task is to name a digit after reading it one pixel at a time, in 64 steps.
"""

import numpy as np
from common import SMALL, accuracy, digits, report, save, train
from hypothesis import given, settings

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, testing, viz

HIDDEN, EXAMPLES = 64, 2 if SMALL else 50
tr.manual_seed(0)
rng = np.random.default_rng(0)


# Write it.


@tr.op
def blend(z, old, new):
    """An op returns its result, and a function from the result's gradient g to the gradient of each input."""
    return (1 - z) * old + z * new, lambda g: (g * (new - old), g * (1 - z), g * z)


class OneGateCell(nn.Module):
    def __init__(self, inputs, hidden):
        self.hidden = hidden
        self.gate, self.candidate = nn.Linear(inputs + hidden, hidden), nn.Linear(inputs + hidden, hidden)

    def forward(self, x, h=None):
        h = tr.zeros(len(x), self.hidden, dtype=x.dtype) if h is None else h
        both = tr.cat([x, h], 1)
        z = self.gate(both).sigmoid().named("gate z")  # a named value gets a box in the pictures
        n = self.candidate(both).tanh().named("candidate n")
        return blend(z, h, n)


# Test it.

cell = OneGateCell(2, 3)
testing.check_op(blend, "probability", "real", "real", max_examples=EXAMPLES)
testing.check_cell(cell, input_size=2, max_examples=EXAMPLES)  # gradients, causality, separate rows, chunks


@settings(max_examples=EXAMPLES, derandomize=True, database=None, deadline=None)
@given(testing.sequences(input_size=2))
def state_stays_bounded(sequence):
    """A property of this cell in particular: a blend of numbers within ±1 is within ±1."""
    xs, lengths = sequence
    states, _ = tr.unroll(cell, xs, lengths=lengths)
    assert (states.abs() <= 1 + 1e-6).all()


state_stays_bounded()
print("The op and the cell pass their tests. This is what a mistake would look like:\n")


@tr.op
def careless_blend(z, old, new):
    return (1 - z) * old + z * new, lambda g: (g * (old - new), g * (1 - z), g * z)


try:
    testing.gradcheck(careless_blend, [tr.rand(3), tr.randn(3), tr.randn(3)])
except testing.GradientError as error:
    print(error, end="\n\n")


# Train it.


class Reader(nn.Module):
    def __init__(self, cell):
        self.cell, self.digit = cell, nn.Linear(HIDDEN, 10)

    def forward(self, images):
        _, h = tr.unroll(self.cell, images.reshape(-1, 64).T[..., None])
        return self.digit(h)


def trained_score(model, lr):
    def batch_loss():
        images, labels = training.sample(rng, 32)
        return F.cross_entropy(model(images), labels)

    train(model, batch_loss, steps=800, lr=lr)
    return accuracy(model(test.images), test.labels)


training, test = digits()
ours, vanilla = Reader(OneGateCell(1, HIDDEN)), Reader(nn.RNNCell(1, HIDDEN))
score, baseline = trained_score(ours, lr=0.01), trained_score(vanilla, lr=0.003)  # it needs smaller steps
report("Digits read correctly", score, "vanilla RNN", baseline)


# Draw it. The cell needs no code for that.

with tr.trace_steps() as run:
    F.cross_entropy(ours(test.images[:1]), test.labels[:1]).backward()
save(viz.step(run, 30, title="The one-gate cell, reading pixel 30"), __file__)
save(viz.unrolled(run, targets=test.labels[:1], steps=[0, 1, 30, 62, 63]), "16_your_own_cell_grid")
