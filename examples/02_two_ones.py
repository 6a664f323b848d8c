"""Two ones in a row: an RNN small enough to set by hand, and then the same task learned.

Read bits, and answer 1 whenever this bit and the one before are both 1. The present input is not
enough, so the state must remember. Let h_t = (x_t, x_{t−1}, 1). Then W_xh writes the new bit into the
first place, W_hh moves the old bit to the second, and y_t = ReLU(x_t + x_{t−1} − 1) is the answer.

Gradient descent finds weights of its own. Every step uses the same ones, so what is learned on
10 bits holds for 1,000.
"""

import numpy as np
from common import SMALL, accuracy, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

tr.manual_seed(0)
rng = np.random.default_rng(0)

W_xh = tr.tensor([1.0, 0, 0]).named("W_xh")
W_hh = tr.tensor([[0.0, 0, 0],
                  [1.0, 0, 0],
                  [0.0, 0, 1]]).named("W_hh")  # fmt: skip
W_hy = tr.tensor([1.0, 1, -1])
h0 = tr.tensor([0.0, 0, 1])


def cell(x, h):
    return (W_hh @ h + W_xh * x).relu()


example = tr.tensor([0.0, 1, 0, 1, 1, 1])
with tr.trace_steps() as run:
    states, _ = tr.unroll(cell, example, h0)
    answers = (states @ W_hy).relu()
save(viz.walkthrough(run, inputs="010111"), __file__, ".html")  # open it, and step through with the arrow keys
print("t  x_t  h_t      y_t")
for t, (x, h, y) in enumerate(zip(example, states, answers), 1):
    print(f"{t}  {x.item():<3g}  {h.long().numpy()}  {y.item():g}")


def sequences(length, count):
    """Random bits (length, count, 1), and the right answer (length, count) at each."""
    bits = rng.integers(2, size=(length, count))
    before = np.insert(bits[:-1], 0, 0, axis=0)
    return bits[..., None].astype(np.float32), bits & before


class Detector(nn.Module):
    def __init__(self):
        self.rnn, self.answer = nn.RNN(1, 3), nn.Linear(3, 2)

    def forward(self, bits):
        states, _ = self.rnn(bits)
        return self.answer(states)


def batch_loss():
    bits, wanted = sequences(10, 32)
    return F.cross_entropy(model(bits).flatten(0, 1), wanted.flatten())


model = Detector()
train(model, batch_loss, steps=1000, lr=0.03)
bits, wanted = sequences(20 if SMALL else 1000, 200)
score = accuracy(model(bits), wanted)
# With no memory there is nothing better than 0: after a 1, the answer is still a coin toss.
report(f"Steps answered correctly, on {len(bits):,} bits", score, "always 0", (wanted == 0).mean(), ".2%")


def draw(axes, title, names, states, answers):
    table = np.column_stack([example.numpy(), states.detach().numpy(), answers.detach().numpy()]).T
    axes.imshow(table, cmap="RdBu", vmin=-1.6, vmax=1.6, aspect="auto")
    for (row, t), value in np.ndenumerate(table):
        axes.text(t, row, f"{round(value, 2) + 0:g}", ha="center", va="center", color="w" if abs(value) > 0.8 else "k")
    axes.hlines([0.5, 3.5], -0.5, 5.5, color="white", linewidth=8)
    axes.set(title=title, xlabel="step t", xticks=range(6), xticklabels=range(1, 7))
    axes.set_yticks(range(5), ["input $x_t$", *names])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


plot = viz.Plot(1, 2, size=(11, 3.6))
names = ["$h_t[0]$: this bit", "$h_t[1]$: the last bit", "$h_t[2]$: always 1", "answer $y_t$"]
draw(plot.axes[0], "Weights set by hand", names, states, answers)
learned, _ = model.rnn(example[:, None])
names = ["$h_t[0]$", "$h_t[1]$", "$h_t[2]$", "p(answer is 1)"]
draw(plot.axes[1], "Weights learned", names, learned, F.softmax(model.answer(learned), 1)[:, 1])
save(plot, __file__)
