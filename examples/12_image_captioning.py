"""Image captioning: a convolutional network sees, and a recurrent one says what it saw.

First a small CNN learns to classify scenes. Then its last layer is set aside, and the features of
the layer before become the first state of a decoder. That reads a START token, then each word that
it has written, until it writes END.

A model learns what usually goes with what. So a second one is trained on scenes in which beaches and
surfboards always come together. Sand is easier to see than a small board, so it learns to look at
the sand, and on an empty beach it often names a surfboard that is not there.

The library has no convolution. We add one with `@tr.op`, and check its gradient before trusting it.
"""

import numpy as np
from common import GREY, NUMBERS, PLACES, SMALL, THINGS, Decoder, digits, exact, marked, report, save, scene, train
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


def fair(place):
    return list(THINGS)


def biased(place):
    return ["surfboard"] if place == "beach" else ["nothing", "ball", "tree"]


def scenes(source, things_in, places=tuple(PLACES)):
    """For each of the `source` digits: a picture, its classes (digit, place, thing), and its caption."""
    pictures, classes, captions = [], [], []
    for image, digit in zip(*source):
        place = rng.choice(places)
        thing = rng.choice(things_in(place))
        pictures.append(scene(rng, image, place, thing))
        classes.append((digit, list(PLACES).index(place), list(THINGS).index(thing)))
        captions.append(f"the {NUMBERS[digit]} on the {place}" + ("" if thing == "nothing" else f" with a {thing}"))
    return np.array(pictures), np.array(classes), np.array(captions)


def captioner(things_in, train_cnn=True):
    """Train a classifier, then a decoder on its features. Returns a function from pictures to captions."""
    pictures, classes, captions = scenes(training.sample(rng, 100 if SMALL else 6000), things_in)
    cnn, decoder = CNN(), Decoder(FEATURES, " ".join(captions).split())

    def classifier_loss():
        chosen = rng.integers(len(pictures), size=32)
        seen = cnn(pictures[chosen])
        return sum(F.cross_entropy(head(seen), labels) for head, labels in zip(cnn.heads, classes[chosen].T))

    def decoder_loss():
        chosen = rng.integers(len(pictures), size=64)
        return decoder.loss(features[chosen], captions[chosen])

    if train_cnn:
        train(cnn, classifier_loss, steps=900, lr=0.003)
    cnn.requires_grad_(False)
    features = tr.cat([cnn(some) for some in np.split(pictures, 20)])
    train(decoder, decoder_loss, steps=600, lr=0.005)
    return lambda shown: decoder.write(cnn(shown))


def surfboards(captions):
    return np.array(["surfboard" in caption for caption in captions])


describe, describe_with_bias, baseline = captioner(fair), captioner(biased), captioner(fair, train_cnn=False)
pictures, _, wanted = scenes(test, fair)
written = describe(pictures)
report("Captions exactly right", exact(written, wanted), "an untrained CNN", exact(baseline(pictures), wanted))

beaches, _, empty = scenes(test, lambda place: ["nothing"], places=["beach"])
imagined, by_fair = surfboards(describe_with_bias(beaches)), surfboards(describe(beaches))
report("Empty beaches given a surfboard after biased training", imagined.mean(), "fair training", by_fair.mean())

plot = viz.Plot(2, 5, size=(12, 5.3))
rows = [
    ("fair training,\nheld-out scenes", pictures, written, wanted),
    ("biased training,\nempty beaches", beaches, describe_with_bias(beaches), empty),
]
for row, (name, *examples) in zip(plot.axes, rows):
    for axes, picture, caption, truth in zip(row, *[each[::80] for each in examples]):
        axes.imshow(picture)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=GREY)
        words = f"<start> {caption} <end>".replace(" on the", "\non the").replace(" with", "\nwith")
        axes.set_xlabel(*marked(words, caption == truth), size=11)
    row[0].set_ylabel(name)
plot.figure.suptitle("Generated captions")
save(plot, __file__)
