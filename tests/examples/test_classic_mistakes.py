"""Lesson 17 at its small size: what its text says of each mistake."""

import numpy as np
import pytest

from tests.examples.running import run_lesson

CARRIED_BACK = ["x", "W_xh", "W_hh", "b"]
# For each mistake, the gradients that it spoils, and words of the report that name it.
EFFECTS = {
    "dh_next forgotten": (CARRIED_BACK, "next step is forgotten"),
    "loop runs forward": (CARRIED_BACK, "runs forward"),
    "no transpose": (CARRIED_BACK, "transpose is missing"),
    "first step skipped": (["x", "W_xh", "b", "W_hy"], "skips the first"),  # h_{−1} is 0, so dW_hh loses nothing
    "no tanh slope": (CARRIED_BACK, "tanh is left out"),
    "tanh twice": (CARRIED_BACK, "applied twice"),
    "y − p": ([*CARRIED_BACK, "W_hy"], "is y − p"),
    "dW_hh overwritten": (["W_hh"], "overwrites dW_hh"),
    "h_t for h_{t−1}": (["W_hh"], "h_t is used for h_{t−1}"),
    "db averaged": (["b"], "averaged in db"),
}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return run_lesson("17_classic_mistakes", tmp_path_factory.mktemp("classic_mistakes"))


def test_each_mistake_spoils_what_the_text_says_and_is_named(lesson):
    graded = lesson.names["graded"]
    assert graded[None].passed and len(lesson.scores) == 1
    assert lesson.names["MISTAKES"] == list(EFFECTS)
    for mistake, (wrong, words) in EFFECTS.items():
        assert graded[mistake].wrong == wrong and words in graded[mistake].mistake


def test_the_picture_holds_the_norms_of_the_lessons_own_backward(lesson):
    names = lesson.names
    _, cache = names["forward"](**names["inputs"])
    for axes in names["plot"].axes.flat[:7]:
        for line, mistake in zip(axes.lines, [None, axes.get_title()]):
            dx = names["backward"](1, cache, mistake)[0]
            np.testing.assert_allclose(line.get_ydata(), np.sqrt((dx**2).sum((1, 2))))
