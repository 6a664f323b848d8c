"""A character model: predict each next character, and then write by reading your own predictions.

The targets are the inputs, shifted by one. A character goes in either as a one-hot vector or as a
learned row of an embedding. These are one idea: a one-hot vector times a matrix picks out a row.

The model gives only probabilities. Choosing a text from them is a separate matter:

    greedy    takes the likeliest character each time, and soon goes round in circles
    sampled   draws each character by its probability; a lower temperature takes fewer risks
    beam      follows several texts at once, in search of one that is likely as a whole

The text is the prose of Python's built-in help, so the scores vary a little with its version.
"""

import textwrap
from pydoc_data.topics import topics

import numpy as np
from common import GREY, SMALL, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import lm, nn, viz

HIDDEN, EMBEDDING, WINDOW, PROMPT = 128, 32, 48, "When a function is "
tr.manual_seed(0)
rng = np.random.default_rng(0)

# The help says some things twice. Keep each paragraph once, or the test text would not be new.
blocks = dict.fromkeys(" ".join(block.split()) for topic in topics.values() for block in topic.split("\n\n"))
paragraphs = [block for block in blocks if len(block) > 100 and block[0].isupper() and block.endswith(".")]
rng.shuffle(paragraphs)
text, unseen = " ".join(paragraphs[80:]), " ".join(paragraphs[: 3 if SMALL else 80])
vocabulary = lm.Vocabulary(text + unseen)
training, test, size = vocabulary.encode(text), vocabulary.encode(unseen), len(vocabulary)


class CharacterModel(nn.Module):
    def __init__(self, one_hot):
        self.embed = None if one_hot else nn.Embedding(size, EMBEDDING)
        self.gru, self.next_character = nn.GRU(size if one_hot else EMBEDDING, HIDDEN), nn.Linear(HIDDEN, size)

    def forward(self, ids, h=None):
        states, h = self.gru(self.embed(ids) if self.embed else F.one_hot(ids, size).float(), h)
        return self.next_character(states), h

    def bits(self, ids):
        """The surprise, −log₂ p, at each character of ids (T, batch) but the first."""
        logits, _ = self(ids[:-1])
        return F.cross_entropy(logits.transpose(1, 2), ids[1:], reduction="none") / np.log(2)

    def step(self, ids, h):
        logits, h = self(ids[None], h)
        return logits[0], h


def excerpts(count):
    return training[np.arange(WINDOW + 1)[:, None] + rng.integers(len(training) - WINDOW, size=count)]


def counting_bits():
    """The baseline counts what followed each pair of characters, and backs off to one character for rare pairs."""
    triples = np.zeros((size, size, size))
    np.add.at(triples, (training[:-2], training[1:-1], training[2:]), 1)
    p = 1 / size
    for counts in triples.sum((0, 1)), triples.sum(0), triples:
        p = (counts + 10 * p) / (counts.sum(-1, keepdims=True) + 10)
    return -np.log2(p[test[:-2], test[1:-1], test[2:]]).mean()


plot, baseline = viz.Plot(2, 1, size=(9, 6.5)), counting_bits()
of_loss, of_text = plot.axes
for name in "one-hot", "embedding":
    model = CharacterModel(one_hot=name == "one-hot")
    losses = train(model, lambda model=model: model.bits(excerpts(32)).mean(), steps=900)
    surprise = model.requires_grad_(False).bits(test[:, None]).numpy()[:, 0]
    report(f"Bits per character, {name}", surprise.mean(), "trigram counts", baseline, ".2f")
    of_loss.plot(losses, linestyle="-", linewidth=0.8, label=f"{name}: {surprise.mean():.2f} held out")

table, ids = model.embed.weight, vocabulary.encode(PROMPT)
same = (F.one_hot(ids, size).float() @ table == model.embed(ids)).all().item()
print(f"One-hot vectors times the embedding matrix are its rows: {same}")

_, h = model(ids[:-1, None])  # read the prompt; its last character is the first input
start = {"step": model.step, "start": ids[-1], "state": h, "max_length": 10 if SMALL else 200}
written = {
    "greedy": lm.greedy(**start)[0],
    "sampled at temperature 0.5": lm.sample(**start, temperature=0.5)[0],
    "sampled at temperature 1": lm.sample(**start)[0],
    "beam of 8": lm.beam_search(**start, width=8, batch_dim=1)[0].tokens,
}
for name, tokens in written.items():
    bits = model.bits(np.append(ids, tokens)[:, None])[len(ids) - 1 :].mean().item()
    print(f"\n{name}, {bits:.2f} bits per character:")
    print(textwrap.indent(textwrap.fill(PROMPT + vocabulary.decode(tokens), 80), "    "))

of_loss.axhline(baseline, color=GREY, linestyle="--", label=f"trigram counts: {baseline:.2f} held out")
of_loss.set(title="Learning to predict the next character", xlabel="update", ylabel="bits per character, in training")
of_loss.legend(frameon=False)
shades = surprise[: 72 * (1 if SMALL else 8)].reshape(-1, 72)
image = of_text.imshow(shades, cmap="Oranges", vmin=0, vmax=12, aspect="auto", alpha=0.8)
for (row, column), character in zip(np.ndindex(shades.shape), unseen[1:]):
    of_text.text(column, row, character, family="monospace", ha="center", va="center")
of_text.set_title("What surprises the embedding model, in text that it never saw")
of_text.set_axis_off()
plot.figure.colorbar(image, label="bits", pad=0.01)
save(plot, __file__)
