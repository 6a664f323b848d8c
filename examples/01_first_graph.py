"""A first graph: a weight that is used twice gets the sum of two gradients.

Each operation on a tensor is recorded in a graph. `backward()` walks that graph from the loss to the
weights, applying the chain rule at each operation. Where a value was used more than once, the
gradients from all of its uses are added. An RNN uses one weight at every step, so this rule is all
there is to backpropagation through time.

The same engine trains a network with no time in it at all: one image in, one label out.
"""

import numpy as np
from common import BAD, GOOD, SMALL, accuracy, digits, report, save

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

tr.manual_seed(0)
rng = np.random.default_rng(0)


def weight(name):
    return tr.tensor(3.0, requires_grad=True).named(name)


def two_steps(first_weight, second_weight):
    x = tr.tensor(2.0).named("x")
    h = (first_weight * x + 1).named("h")
    return (second_weight * h).named("y")


# Give each use a weight of its own, and each gets its own gradient.
first, second = weight("first"), weight("second")
two_steps(first, second).backward()
print(f"Two weights: the first gets {first.grad.item():g}, and the second {second.grad.item():g}")

# Share one weight, and it gets their sum. By hand, y = w(wx + 1), so dy/dw = wx + (wx + 1).
w = weight("w")
with tr.trace_steps() as run:  # keeps every number, for the picture
    y = two_steps(w, w)
    y.backward()
print(f"One weight, used twice: it gets {w.grad.item():g}")
save(viz.graph(y, run), __file__)


class Classifier(nn.Module):
    def __init__(self):
        self.hidden, self.digit = nn.Linear(64, 128), nn.Linear(128, 10)

    def forward(self, images):
        return self.digit(self.hidden(images.reshape(-1, 64)).relu())


training, test = digits()
model = Classifier()
for _ in range(3 if SMALL else 5000):
    images, labels = training.sample(rng, 32)
    model.zero_grad()  # gradients add up across backward() calls too, so clear the last ones
    F.cross_entropy(model(images), labels).backward()
    for parameter in model.parameters():
        parameter.data -= 0.3 * parameter.grad

logits = model(test.images)
mean_images = np.array([training.images[training.labels == digit].mean(0) for digit in range(10)])
nearest = ((test.images[:, None] - mean_images) ** 2).sum((2, 3)).argmin(1)
score = accuracy(logits, test.labels)
report("Digits read correctly", score, "nearest mean image", (nearest == test.labels).mean())

read = logits.argmax(1).numpy()
right, wrong = np.flatnonzero(read == test.labels), np.flatnonzero(read != test.labels)
plot = viz.Plot(2, 8, size=(9, 3.3))
for axes, i in zip(plot.axes.flat, [*right[: 16 - len(wrong[:8])], *wrong[:8]]):
    axes.imshow(test.images[i], cmap="gray_r")
    caption = f"{read[i]}" if i in right else f"{read[i]}, not {test.labels[i]}"
    axes.set_title(caption, color=GOOD if i in right else BAD)
    axes.set_axis_off()
plot.figure.suptitle(f"How it reads held-out digits: {len(right)} rightly, and {len(wrong)} wrongly")
save(plot, "01_first_graph_digits")
