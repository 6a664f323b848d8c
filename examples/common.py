"""What the lessons share: their data, one training loop, and one way to report a score.

Run any lesson with `--small` to see it work in about a second. Its scores then mean nothing.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinygrad_rnn import nn, optim

SMALL = "--small" in sys.argv
GOOD, BAD, GREY = "#0B7A63", "#C0392B", "#8A93A0"  # for right answers, wrong ones and baselines


# Training and reporting


def train(model, batch_loss, steps, lr=0.01):
    """Adam on `batch_loss()`, which draws a new batch on each call. Returns the loss at every step."""
    steps = 3 if SMALL else steps
    optimizer, losses = optim.Adam(model.parameters(), lr), []
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min(1, 2 * (1 - step / steps))  # slow to a stop in the second half
        optimizer.zero_grad()
        loss = batch_loss()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


def accuracy(logits, labels):
    """How often the highest score, along the last axis, is the label's."""
    return float((logits.argmax(-1).numpy() == labels).mean())


def report(what, score, baseline_name, baseline, form=".1%"):
    """A held-out score says little until it stands beside a baseline."""
    print(f"{what}: {score:{form}} (baseline, {baseline_name}: {baseline:{form}})")


def save(picture, lesson_file):
    """Save the picture in the current folder, under the lesson's name: `save(plot, __file__)`."""
    name = f"{Path(lesson_file).stem}.png"
    picture.save(name)
    print(f"Saved {name}")


# Handwritten digits


class Digits(NamedTuple):
    images: np.ndarray  # (count, 8, 8), from 0 for paper to 1 for ink
    labels: np.ndarray  # (count,)

    def sample(self, rng, count):
        chosen = rng.integers(len(self.labels), size=count)
        return Digits(self.images[chosen], self.labels[chosen])


def digits():
    """1,397 training digits and 400 test digits, split in the same way on every call.

    They are the copy that comes with scikit-learn of "Optical Recognition of Handwritten Digits",
    by E. Alpaydin and C. Kaynak (1998), from the UCI Machine Learning Repository.
    """
    from sklearn.datasets import load_digits  # slow to import, and only some lessons need it

    bundled = load_digits()
    order = np.random.default_rng(0).permutation(len(bundled.target))
    images, labels = (bundled.images[order] / 16).astype(np.float32), bundled.target[order]
    return Digits(images[400:], labels[400:]), Digits(images[:400], labels[:400])
