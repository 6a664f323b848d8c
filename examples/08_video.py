"""Video: one recurrent network, and three places to put the loss.

A GRU watches a digit move, and has a state for every frame. What we ask of those states sets the task.

    many to one             which digit is it?       the last state, or the mean or maximum of them all
    many to many, in step   which way did it move?   each state gives a label for its own frame
    many to many, free      what happened?           the last state starts a decoder, which writes a caption

The baseline has no memory: a plain layer stands where the GRU was, and sees one frame at a time.
Pooling lets it gather evidence about the digit all the same. Only memory can tell which way it moved.
"""

import numpy as np
from common import DIRECTIONS, NUMBERS, Decoder, accuracy, clips, digits, exact, marked, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

HIDDEN = 96
POOLINGS = {
    "last": lambda states: states[-1],
    "mean": lambda states: states.mean(0),
    "max": lambda states: states.amax(0),
}
tr.manual_seed(0)
rng = np.random.default_rng(0)
training, test = digits()


class Watcher(nn.Module):
    """One network with a head for each task, so that they share the work of learning to see."""

    def __init__(self, remembers):
        self.remembers = remembers
        self.see = nn.Linear(14 * 14, 192)
        self.think = nn.GRU(192, HIDDEN) if remembers else nn.Linear(192, HIDDEN)
        self.digit_heads = nn.ModuleList(nn.Linear(HIDDEN, 10) for _ in POOLINGS)
        self.direction = nn.Linear(HIDDEN, len(DIRECTIONS))
        self.decoder = Decoder(HIDDEN, [*NUMBERS, *DIRECTIONS, "goes", "then"])

    def forward(self, frames):
        """From frames (T, batch, 14, 14): the digit's scores by pooling, each move's scores, and the last state."""
        seen = self.see(tr.flatten(frames, 2)).relu()
        states = self.think(seen)[0] if self.remembers else self.think(seen).relu()
        digit = {name: head(pool(states)) for (name, pool), head in zip(POOLINGS.items(), self.digit_heads)}
        return digit, self.direction(states[1:]), states[-1]


def trained(model):
    def batch_loss():
        batch = clips(rng, training.sample(rng, 48))
        digit, direction, last = model(batch.frames)
        return (
            sum(F.cross_entropy(logits, batch.digits) for logits in digit.values()) / len(digit)
            + F.cross_entropy(direction.flatten(0, 1), batch.directions.flatten())
            + model.decoder.loss(last, batch.captions)
        )

    train(model, batch_loss, steps=1600, lr=0.005)
    return model.requires_grad_(False)


def watch(model, batch):
    digit, direction, last = model(batch.frames)
    captions = model.decoder.write(last)
    scores = {f"Digit, {name} pooling": accuracy(logits, batch.digits) for name, logits in digit.items()}
    scores["Direction in each frame"] = accuracy(direction, batch.directions)
    scores["Captions exactly right"] = exact(captions, batch.captions)
    return scores, direction.argmax(-1).numpy(), captions


held_out = clips(rng, test)
scores, directions, captions = watch(trained(Watcher(remembers=True)), held_out)
baselines, _, _ = watch(trained(Watcher(remembers=False)), held_out)
for task in scores:
    report(task, scores[task], "no memory", baselines[task])

plot = viz.Plot(4, len(held_out.frames) + 1, size=(11, 6.4))
for i, row in zip(range(0, 400, 100), plot.axes):
    for t, axes in enumerate(row[:-1]):
        axes.imshow(held_out.frames[t, i], cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], title=f"frame {t}" if i == 0 else "")
    for axes, said, truth in zip(row[1:], directions[:, i], held_out.directions[:, i]):
        axes.set_xlabel(*marked(DIRECTIONS[said], said == truth))
    caption = f"“{captions[i]}”".replace(" then", "\nthen")
    row[-1].text(0, 0.5, *marked(caption, captions[i] == held_out.captions[i]), size=12, va="center")
    row[-1].axis("off")
plot.figure.suptitle("Held-out clips: the network's label for each frame, and its caption")
save(plot, __file__)
