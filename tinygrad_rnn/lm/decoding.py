"""Three ways to turn next-token scores into a sequence, for any model that can take one step.

    logits, state = step(tokens, state)

`tokens` is an integer tensor (N,), `logits` is (N, vocabulary), and `state` is any nest of tensors.
Nothing is recorded for backward. Call `.eval()` on a model with dropout first.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..nests import tensors_in, with_tensors
from ..nn.functional import log_softmax
from ..nn.module import check_sizes
from ..rng import generator
from ..tensors import Array, Tensor, as_tensor
from ..tensors.scope import no_grad

StepFunction = Callable[[Tensor, Any], tuple[Any, Any]]


class Hypothesis(NamedTuple):
    """A sequence that beam search found. The end token counts in its log_prob and length, but is not listed."""

    tokens: list[int]
    log_prob: float
    score: float  # log_prob / length ** length_penalty
    ended: bool  # False if max_length cut it off


class _Trail(NamedTuple):
    """A beam's tokens, last first. Beams share what they have in common, so a step copies nothing."""

    token: int
    before: "_Trail | None"


def greedy(
    step: StepFunction, start: Any, state: Any = None, *, max_length: int, end: int | None = None
) -> list[list[int]]:
    """Take the likeliest token at every step.

    `start` holds the first input of each of N rows. Returns N lists of tokens, each stopping before
    its `end` token or at `max_length`.
    """
    return _decode(lambda logits: logits.argmax(1), step, start, state, max_length, end)


def sample(
    step: StepFunction, start: Any, state: Any = None, *, max_length: int, end: int | None = None,
    temperature: float = 1.0, top_k: int | None = None,
) -> list[list[int]]:  # fmt: skip
    """As `greedy`, but draw each token from softmax(logits / temperature), among the `top_k` likeliest."""
    if not 0 < temperature < math.inf:
        raise ValueError(f"The temperature must be above 0 and finite, got {temperature}. Its limit at 0 is greedy.")
    if top_k is not None:
        check_sizes(top_k=top_k)

    def draw(logits: Array) -> Array:
        with np.errstate(over="ignore"):  # a tiny temperature sends all but the best to −∞, as it should
            scaled = (logits - logits.max(1, keepdims=True)) / temperature
        if top_k is not None:
            np.put_along_axis(scaled, _best_first(logits)[:, top_k:], -np.inf, 1)
        # The largest of the logits plus Gumbel noise is an exact draw from their softmax.
        return np.asarray((scaled + generator().gumbel(size=scaled.shape)).argmax(1))

    return _decode(draw, step, start, state, max_length, end)


@no_grad()
def beam_search(
    step: StepFunction, start: Any, state: Any = None, *, max_length: int, width: int,
    batch_dim: int | Sequence[int], end: int | None = None, length_penalty: float = 0.0, n_best: int = 1,
) -> list[Hypothesis]:  # fmt: skip
    """Follow the `width` likeliest continuations of one `start` token. Returns up to `n_best`, best first.

    The beams are the batch, so each takes its row of the state along. `batch_dim` says where the rows
    are: axis 0 for cells, axis 1 for nn.RNN, nn.GRU and nn.LSTM, or a list with an axis for each tensor.
    Every token lowers log_prob, which favours short sequences; `length_penalty=1` ranks by the mean.
    """
    check_sizes(max_length=max_length, width=width, n_best=n_best)
    if not 0 <= length_penalty <= 10:
        raise ValueError(f"length_penalty must be from 0 to 10, got {length_penalty}. Most use 0.6 to 1.")
    tokens = _first_tokens(start)
    if len(tokens) != 1:
        raise ValueError(f"Beam search starts from one token, not {len(tokens)}. Call it once for each row.")
    log_probs = np.zeros(1)  # one beam to start with: copies of it would all make the same choices
    trails: Sequence[_Trail | None] = [None]
    finished: list[tuple[Hypothesis, _Trail | None]] = []  # only those that stay get their tokens listed

    for length in range(1, max_length + 1):
        logits, state = _next_logits(step, tokens, state, end)
        totals = (log_probs[:, None] + log_softmax(logits, 1).numpy()).ravel()
        chosen = _best_first(totals)[:width]
        chosen = chosen[totals[chosen] > -np.inf]
        parents, tokens = np.divmod(chosen, logits.shape[1])
        extended = [_Trail(token, trails[parent]) for token, parent in zip(tokens.tolist(), parents)]
        log_probs = totals[chosen]
        ended = tokens == end

        for i in np.flatnonzero(ended | (length == max_length)):
            log_prob = float(log_probs[i])
            found = Hypothesis([], log_prob, log_prob / length**length_penalty, bool(ended[i]))
            finished.append((found, extended[i].before if ended[i] else extended[i]))
        finished = sorted(finished, key=lambda pair: -pair[0].score)[:n_best]

        alive = np.flatnonzero(~ended)
        state = _rows(state, parents[alive], len(logits), batch_dim)
        tokens, log_probs = tokens[alive], log_probs[alive]
        trails = [extended[i] for i in alive]
        # The first to finish need not be the best. Stop only when no live beam could still catch up.
        to_beat = finished[-1][0].score if len(finished) == n_best else -np.inf
        if not len(alive) or log_probs[0] / max_length**length_penalty < to_beat:
            break

    return [found._replace(tokens=_unwound(trail)) for found, trail in finished]


