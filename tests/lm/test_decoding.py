import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tinygrad_rnn import lm, nn
from tinygrad_rnn.nn import functional as F


def random_model(seed, size, layers=2):
    """Large weights make the next token depend strongly on the state, so a state in the wrong row shows."""
    tr.manual_seed(seed)
    model = lm.CharModel(lm.Vocabulary("abcde"[:size]), "lstm", layers, 5, 3).double()
    for p in model.parameters():
        p.data = p.data * 5
    return model


def table(*rows):
    """A step function whose next token depends on the last alone, with these probabilities."""
    with np.errstate(divide="ignore"):
        logits = np.log(np.array(rows, float))
    return lambda tokens, state: (logits[tokens.numpy()], state)


def exhaustive(model, max_length, end, penalty):
    """Every sequence, scored by one pass over the whole of it, best first."""
    found = []
    for length in range(1, max_length + 1):
        for tokens in itertools.product(range(len(model.vocabulary)), repeat=length):
            if end not in tokens[:-1] and (tokens[-1] == end or length == max_length):
                log_prob = -F.cross_entropy(model([0, *tokens[:-1]])[0], list(tokens), reduction="sum").item()
                found.append((log_prob / length**penalty, [t for t in tokens if t != end], tokens[-1] == end))
    return sorted(found, reverse=True)


@given(st.integers(0, 999), st.integers(2, 3), st.integers(1, 4), st.sampled_from([None, 0, 1]),
       st.sampled_from([0, 0.6, 1, 2]), st.sampled_from([1, 3, 200]))  # fmt: skip
def test_a_wide_beam_equals_exhaustive_search(seed, size, max_length, end, penalty, n_best):
    model = random_model(seed, size)
    found = lm.beam_search(
        model.step, 0, max_length=max_length, width=100, batch_dim=1, end=end, length_penalty=penalty, n_best=n_best
    )
    scores, tokens, ended = zip(*exhaustive(model, max_length, end, penalty)[:n_best])
    assert [(h.tokens, h.ended) for h in found] == list(zip(tokens, ended))
    assert [h.score for h in found] == pytest.approx(scores)


@given(st.integers(0, 999), st.sampled_from([None, 2]), st.sampled_from([0, 1]))
def test_width_one_is_greedy(seed, end, penalty):
    step, limits = random_model(seed, 5).step, {"max_length": 8, "end": end}
    (found,) = lm.beam_search(step, 0, width=1, batch_dim=1, length_penalty=penalty, **limits)
    assert [found.tokens] == lm.greedy(step, 0, **limits) == lm.sample(step, 0, top_k=1, **limits)


def test_the_first_beam_to_finish_need_not_win():
    step = table([0, 0.6, 0.4], [0, 0, 1], [0, 0, 1])
    found = lm.beam_search(step, 0, max_length=5, width=9, batch_dim=0, end=2, n_best=9)
    assert [(h.tokens, np.exp(h.log_prob)) for h in found] == [([1], pytest.approx(0.6)), ([], pytest.approx(0.4))]


def test_two_beams_find_what_greedy_misses():
    step = table([0, 0.6, 0.4], [0.34, 0.33, 0.33], [0, 0, 1])
    assert lm.greedy(step, 0, max_length=2) == [[1, 0]]
    assert lm.beam_search(step, 0, max_length=2, width=2, batch_dim=0)[0].tokens == [2, 2]


def test_the_search_stops_once_no_beam_can_win():
    calls, step = [], table([0.1, 0.9], [0.1, 0.9])
    lm.beam_search(lambda *a: calls.append(1) or step(*a), 0, max_length=1000, width=2, batch_dim=0, end=1)
    assert len(calls) == 1


def test_each_tensor_of_a_nest_follows_its_beam_on_its_own_axis():
    @dataclass
    class State:
        h: tr.Tensor
        rest: dict

    model = random_model(3, 4, layers=1)

    def step(tokens, state):
        logits, (h, c) = model.step(tokens, state and (state.h[None], state.rest["c"]))
        return logits, State(h[0], {"c": c})

    search = {"max_length": 5, "width": 3, "n_best": 3}
    assert lm.beam_search(step, 0, batch_dim=[0, 1], **search) == lm.beam_search(model.step, 0, batch_dim=1, **search)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_wrong_batch_axis_is_an_error(layers):
    with pytest.raises(ValueError, match="shape"):
        lm.beam_search(random_model(0, 4, layers).step, 0, max_length=4, width=3, batch_dim=0)


def test_an_array_in_the_state_is_refused():
    with pytest.raises(TypeError, match="follow its beam"):
        lm.beam_search(table([0.5, 0.5]), 0, {"seen": [np.zeros(1)]}, max_length=3, width=2, batch_dim=0)


def test_rows_of_a_batch_end_on_their_own():
    step = table([0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1])
    for decode in (lm.greedy, lm.sample):
        assert decode(step, [2, 0, 1, 3], max_length=4, end=2) == [[0, 1], [1], [], [3, 3, 3, 3]]


@pytest.mark.parametrize(
    ("options", "weights"),
    [({}, [2, 5, 3, 0]), ({"temperature": 0.5}, [4, 25, 9, 0]), ({"top_k": 2}, [0, 5, 3, 0]),
     ({"top_k": 99}, [2, 5, 3, 0]), ({"temperature": 1e-320}, [0, 1, 0, 0])],
)  # fmt: skip
def test_samples_follow_the_distribution(options, weights):
    drawn = np.ravel(lm.sample(table([0.2, 0.5, 0.3, 0]), [0] * 20_000, max_length=1, **options))
    shares = np.bincount(drawn, minlength=4) / len(drawn)
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.015)  # 4 standard errors
    assert not shares[np.equal(weights, 0)].any()


def test_decoding_records_no_graph():
    cell, seen = nn.GRUCell(2, 2), []

    def step(tokens, h):
        h = cell(F.one_hot(tokens, 2).float(), h)
        seen.append(h.requires_grad)
        return h, h

    lm.greedy(step, 0, max_length=2)
    lm.beam_search(step, 0, max_length=2, width=2, batch_dim=0)
    assert seen == [False] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [({"temperature": 0}, "above 0"), ({"top_k": 0}, "top_k"), ({"max_length": 0}, "max_length"),
     ({"end": 2}, "end token is 2"), ({"start": [[0]]}, "start is a token"), ({"start": 0.5}, "start is a token"),
     ({"step": lambda tokens, state: (tr.zeros(1, 1, 2), state)}, "time axis"),
     ({"step": lambda tokens, state: (tr.tensor([[0, np.nan]]), state)}, "NaN")],
)  # fmt: skip
def test_senseless_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        lm.sample(**{"step": table([0.5, 0.5]), "start": 0, "max_length": 1} | change)
