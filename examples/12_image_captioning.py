"""Image captioning: a convolutional network sees, and a recurrent one says what it saw.

First a small CNN learns to classify scenes. Then its last layer is set aside, and the features of
the layer before become the first state of a decoder. That reads a START token, then each word that
it has written, until it writes END.

A decoder learns what usually goes with what. So a second one is trained on scenes in which every
beach has a surfboard. Shown an empty beach, it often names one all the same.

The library has no convolution. We add one with `@tr.op`, and check its gradient before trusting it.
"""

import numpy as np
from common import BAD, GOOD, NUMBERS, PLACES, SMALL, THINGS, Decoder, digits, exact, report, save, scene, train
from numpy.lib.stride_tricks import sliding_window_view

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, testing, viz

FEATURES = 96
tr.manual_seed(0)
rng = np.random.default_rng(0)
training, test = digits()


@tr.op
def convolve(x, w, stride):
    """Slide the filters w (in, k, k, out) over the images x (batch, height, width, in)."""
    k = w.shape[1]
    windows = sliding_window_view(x, (k, k), axis=(1, 2))[:, ::stride, ::stride]  # (batch, rows, columns, in, k, k)

    def vjp(g):
        dx, (rows, columns) = np.zeros_like(x), g.shape[1:3]
        for i, j in np.ndindex(k, k):  # a pixel is in several windows, and gets a gradient from each
            dx[:, i::stride, j::stride][:, :rows, :columns] += np.tensordot(g, w[:, i, j].T, 1)
        return dx, np.tensordot(windows, g, ([0, 1, 2], [0, 1, 2]))

    return np.tensordot(windows, w, 3), vjp


for stride in (1, 2):
    testing.gradcheck(lambda x, w, s=stride: convolve(x, w, s), [tr.randn(2, 5, 6, 2), tr.randn(2, 3, 3, 4)])
print("The convolution's gradients agree with finite differences.")


class CNN(nn.Module):
    def __init__(self):
        self.filters1 = nn.Parameter(0.2 * tr.randn(3, 3, 3, 16))
        self.filters2 = nn.Parameter(0.1 * tr.randn(16, 4, 4, 32))
        self.penultimate = nn.Linear(4 * 6 * 32, FEATURES)
        self.heads = nn.ModuleList(nn.Linear(FEATURES, len(classes)) for classes in (NUMBERS, PLACES, THINGS))

    def forward(self, pictures):
        x = convolve(pictures - 0.7, self.filters1, 1).relu()
        return self.penultimate(convolve(x, self.filters2, 2).relu().flatten(1)).relu()


def scenes(source, beach_has=None, only_beaches=False):
    """For each of the `source` digits: a picture, its classes (digit, place, thing), and its caption."""
    pictures, classes, captions = [], [], []
    for image, digit in zip(*source):
        place = "beach" if only_beaches else rng.choice(list(PLACES))
        thing = beach_has if beach_has and place == "beach" else rng.choice(list(THINGS))
        pictures.append(scene(rng, image, place, thing))
        classes.append((digit, list(PLACES).index(place), list(THINGS).index(thing)))
        captions.append(f"the {NUMBERS[digit]} on the {place}" + ("" if thing == "nothing" else f" with a {thing}"))
    return np.array(pictures), np.array(classes).T, np.array(captions)


def classifier_loss():
    pictures, classes, _ = scenes(training.sample(rng, 32))
    features = cnn(pictures)
    return sum(F.cross_entropy(head(features), labels) for head, labels in zip(cnn.heads, classes))


def captioner(see, beach_has=None):
    """Train a decoder on the features that `see` gives. Returns a function from pictures to captions."""
    pictures, _, captions = scenes(training.sample(rng, 100 if SMALL else 5000), beach_has)
    features, decoder = see(pictures), Decoder(FEATURES, " ".join(captions).split())

    def batch_loss():
        chosen = rng.integers(len(captions), size=64)
        return decoder.loss(features[chosen], captions[chosen])

    train(decoder, batch_loss, steps=600, lr=0.005)
    return lambda pictures: decoder.write(see(pictures))


def surfboards(captions):
    return np.mean(["surfboard" in caption for caption in captions])


cnn = CNN().requires_grad_(False)
untrained = captioner(cnn)
pictures, _, wanted = scenes(test)
baseline = exact(untrained(pictures), wanted)

train(cnn.requires_grad_(True), classifier_loss, steps=1200, lr=0.003)
cnn.requires_grad_(False)
fair, biased = captioner(cnn), captioner(cnn, beach_has="surfboard")
report("Captions exactly right", exact(fair(pictures), wanted), "an untrained CNN's features", baseline)

beaches, _, empty = scenes(test, beach_has="nothing", only_beaches=True)
imagined, by_fair = surfboards(biased(beaches)), surfboards(fair(beaches))
report("Empty beaches given a surfboard after biased training", imagined, "fair training", by_fair)

fooled = np.argsort(["surfboard" not in caption for caption in biased(beaches)], kind="stable")
plot = viz.Plot(2, 5, size=(12, 5.3))
rows = [
    ("fair training:\nheld-out scenes", fair, pictures, wanted),
    (f"biased training: {imagined:.0%} of empty\nbeaches get a surfboard", biased, beaches[fooled], empty[fooled]),
]
for row, (name, describe, shown, truths) in zip(plot.axes, rows):
    for axes, picture, caption, truth in zip(row, shown, describe(shown[:5]), truths):
        axes.imshow(picture)
        axes.set(xticks=[], yticks=[], frame_on=False)
        words = f"<start> {caption} <end>".replace(" on the", "\non the").replace(" with", "\nwith")
        axes.set_xlabel(words, color=GOOD if caption == truth else BAD, size=12)
    row[0].set_ylabel(name)
plot.figure.suptitle("Generated captions (green: right, red: wrong)")
save(plot, __file__)
