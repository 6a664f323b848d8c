"""Lessons 1 to 7 and 16 at their small size: what they show without training, and what their scores rest on."""

from functools import cache

import numpy as np
import pytest

from tests.examples.running import run_lesson

# For each lesson, how many scores it reports, and the pictures that it draws besides its main one.
LESSONS = {
    "01_first_graph": (1, ["digits"]),
    "02_two_ones": (1, []),
    "03_bptt_by_hand": (2, ["shares"]),
    "04_truncated_bptt": (3, ["cut"]),
    "05_vanishing_and_exploding": (2, ["clipping"]),
    "06_why_lstm": (3, ["cell", "residual"]),
    "07_character_model": (2, []),
    "16_your_own_cell": (1, ["grid"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("core_lessons")


@pytest.fixture(scope="module")
def lesson(folder):
    return cache(lambda name: run_lesson(name, folder))


@pytest.mark.parametrize("name", LESSONS)
def test_lesson_reports_its_scores_and_draws_its_pictures(lesson, folder, name):
    scores, pictures = LESSONS[name]
    assert len(lesson(name).scores) == scores
    assert {path.stem for path in folder.glob(f"{name}_*.png")} == {f"{name}_{what}" for what in pictures}


def test_a_weight_used_twice_gets_the_sum_of_two_gradients(lesson):
    names = lesson("01_first_graph").names
    assert [names[weight].grad.item() for weight in ("first", "second", "w")] == [6, 7, 13]


def test_the_hand_set_weights_give_the_state_table_and_solve_the_task(lesson):
    names = lesson("02_two_ones").names
    assert names["states"].numpy().tolist() == [[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 1]]
    assert names["answers"].numpy().tolist() == [0, 0, 0, 0, 1, 1]
    bits, wanted = names["sequences"](100, 1)
    states, _ = names["tr"].unroll(names["cell"], bits[:, 0], names["h0"])
    assert (states @ names["W_hy"]).relu().numpy().tolist() == wanted[:, 0].tolist()


def test_numpy_the_engine_and_finite_differences_agree(lesson):
    printed, scores, _ = lesson("03_bptt_by_hand")
    rows = [line.split() for line in printed.splitlines()[2:7]]
    assert [name for name, _, _ in rows] == ["x", "h0", "W_xh", "W_hh", "W_hy"]
    assert all(float(engine) < 1e-12 and float(differences) < 1e-7 for _, engine, differences in rows)
    summed, overwritten = scores["Gap between Σ dW_t and W_hh.grad"]
    assert summed < 1e-12 and overwritten > 0.1


def test_memory_grows_with_the_length_unless_it_is_truncated(lesson):
    peak = lesson("04_truncated_bptt").names["megabytes"]
    assert peak(256, window=256) > 4 * peak(32, window=32)
    assert peak(256, window=8) < 1.3 * peak(32, window=8)


@pytest.mark.parametrize(("window", "reached"), [(6, True), (3, False)])
def test_only_full_bptt_sends_a_gradient_to_the_capital(lesson, window, reached):
    names = lesson("04_truncated_bptt").names
    model = names["Recaller"]()
    names["backpropagate"](model, *names["sequences"](6, 8), window)
    of_small_letters, of_capitals = np.hsplit(model.gru.weight_ih_l0.grad.numpy(), 2)
    assert of_small_letters.any()
    assert of_capitals.any() == reached


def test_a_small_weight_shrinks_the_gradient_and_a_large_one_grows_it(lesson):
    runs = lesson("05_vanishing_and_exploding").names["runs"]
    small, large = runs["σ = 0.5"].state_grad_norms(), runs["σ = 3.0"].state_grad_norms()
    assert (small[:-1] <= 0.5 * small[1:]).all()
    assert large[0] > 3 * large[-1]


def test_the_adding_problem_marks_one_number_in_each_half(lesson):
    pairs, sums = lesson("06_why_lstm").names["problems"](5000)
    numbers, marks = pairs.T
    assert all((half.sum(1) == 1).all() for half in np.hsplit(marks, 2))
    np.testing.assert_allclose(numbers[marks == 1].reshape(-1, 2).sum(1), sums)
    assert ((sums - 1) ** 2).mean() == pytest.approx(1 / 6, abs=0.01)


def test_the_cell_state_and_the_residual_path_keep_the_gradient(lesson):
    names = lesson("06_why_lstm").names
    plain = names["plain"].state_grad_norms()
    assert plain[0] < 0.05 * plain[-1]
    for norms in names["gated"].state_grad_norms(state="c"), names["residual"].state_grad_norms():
        assert norms[0] > 0.5 * norms[-1]


def test_the_character_model_is_scored_on_new_text_and_writes_in_four_ways(lesson):
    printed, _, names = lesson("07_character_model")
    assert names["paragraphs"][0] in names["unseen"] and names["paragraphs"][0] not in names["text"]
    assert "the embedding matrix are its rows: True" in printed
    assert printed.count(names["PROMPT"].strip()) == 4


def test_the_careless_gradient_is_caught_and_named(lesson):
    assert "careless_blend is wrong" in lesson("16_your_own_cell").printed
