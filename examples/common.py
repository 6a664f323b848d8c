"""What the lessons share: their data, one training loop, and one way to report a score.

Run any lesson with `--small` to see it work in about a second. Its scores then mean nothing.
"""

import io
import sys
import time
import timeit
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import lm, nn, optim

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")  # a Windows code page lacks symbols such as Σ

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


def marked(answer, right):
    """Arguments for matplotlib's text: an answer, with a tick in green or a cross in red."""
    return f"{answer} {'✓' if right else '✗'}", {"color": GOOD if right else BAD}


def save(picture, lesson_file, suffix=".png"):
    """Save the picture in the current folder, under the lesson's name: `save(plot, __file__)`."""
    name = f"{Path(lesson_file).stem}{suffix}"
    picture.save(name)
    print(f"Saved {name}")


def cpu_seconds(work, repeats=3):
    """The least CPU time that `work()` takes. Unlike the clock, it leaves out the time given to other programs."""

    def measured():
        calls, spent = 0, 0
        while spent < (0.001 if SMALL else 0.05):  # Windows counts CPU time in steps of 16 ms, so one call may read 0
            spent += timeit.timeit(work, timer=time.process_time, number=1)
            calls += 1
        return spent / calls

    return min(measured() for _ in range(repeats))


def peak_megabytes(work):
    """The most memory that `work()` holds at once, beyond what there was before."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


# One task and one network, for the alternatives to BPTT

DELAY = 6


def echoes(rng, length, count=8):
    """Noise (length, count, 1), and as its targets the same noise DELAY steps later."""
    noise = rng.standard_normal((DELAY + length, count, 1))
    noise[:DELAY] = 0
    return noise[DELAY:], noise[:-DELAY]


class EchoNet(nn.Module):
    """h_t = tanh(x_t U + h_{t−1} W), or the same with no tanh. The loss of a step is the squared error of h_t V."""

    def __init__(self, rng, hidden=16, radius=0.9, linear=False):
        self.linear = linear
        W = rng.standard_normal((hidden, hidden))
        self.U = nn.Parameter(tr.tensor(0.1 * rng.standard_normal((1, hidden))))
        self.W = nn.Parameter(tr.tensor(W * radius / abs(np.linalg.eigvals(W)).max()))
        self.V = nn.Parameter(tr.tensor(rng.standard_normal((hidden, 1)) / hidden**0.5))

    def zeros(self, count):
        return tr.tensor(np.zeros((count, len(self.W))))

    def step(self, x, h):
        a = x @ self.U + h @ self.W
        return a if self.linear else a.tanh()

    def error(self, h, y):
        return ((h @ self.V - y) ** 2).sum()

    def forward(self, xs, ys, h=None):
        """The summed loss of these steps, and the last state."""
        loss, h = 0, self.zeros(xs.shape[1]) if h is None else h
        for x, y in zip(xs, ys):
            h = self.step(x, h)
            loss = loss + self.error(h, y)
        return loss, h


def full_bptt(net, xs, ys):
    net(xs, ys)[0].backward()


def truncated(net, xs, ys, window=8, every=None):
    for _ in tr.truncated_bptt(net, xs, ys, window=window, every=every):
        pass  # the chunks' gradients add up in .grad


def gradient(method, net, xs, ys, **options):
    """What `method` leaves in the weights' .grad, as one vector."""
    net.zero_grad()
    method(net, xs, ys, **options)
    return np.concatenate([np.zeros(w.numel()) if w.grad is None else w.grad.numpy().ravel() for w in net.parameters()])


def relative_error(found, right):
    return float(np.linalg.norm(found - right) / np.linalg.norm(right))


# Sentences

START, END, PADDING = 0, 1, -100  # cross_entropy ignores a target of −100


class Tokens:
    """Ids for words or characters, after those of START and END."""

    def __init__(self, tokens):
        self.tokens = ["<start>", "<end>", *sorted(set(tokens))]
        self.ids = {token: i for i, token in enumerate(self.tokens)}

    def __len__(self):
        return len(self.tokens)

    def encode(self, sequences, padding=END):
        """Ids (T, batch) for sequences of tokens, each followed by END and padded; and their lengths."""
        rows = [[*(self.ids[token] for token in sequence), END] for sequence in sequences]
        lengths = [len(row) for row in rows]
        longest = max(lengths)
        return np.array([row + [padding] * (longest - len(row)) for row in rows]).T, lengths

    def shifted(self, sequences):
        """What a decoder reads, START a b c, and what it should write at each of those steps, a b c END."""
        targets, _ = self.encode(sequences, PADDING)
        return np.insert(np.where(targets == PADDING, END, targets)[:-1], 0, START, axis=0), targets

    def decode(self, rows, separator=" "):
        return [separator.join(self.tokens[i] for i in row) for row in rows]


