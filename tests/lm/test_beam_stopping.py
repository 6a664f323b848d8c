"""Beam search goes on for as long as a live beam could still earn a place."""

import numpy as np
import pytest

from tests.lm.test_decoding import table
from tinygrad_rnn import lm

END = 4


def search(step, **options):
    return lm.beam_search(step, 0, max_length=4, width=3, batch_dim=0, end=END, **options)


def chain(stop_at_once):
    """Either END at once, or 1, 2, 3, END, of which only the first token is in doubt."""
    return table([0, 1 - stop_at_once, 0, 0, stop_at_once], *np.eye(5)[[2, 3, END, END]])


def test_the_first_to_end_is_not_the_best():
    (best,) = search(chain(0.4))
    assert (best.tokens, best.score) == ([1, 2, 3], pytest.approx(np.log(0.6)))


def test_a_beam_that_is_behind_can_win_by_its_length():
    (best,) = search(chain(0.7), length_penalty=1)  # log(0.3) / length passes log(0.7) only at length 4
    assert (best.tokens, best.score) == ([1, 2, 3], pytest.approx(np.log(0.3) / 4))


def test_a_beam_that_cannot_win_still_fills_the_list():
    assert [found.tokens for found in search(chain(0.9), n_best=2)] == [[], [1, 2, 3]]


def test_the_best_live_beam_need_only_beat_the_last_on_the_list():
    step = table([0, 0.4, 0, 0, 0.6], [0, 0, 0.7, 0.1, 0.2], *np.eye(5)[[END, END, END]])
    found = search(step, n_best=2)  # after two tokens, [] has 0.6 and [1] has 0.08; [1, 2] is live with 0.28
    assert [hypothesis.tokens for hypothesis in found] == [[], [1, 2]]
    assert [hypothesis.log_prob for hypothesis in found] == pytest.approx(np.log([0.6, 0.28]))
