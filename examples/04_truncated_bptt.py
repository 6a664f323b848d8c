"""Truncated BPTT: carry the state across a cut, but not its gradient.

Full BPTT keeps every step's values until the backward pass, so its memory grows with the length.
Truncation runs a window of steps, calls backward(), and detaches the state before it goes on.
Memory then depends on the window alone.

The price: no loss can send a gradient to a step before its own window. Here a capital letter opens
each sequence, and must be named at the end. The state could carry it across the cuts, but nothing
tells the first steps to store it.
"""

import numpy as np
from common import GREY, PADDING, SMALL, accuracy, peak_megabytes, report, save

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

LETTERS, LENGTH, WINDOW = "abcdABCD", 24, 8
rng = np.random.default_rng(0)


def sequences(length, count):
    """A capital and then small letters, (length, count). Only the last step has a target: the capital."""
    letters, targets = rng.integers(4, size=(length, count)), np.full((length, count), PADDING)
    targets[-1] = letters[0]
    letters[0] += 4
    return tr.tensor(letters), tr.tensor(targets)


class Recaller(nn.Module):
    def __init__(self):
        self.gru, self.answer = nn.GRU(len(LETTERS), 16), nn.Linear(16, 4)

    def forward(self, letters, h=None):
        states, h = self.gru(F.one_hot(letters, len(LETTERS)).float(), h)
        return self.answer(states), h


def backpropagate(model, letters, targets, window):
    """One window as long as the sequence is full BPTT. `tr.truncated_bptt` is this loop, ready made."""
    h, total = None, 0
    for start in range(0, len(letters), window):
        logits, h = model(letters[start : start + window], h)
        loss = F.cross_entropy(logits.flatten(0, 1), targets[start : start + window].flatten())
        loss.backward()
        h = tr.detach(h)  # the same numbers, with no graph behind them
        total += loss.item()
    return total


def trained(window):
    tr.manual_seed(0)  # every window starts from the same weights
    model, losses = Recaller(), []
    optimizer = tr.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(3 if SMALL else 1000):
        optimizer.zero_grad()
        losses.append(backpropagate(model, *sequences(LENGTH, 32), window))
        optimizer.step()
    return model, losses


def megabytes(length, window):
    model, data = Recaller(), sequences(length, 32)
    return peak_megabytes(lambda: backpropagate(model, *data, window))


plot = viz.Plot(1, 2, size=(11, 4.2))
of_memory, of_loss = plot.axes
lengths = [16, 64] if SMALL else [16, 64, 256, 1024, 4096]
memory = {
    "full BPTT": [megabytes(length, length) for length in lengths],
    f"window of {WINDOW}": [megabytes(length, WINDOW) for length in lengths],
}
full, truncated = memory.values()
report(f"Peak MB at T = {lengths[-1]}, window of {WINDOW}", truncated[-1], "full BPTT", full[-1], ".2f")

letters, targets = sequences(LENGTH, 2000)
for name, window in zip(memory, [LENGTH, WINDOW]):
    model, losses = trained(window)
    score = accuracy(model(letters)[0][-1], targets[-1].numpy())
    report(f"Capital recalled, {name}", score, "chance", 1 / 4)
    of_memory.loglog(lengths, memory[name], marker="o", label=name)
    of_loss.plot(losses, linestyle="-", linewidth=1, label=f"{name}: {score:.0%} held out")

of_memory.set(title="What truncation saves", xlabel="length T", ylabel="peak memory (MB)")
of_memory.set_xticks(lengths, lengths)
of_memory.yaxis.set_major_formatter("{x:g}")
of_memory.minorticks_off()
of_loss.axhline(np.log(4), color=GREY, linestyle=":", label="chance")
of_loss.set(title=f"What it costs: recall after {LENGTH - 1} steps", xlabel="update", ylabel="training loss")
of_memory.legend(frameon=False)
of_loss.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.1))
save(plot, __file__)

# The reason, in miniature: six steps and a window of three.
letters, targets = sequences(6, 1)
with tr.trace_steps() as run:
    backpropagate(Recaller(), letters, targets, window=3)
save(viz.unrolled(run, [LETTERS[i] for i in letters.numpy()[:, 0]], count_from=1), "04_truncated_bptt_cut")