class Decoder(nn.Module):
    """One vector in, a sentence out. The vector is a GRU's first state, and is shown to it again beside each word."""

    def __init__(self, features, words, hidden=64):
        self.words = Tokens(words)
        self.to_state, self.embed = nn.Linear(features, hidden), nn.Embedding(len(self.words), 16)
        self.gru, self.next_word = nn.GRU(16 + hidden, hidden), nn.Linear(hidden, len(self.words))

    def first_state(self, features):
        size = ((features**2).mean(1, keepdim=True) + 1e-6).sqrt()  # large features would saturate the tanh
        return self.to_state(features / size).tanh()[None]

    def forward(self, words, h, first):
        """Read words (T, batch) from the state h. Returns the next word's scores after each, and the last state."""
        states, h = self.gru(tr.cat([self.embed(words), first.expand(len(words), -1, -1)], -1), h)
        return self.next_word(states).flatten(0, 1), h

    def loss(self, features, sentences):
        inputs, targets = self.words.shifted([sentence.split() for sentence in sentences])
        first = self.first_state(features)
        return F.cross_entropy(self(inputs, first, first)[0], targets.flatten())

    def write(self, features):
        first, starts = self.first_state(features), [START] * len(features)
        rows = lm.greedy(lambda words, h: self(words[None], h, first), starts, first, max_length=12, end=END)
        return self.words.decode(rows)


def exact(written, wanted):
    """How often a whole sentence is right."""
    return float(np.mean([a == b for a, b in zip(written, wanted, strict=True)]))


# Handwritten digits

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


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


# Clips of a moving digit

DIRECTIONS, MOVES = ["up", "right", "down", "left"], np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Clips(NamedTuple):
    frames: np.ndarray  # (7, count, 14, 14)
    digits: np.ndarray  # (count,)
    directions: np.ndarray  # (6, count): the move that led to each frame after the first
    captions: list


def clips(rng, source):
    """A grainy clip of each of the `source` digits. It moves a pixel a frame, and turns once or never."""
    count = len(source.labels)
    first, second = rng.integers(4, size=(2, count))
    directions = np.where(np.arange(6)[:, None] < rng.integers(2, 5, size=count), first, second)
    path = np.insert(MOVES[directions].cumsum(0), 0, 0, axis=0)
    path += rng.integers(-path.min(0), 7 - path.max(0))  # start anywhere that keeps it in view
    frames = 0.2 * rng.standard_normal((7, count, 14, 14), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(frames, (8, 8), axis=(2, 3), writeable=True)
    windows[np.arange(7)[:, None], np.arange(count), path[..., 0], path[..., 1]] += source.images
    captions = [
        f"{NUMBERS[digit]} goes {DIRECTIONS[a]}" + (f" then {DIRECTIONS[b]}" if a != b else "")
        for digit, a, b in zip(source.labels, first, second)
    ]
    return Clips(frames, source.labels, directions, captions)


# Scenes: a digit in a place, perhaps with a thing beside it

PLACES = {"beach": (0.96, 0.84, 0.55), "grass": (0.45, 0.75, 0.35), "snow": (1.0, 1.0, 1.0)}
THINGS = {
    "nothing": ((0, 0, 0), "....."),
    "surfboard": ((1.0, 0.6, 0.3), "..#.. .##.. .##.. .##.. .#..."),
    "ball": ((0.85, 0.15, 0.25), ".##.. ####. ####. .##.."),
    "tree": ((0.1, 0.45, 0.2), "..#.. .###. .###. ##### ##### ..#.. ..#.."),
}


def scene(rng, digit_image, place, thing):
    """A colour picture (12, 16, 3)."""
    picture = np.full((12, 16, 3), (0.75, 0.88, 1.0), np.float32)
    picture[rng.integers(7, 10) :] = PLACES[place]
    top, left = rng.integers(1, 4), rng.integers(3)
    picture[top : top + 8, left : left + 8] *= 1 - digit_image[..., None]
    colour, drawing = THINGS[thing]
    shape = np.array([list(row) for row in drawing.split()]) == "#"
    bottom, left = rng.integers(10, 12), rng.integers(10, 12)
    picture[bottom - len(shape) : bottom, left : left + 5][shape] = colour
    return (picture + 0.03 * rng.standard_normal(picture.shape, np.float32)).clip(0, 1)


# Floor plans


def floor_plans(rng, count, side=11):
    """`count` different plans (count, side, side), true where there is a wall. Every room can be reached."""
    plans = {}
    while len(plans) < count:
        walls = np.ones((side, side), bool)
        walls[1:-1, 1:-1] = False
        _divide(walls[1:-1, 1:-1], rng)
        plans[walls.tobytes()] = walls
    return np.array(list(plans.values()))


def _divide(room, rng):
    """Split a room by a wall with one door, then each half. Walls are on odd lines and doors on even ones."""
    if room.shape[0] < room.shape[1] or (room.shape[0] == room.shape[1] and rng.random() < 0.5):
        room = room.T
    if room.size > 20:
        wall, door = rng.choice(range(1, room.shape[0], 2)), rng.choice(range(0, room.shape[1], 2))
        room[wall] = np.arange(room.shape[1]) != door
        _divide(room[:wall], rng)
        _divide(room[wall + 1 :], rng)


def errands(rng, plans):
    """A start and a goal in each plan, as two arrays of (row, column): different squares, and not in a wall."""
    chosen = (rng.random(plans.shape) + plans).reshape(len(plans), -1).argsort(1)[:, :2]
    return np.stack(np.unravel_index(chosen.T, plans.shape[1:]), -1)


def distances(plans, goals):
    """The fewest moves from each square of each plan to that plan's goal; infinite in a wall."""
    before, moves = None, np.full(plans.shape, np.inf, np.float32)
    moves[np.arange(len(plans)), *goals.T] = 0
    while not np.array_equal(before, moves):
        nearest = np.min([np.roll(moves, move, (1, 2)) for move in MOVES], axis=0)
        before, moves = moves, np.where(plans, np.inf, np.minimum(moves, nearest + 1))
    return moves
