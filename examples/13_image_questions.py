"""Questions about an image: a GRU reads the question, and its last state picks out what matters in the picture.

There are two ways to answer. Choosing among four candidates is classification. Writing the answer
is decoding, a word at a time. Either way a model can score by guessing from the question, so the
baseline is the same model with no picture.

In a dialogue, "and the other one?" means nothing alone. The GRU reads the earlier turn first, and
its state carries what "the other one" is. There the baseline sees the picture but not that turn.
"""

from typing import NamedTuple

import numpy as np
from common import NUMBERS, SMALL, Decoder, Tokens, accuracy, digits, exact, marked, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

COLOURS = {"red": (1, 0.2, 0.2), "green": (0.2, 1, 0.2), "blue": (0.3, 0.5, 1), "yellow": (1, 1, 0.2)}
ANSWERS = {"digit": [f"the digit {number}" for number in NUMBERS], "colour": [f"it is {name}" for name in COLOURS]}
ALL_ANSWERS = [*ANSWERS["digit"], *ANSWERS["colour"]]
ANSWER_WORDS = " ".join(ALL_ANSWERS).split()
words = Tokens([*ANSWER_WORDS, "what", "colour", "on", "left", "right", "and", "other", "one", "?"])
tr.manual_seed(0)
rng = np.random.default_rng(0)
training, test = digits()


class Dialogue(NamedTuple):
    picture: np.ndarray  # (2, 8, 8, 3): its left half and its right
    question: str
    answer: str
    candidates: list  # four places in ALL_ANSWERS, of which one is right
    follow_up: str
    second_answer: str


def dialogue(source):
    images, numbers = source.sample(rng, 2)
    colours, side = rng.integers(len(COLOURS), size=2), rng.integers(2)
    picture = images[..., None] * np.float32(list(COLOURS.values()))[colours, None, None]
    facts = {"digit": [ANSWERS["digit"][n] for n in numbers], "colour": [ANSWERS["colour"][c] for c in colours]}
    topic, other_topic = ("digit", "colour") if rng.random() < 0.5 else ("colour", "digit")
    answer = facts[topic][side]
    wrong = [ANSWERS[topic][i] for i in rng.permutation(len(ANSWERS[topic])) if ANSWERS[topic][i] != answer]
    candidates = sorted(map(ALL_ANSWERS.index, [answer, *wrong[:3]]))
    second_turns = [
        ("and the other one ?", facts[topic][1 - side]),
        (f"what {other_topic} is it ?", facts[other_topic][side]),
    ]
    question = f"what {topic} is on the {['left', 'right'][side]} ?"
    return Dialogue(picture, question, answer, candidates, *second_turns[rng.integers(2)])


def dialogues(source, count):
    """Many dialogues as one, with an array in each field."""
    return Dialogue(*map(np.array, zip(*[dialogue(source) for _ in range(count)])))


class Answerer(nn.Module):
    def __init__(self, sees=True, remembers=True):
        self.sees, self.remembers = sees, remembers
        self.look, self.embed, self.read = nn.Linear(8 * 8 * 3, 96), nn.Embedding(len(words), 16), nn.GRU(16, 48)
        self.gate, self.join = nn.Linear(48, 2 * 96), nn.Linear(96 + 48, 96)
        self.choose, self.decoder = nn.Linear(96, len(ALL_ANSWERS)), Decoder(96, ANSWER_WORDS, hidden=48)

    def forward(self, pictures, texts):
        """What there is to say about each picture, given its text: (batch, 96)."""
        ids, lengths = words.encode([text.split() for text in texts])
        asked = self.read(self.embed(ids), lengths=lengths)[1][0]
        halves = self.look(tr.flatten(pictures * self.sees, 2)).relu()
        seen = (self.gate(asked).sigmoid().reshape(halves.shape) * halves).sum(1)  # the question lets features through
        return self.join(tr.cat([seen, asked], 1)).relu()

    def first_turn(self, batch):
        """Features to write the answer from, the scores of the four candidates, and which of those is right."""
        features = self(batch.picture, batch.question)
        scores = self.choose(features)[np.arange(len(features))[:, None], batch.candidates]
        return features, scores, (np.array(ALL_ANSWERS)[batch.candidates] == batch.answer[:, None]).argmax(1)

    def second_turn(self, batch, first_answers):
        so_far = [" ".join(turns) for turns in zip(batch.question, first_answers, batch.follow_up)]
        return self(batch.picture, so_far if self.remembers else batch.follow_up)


def tested(model):
    def batch_loss():
        batch = dialogues(training, 32)
        first, scores, right = model.first_turn(batch)
        both = tr.cat([first, model.second_turn(batch, batch.answer)])
        return F.cross_entropy(scores, right) + model.decoder.loss(both, [*batch.answer, *batch.second_answer])

    train(model, batch_loss, steps=1100, lr=0.005)
    features, scores, right = model.first_turn(held_out)
    first = model.decoder.write(features)
    return accuracy(scores, right), first, model.decoder.write(model.second_turn(held_out, first))  # its own answers


held_out = dialogues(test, 50 if SMALL else 1000)
chosen, first, second = tested(Answerer())
chosen_blind, first_blind, _ = tested(Answerer(sees=False))
_, _, second_alone = tested(Answerer(remembers=False))
report("Four-way choice", chosen, "question only", chosen_blind)
report("Generated answers", exact(first, held_out.answer), "question only", exact(first_blind, held_out.answer))
wanted = held_out.second_answer
report("Second turn of a dialogue", exact(second, wanted), "without the first turn", exact(second_alone, wanted))

plot = viz.Plot(2, 3, size=(11, 6.6))
for i, axes in enumerate(plot.axes.flat):
    axes.imshow(np.hstack(held_out.picture[i]))
    axes.set_ylim(13.5, -0.5)  # room for the words
    axes.axis("off")
    turns = [(held_out.question[i], first[i], held_out.answer[i]), (held_out.follow_up[i], second[i], wanted[i])]
    for y, (question, answer, truth) in zip((8.8, 11.2), turns):
        axes.text(-0.5, y, f"Q: {question}".replace(" ?", "?"), size=12)
        axes.text(-0.5, y + 1.2, *marked(f"A: {answer}", answer == truth), size=12)
plot.figure.suptitle("Dialogues about held-out digits, with generated answers")
save(plot, __file__)
