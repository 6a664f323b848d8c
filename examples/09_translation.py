"""Translation: an encoder reads one sequence, and a decoder writes another of a different length.

Here "Sunday, 3 March 2019" becomes "2019-03-03". The encoder's last state, the summary, is the
decoder's first, and is shown to it again at every step. All that the decoder knows must fit in that
one vector, and every gradient that reaches the encoder comes back through it. The encoder's own
first state, h0, is learned like any weight.

The decoder begins with a START token, and stops when it writes END. In training it reads the right
answer so far ("teacher forcing"). In use there is none, so it reads what it has just written.
"""

from datetime import date, timedelta

import numpy as np
from common import END, SMALL, START, Tokens, exact, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import lm, nn, viz

HIDDEN = 96
STYLES = [
    "{0.day} {0:%B %Y}",
    "{0:%B} {0.day}, {0.year}",
    "{0:%A}, {0.day} {0:%B %Y}",
    "{0:%a %b %d %Y}",
    "{0.day}.{0.month}.{0.year}",
    "{0:%m/%d/%Y}",
]
tr.manual_seed(0)
rng = np.random.default_rng(0)

days = [date(1950, 1, 1) + timedelta(int(n)) for n in rng.permutation(36500)]
test_days, training_days = days[: 20 if SMALL else 1000], days[1000:]  # no test date is trained on, in any style
characters = Tokens("-" + "".join(style.format(day) for day in days[:200] for style in STYLES))


def pairs(days):
    return [STYLES[rng.integers(len(STYLES))].format(day) for day in days], [day.isoformat() for day in days]


class Translator(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(len(characters), 24)
        self.encoder = nn.GRU(24, HIDDEN, learn_initial_state=True)
        self.decoder = nn.GRU(24 + HIDDEN, HIDDEN)
        self.next_character = nn.Linear(HIDDEN, len(characters))

    def encode(self, texts):
        """The summary of each text: the encoder's last state, (1, batch, HIDDEN)."""
        ids, lengths = characters.encode(texts)
        return self.encoder(self.embed(ids), lengths=lengths)[1]

    def decode(self, ids, h, summary):
        return self.decoder(tr.cat([self.embed(ids), summary.expand(len(ids), -1, -1)], -1), h)

    def loss(self, texts, translations):
        summary, (inputs, targets) = self.encode(texts), characters.shifted(translations)
        states, _ = self.decode(inputs, summary, summary)
        return F.cross_entropy(self.next_character(states).flatten(0, 1), targets.flatten())

    def translate(self, texts):
        summary = self.encode(texts)

        def step(just_written, h):
            states, h = self.decode(just_written[None], h, summary)
            return self.next_character(states[0]), h

        rows = lm.greedy(step, [START] * len(texts), summary, max_length=15, end=END)
        return characters.decode(rows, separator="")


class OrderBlindTranslator(Translator):
    """The baseline reads the same characters, sorted."""

    def encode(self, texts):
        return super().encode([sorted(text) for text in texts])


def trained(model):
    def batch_loss():
        return model.loss(*pairs([training_days[i] for i in rng.integers(len(training_days), size=48)]))

    train(model, batch_loss, steps=800)
    return model.requires_grad_(False)


texts, wanted = pairs(test_days)
model = trained(Translator())
written, blindly = model.translate(texts), trained(OrderBlindTranslator()).translate(texts)
for text, translation in zip(texts[:5], written):
    print(f"{text:>30}  ->  {translation}")
report("Unseen dates exactly right", exact(written, wanted), "blind to order", exact(blindly, wanted))
print(f"The learned h0 began at 0, and now has norm {np.linalg.norm(model.encoder.h0.numpy()):.2f}")

text, translation = max(zip(texts, written), key=lambda pair: len(pair[0]))
reading, summary = model.encoder(model.embed(characters.encode([text])[0]))
writing, _ = model.decode(characters.shifted([translation])[0], summary, summary)
panels = [
    ("learned\nh0", model.encoder.h0, [""]),
    ("The encoder reads…", reading[:, 0], [*text, "■"]),
    ("…and the decoder writes", writing[:, 0], [*translation, "■"]),
]
plot = viz.Plot(1, 3, size=(12, 5))
plot.axes[0].get_gridspec().set_width_ratios([len(labels) for _, _, labels in panels])
for axes, (title, states, labels) in zip(plot.axes, panels):
    image = axes.imshow(states.numpy().T[:40], cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    axes.set(title=title, yticks=[], frame_on=False)
    axes.set_xticks(range(len(labels)), labels, size=13)
plot.axes[0].set_ylabel(f"40 of the {HIDDEN} hidden units")
plot.figure.supxlabel("One column is one hidden state. ■ is the END token.", size="medium")
plot.figure.colorbar(image, label="value of the unit")
save(plot, __file__)
