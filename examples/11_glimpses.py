"""Glimpses: a recurrent network reads a still image, one small patch at a time.

The input need not be a sequence for the computation to be one. At each step the network sees 2 × 2
pixels of a digit, updates its state, and looks again: along a learned route, bent by that state.
The patch is cut out by interpolation, which has a derivative with respect to its position. So BPTT
runs back through every choice, and teaches the network where to look from the digit's label alone.
It is asked for the digit after every glimpse, so we can watch it make up its mind.
"""

import numpy as np
from common import accuracy, digits, marked, report, save, train
from matplotlib.patches import Rectangle

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

GLIMPSES, PATCH, SIDE, HIDDEN = 8, 2, 8, 64
tr.manual_seed(0)
rng = np.random.default_rng(0)
training, test = digits()


def cut(images, corner):
    """The patches (batch, PATCH, PATCH) whose top left pixels are at `corner`: (batch, 2), row and column."""
    wanted = corner[..., None] + tr.arange(PATCH)
    nearness = (1 - (wanted[..., None] - tr.arange(SIDE)).abs()).relu()  # shared between the two nearest pixels
    rows, columns = nearness.unbind(1)
    return rows @ images @ columns.transpose(1, 2)


class Glimpser(nn.Module):
    def __init__(self, chooses):
        self.chooses = chooses
        self.route = nn.Parameter(1.5 * tr.rand(GLIMPSES, 2) - 0.75)  # spread out, or the looks would huddle together
        self.see = nn.Linear(PATCH * PATCH + 2, 48)
        self.cell = nn.GRUCell(48, HIDDEN)
        self.where, self.what = nn.Linear(HIDDEN, 2), nn.Linear(HIDDEN, 10)

    def forward(self, images):
        """For each glimpse: its corner, its patch, and the scores of the ten digits after it."""
        h, steps = tr.zeros(len(images), HIDDEN), []
        for usual_place in self.route:
            place = (usual_place + self.where(h) / 4).tanh() if self.chooses else 2 * tr.rand(len(images), 2) - 1
            corner = (place + 1) / 2 * (SIDE - PATCH)
            patch = cut(images, corner)
            what_and_where = 2 * tr.cat([2 * patch.flatten(1) - 1, place], 1)  # centred on 0, and widely spread
            h = self.cell(self.see(what_and_where).relu(), h)
            steps.append((corner, patch, self.what(h)))
        return steps


def trained(model):
    def batch_loss():
        images, labels = training.sample(rng, 64)
        noisy = tr.tensor(images) + 0.1 * tr.randn(*images.shape)  # or it would learn the training digits by heart
        return sum(F.cross_entropy(logits, labels) for _, _, logits in model(noisy))

    train(model, batch_loss, steps=1100, lr=0.005)
    return model.requires_grad_(False)


def score(model):
    return accuracy(model(test.images)[-1][-1], test.labels)


model, aimless = trained(Glimpser(chooses=True)), trained(Glimpser(chooses=False))
report(f"Digits named from {GLIMPSES} glimpses", score(model), "glimpses at random places", score(aimless))

shown = [list(test.labels).index(digit) for digit in (0, 2, 3, 4, 5)]
plot = viz.Plot(len(shown), GLIMPSES, size=(11, 8))
for t, (corners, patches, logits) in enumerate(model(test.images[shown])):
    beliefs = F.softmax(logits, 1).numpy()
    for axes, i, (top, left), patch, belief in zip(plot.axes[:, t], shown, corners.numpy(), patches.numpy(), beliefs):
        axes.imshow(test.images[i], cmap="gray_r", vmin=0, vmax=3, extent=(0, SIDE, SIDE, 0))
        axes.imshow(patch, cmap="Blues", vmin=0, vmax=1, extent=(left, left + PATCH, top + PATCH, top))
        axes.add_patch(Rectangle((left, top), PATCH, PATCH, fill=False, linewidth=1.5, clip_on=False))
        axes.set(xlim=(0, SIDE), ylim=(SIDE, 0), xticks=[], yticks=[], frame_on=False)
        axes.set_xlabel(*marked(f"{belief.argmax()}, {belief.max():.0%} sure", belief.argmax() == test.labels[i]))
    plot.axes[0, t].set_title(f"glimpse {t + 1}")
plot.figure.suptitle("Held-out digits. The network sees the blue patch alone; below it is its guess so far")
save(plot, __file__)
