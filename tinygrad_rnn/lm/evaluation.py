"""How surprised a model is by a text."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import exp, inf, log

import numpy as np

from ..autograd.arrays import Array
from ..autograd.scope import no_grad
from ..nn import functional as F
from .model import CharModel
from .text import cleaned

PIECE = 2048  # characters run at a time. The state is carried over, so this affects memory alone.


def evaluate(model: CharModel, text: str) -> float:
    """The mean of −log p(character | all before it), in nats, over every character but the first."""
    ids = model.vocabulary.encode(cleaned(text))
    if len(ids) < 2:
        raise ValueError(f"Scoring needs at least 2 characters, one to read and one to predict; got {len(ids)}.")
    return mean_loss(model, ids[:, None])


def mean_loss(model: CharModel, streams: Array) -> float:
    """The same for ids (T, batch), each column read from a state of zeros."""
    total, state, window = 0.0, None, max(PIECE // streams.shape[1], 1)
    with inference(model):
        for start in range(0, len(streams) - 1, window):
            ids = streams[start : start + window + 1].astype(np.int64)
            logits, state = model(ids[:-1], state)
            total += F.cross_entropy(logits.flatten(0, 1), ids[1:].ravel(), reduction="sum").item()
    return total / streams[1:].size


def described(nats: float) -> str:
    perplexity = exp(nats) if nats < 700 else inf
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
