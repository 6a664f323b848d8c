"""How surprised a model is by a text."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import exp, inf, log

import numpy as np

from ..nn import functional as F
from ..tensors import Array
from ..tensors.scope import no_grad
from .model import CharModel
from .text import as_lines, cleaned, filled_lines

PIECE = 2048  # characters run at a time. The state is carried over, so this affects memory alone.


def evaluate(model: CharModel, text: str, *, skip_unknown: bool = False) -> float:
    """The mean of −log p(character | all before it), in nats, over every character but the first.

    A model of lines is scored on every line that is not blank, from its first character to its line end.
    With `skip_unknown`, characters that the model has never seen are left out of the text.
    """
    text = readable(model, cleaned_for(model, text), skip_unknown)
    if model.lines:
        text = as_lines(filled_lines(text))
    ids = model.vocabulary.encode(text)
    if len(ids) < 2:
        raise ValueError(f"Scoring needs at least 2 characters, one to read and one to predict; got {len(ids)}.")
    return mean_loss(model, ids[:, None])


def cleaned_for(model: CharModel, text: str) -> str:
    """The text, cleaned as this model's own was: a model of lines never saw white space at the end of one."""
    text = cleaned(text)
    if model.lines:
        return "\n".join(line.rstrip() for line in text.split("\n"))
    return text


def readable(model: CharModel, text: str, skip_unknown: bool) -> str:
    """The text, if the model knows all its characters. The others are either an error, or left out."""
    if skip_unknown:
        unknown = set(text).difference(model.vocabulary.characters)
        return text.translate({ord(character): None for character in unknown})
    model.vocabulary.check(text, "Add --skip-unknown to leave such characters out, or train on a text that has them.")
    return text


def mean_loss(model: CharModel, streams: Array) -> float:
    """The loss of `evaluate`, for ids (T, batch): each column is read from a state of zeros."""
    window = max(PIECE // streams.shape[1], 1)
    total, state = 0.0, None
    with inference(model):
        for start in range(0, len(streams) - 1, window):
            ids = streams[start : start + window + 1].astype(np.int64)
            logits, state = model(ids[:-1], state)
            total += F.cross_entropy(logits.flatten(0, 1), ids[1:].ravel(), reduction="sum").item()
    return total / streams[1:].size


def described(nats: float) -> str:
    """One loss, in the three units that people quote."""
    perplexity = exp(nats) if nats < 700 else inf  # past that, exp overflows
    return f"{nats:.3f} nats/char, {nats / log(2):.3f} bits/char, perplexity {perplexity:.2f}"


@contextmanager
def inference(model: CharModel) -> Iterator[None]:
    """No dropout and no graph in this block."""
    was_training = model.training
    model.eval()
    try:
        with no_grad():
            yield
    finally:
        model.train(was_training)
