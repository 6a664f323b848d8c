"""State-space models: recurrence comes back, because its cost is linear in the length T.

Mamba and RWKV keep a state of fixed size, as any RNN does, but update it linearly, and let each
input decide how strongly it is written. That suits selective recall: read a stream of letters, and
name the last capital among them. Both learn it on short streams, and are tested on longer ones too.
There they part: Mamba's input also sets how fast it forgets, while RWKV-4 forgets at fixed rates.

Self-attention has no state. It compares every step with every earlier one, which takes T² work.
It does that work in a few large products, so it wins while T is small, and loses in the end.
"""

import numpy as np
from common import GREY, SMALL, accuracy, cpu_seconds, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

LETTERS, SIZE, LENGTH = "abcdefghABCDEFGH", 32, 32
KINDS = len(LETTERS) // 2
tr.manual_seed(0)
rng = np.random.default_rng(0)


def streams(length, count):
    """Letters (length, count), four of them capitals in each stream, and which letter the last capital is."""
    letters = rng.integers(KINDS, size=(length, count))
    places, rows = rng.random((length, count)).argsort(0)[:4], np.arange(count)
    answers = letters[places.max(0), rows]
    letters[places, rows] += KINDS
    return letters, answers


class Recaller(nn.Module):
    def __init__(self, cell):
        self.embed, self.cell, self.answer = nn.Embedding(len(LETTERS), SIZE), cell, nn.Linear(SIZE, KINDS)

    def forward(self, letters):
        _, state = tr.unroll(self.cell, self.embed(letters))
        return self.answer(state.y)


class SelfAttention(nn.Module):
    def __init__(self):
        self.query, self.key, self.value = (nn.Linear(SIZE, SIZE) for _ in range(3))

    def forward(self, xs):
        past, outputs = tr.tensor(np.tri(len(xs), dtype=bool)), []
        for x in xs.unbind(1):  # one sequence at a time, because T × T scores fill the memory
            scores = self.query(x) / SIZE**0.5 @ self.key(x).T
            outputs.append(F.softmax(tr.where(past, scores, -np.inf), -1) @ self.value(x))
        return tr.stack(outputs, 1)


def trained(model):
    def batch_loss():
        letters, answers = streams(LENGTH, 32)
        return F.cross_entropy(model(letters), answers)

    train(model, batch_loss, steps=350, lr=0.02)
    return model.requires_grad_(False)


def commonest_capital(letters):
    """The best guess of a reader who picks out the capitals, but loses their order."""
    return F.one_hot(letters, len(LETTERS)).sum(0)[:, KINDS:]


def seconds(layer, length):
    xs = tr.randn(length, 16, SIZE)
    return cpu_seconds(lambda: layer(xs), repeats=2)


models = {"Mamba": trained(Recaller(nn.MambaCell(SIZE, state_size=4))), "RWKV": trained(Recaller(nn.RWKVCell(SIZE)))}
held_out = {length: streams(length, 10 if SMALL else 1000) for length in (LENGTH, 2 * LENGTH, 4 * LENGTH, 8 * LENGTH)}
recall = {
    name: {length: accuracy(guess(letters), answers) for length, (letters, answers) in held_out.items()}
    for name, guess in {**models, "commonest capital": commonest_capital}.items()
}
for name in models:
    for length in (LENGTH, 8 * LENGTH):
        baseline = recall["commonest capital"][length]
        report(f"{name}, recall at T = {length}", recall[name][length], "commonest capital", baseline)

layers = {name: lambda xs, cell=model.cell: tr.unroll(cell, xs) for name, model in models.items()}
layers["self-attention"] = SelfAttention().requires_grad_(False)
lengths = 2 ** np.arange(4, 7 if SMALL else 13)
times = {name: [seconds(layer, length) for length in lengths] for name, layer in layers.items()}
powers = {name: np.polyfit(np.log(lengths[-3:]), np.log(times[name][-3:]), 1)[0] for name in layers}
for name in models:
    report(f"{name}, time grows as T to the power", powers[name], "self-attention", powers["self-attention"], ".2f")

plot = viz.Plot(1, 2, size=(11, 4.4))
left, right = plot.axes
for name, scores in recall.items():
    colour = None if name in models else GREY
    left.plot(list(scores), [100 * score for score in scores.values()], marker="o", label=name, color=colour)
left.set_xscale("log")
left.set_xticks(list(held_out), list(held_out))
left.set(title=f"Selective recall, trained at T = {LENGTH}", xlabel="length T", ylabel="correct (%)", ylim=(0, 104))
for name in layers:
    right.loglog(lengths, times[name], marker="o", label=f"{name}: slope {powers[name]:.1f} at the end")
right.set_xticks(lengths, lengths)
right.set(title="Measured time of a forward pass, 16 sequences", xlabel="length T", ylabel="CPU seconds")
for axes in plot.axes:
    axes.minorticks_off()
    axes.legend(frameon=False)
save(plot, __file__)