@no_grad()
def _decode(
    choose: Callable[[Array], Array], step: StepFunction, start: Any, state: Any, max_length: int, end: int | None
) -> list[list[int]]:
    check_sizes(max_length=max_length)
    tokens = _first_tokens(start)
    rows: list[list[int]] = [[] for _ in tokens]
    running = np.ones(len(tokens), bool)
    for _ in range(max_length):
        logits, state = _next_logits(step, tokens, state, end)
        tokens = choose(logits)  # a row that has ended stays in the batch, and is ignored
        running &= tokens != end
        if not running.any():
            break
        for row in np.flatnonzero(running):
            rows[row].append(int(tokens[row]))
    return rows


def _first_tokens(start: Any) -> Array:
    tokens = np.atleast_1d(as_tensor(start).numpy())
    if tokens.ndim != 1 or not tokens.size or tokens.dtype.kind not in "iu":
        raise ValueError(f"start is a token id, or one id for each row; got {tokens.dtype} of shape {tokens.shape}.")
    return tokens.astype(np.int64)


def _next_logits(step: StepFunction, tokens: Array, state: Any, end: int | None) -> tuple[Array, Any]:
    scores, state = step(as_tensor(tokens), state)
    logits = as_tensor(scores).numpy().astype(np.float64)
    if logits.ndim != 2 or len(logits) != len(tokens):
        raise ValueError(
            f"For {len(tokens)} tokens, step() must return logits of shape ({len(tokens)}, vocabulary), "
            f"not {logits.shape}. Is there a time axis left to remove?"
        )
    if not np.isfinite(logits.max(1)).all():
        raise ValueError("step() returned logits with NaN, +inf or no possible token. Did the training diverge?")
    if end is not None and not 0 <= end < logits.shape[1]:
        raise ValueError(f"The end token is {end}, but the ids run from 0 to {logits.shape[1] - 1}.")
    return logits, state


def _best_first(scores: Array) -> Array:
    """Ties go to the lower id, as they do in argmax."""
    return np.argsort(-scores, kind="stable")


def _rows(state: Any, rows: Array, beams: int, batch_dim: int | Sequence[int]) -> Any:
    """The state of the chosen beams."""
    if _holds_ndarray(state):
        raise TypeError("The state holds a NumPy array, which would not follow its beam. Wrap it in tr.tensor().")
    tensors = tensors_in(state)
    dims = list(batch_dim) if isinstance(batch_dim, Sequence) else [batch_dim] * len(tensors)
    fits = all(-x.ndim <= dim < x.ndim and x.shape[dim] == beams for x, dim in zip(tensors, dims))
    # With one beam and one layer, (1, 1, hidden) fits axis 0 too; the layer itself refuses the result.
    if len(dims) != len(tensors) or not fits:
        raise ValueError(
            f"With batch_dim={batch_dim}, each tensor of the state needs {beams} row(s) on that axis, but the shapes "
            f"are {[x.shape for x in tensors]}. Use 0 for cells, 1 for nn.RNN, nn.GRU and nn.LSTM, or one axis each."
        )
    return with_tensors(state, [as_tensor(x.numpy().take(rows, dim)) for x, dim in zip(tensors, dims)])


def _holds_ndarray(nest: Any) -> bool:
    if dataclasses.is_dataclass(nest):
        nest = [getattr(nest, field.name) for field in dataclasses.fields(nest)]
    elif isinstance(nest, dict):
        nest = list(nest.values())
    if isinstance(nest, (tuple, list)):
        return any(_holds_ndarray(member) for member in nest)
    return isinstance(nest, np.ndarray)


def _unwound(trail: _Trail | None) -> list[int]:
    tokens = []
    while trail:
        token, trail = trail
        tokens.append(token)
    return tokens[::-1]
