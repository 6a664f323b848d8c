"""Lessons 8 to 15 at their small size, where scores mean nothing. So we also test what the scores rest on."""

from functools import cache

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.examples.running import run_lesson

SCORES = {
    "08_video": [
        "Digit, last pooling", "Digit, mean pooling", "Digit, max pooling", "Direction in each frame",
        "Captions exactly right",
    ],
    "09_translation": ["Unseen dates exactly right"],
    "10_time_series": ["Frames labelled correctly, forward GRU", "Frames labelled correctly, bidirectional GRU"],
    "11_glimpses": ["Digits named from 8 glimpses"],
    "12_image_captioning": ["Captions exactly right", "Empty beaches given a surfboard after biased training"],
    "13_image_questions": ["Four-way choice", "Generated answers", "Second turn of a dialogue"],
    "14_navigation": ["Goals reached in unseen plans"],
    "15_state_space_models": [
        "Mamba, recall at T = 32", "Mamba, recall at T = 256", "RWKV, recall at T = 32", "RWKV, recall at T = 256",
        "Mamba, time grows as T to the power", "RWKV, time grows as T to the power",
    ],
}  # fmt: skip


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return cache(lambda name: run_lesson(name, tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize("name", SCORES)
def test_lesson_prints_its_scores_beside_baselines(lesson, name):
    scores = lesson(name).scores
    assert list(scores) == SCORES[name]
    assert all(0 <= share <= 1 for what, pair in scores.items() if "power" not in what for share in pair)


def test_no_test_digit_is_a_training_digit(lesson):
    training, test = lesson("08_video").names["digits"]()
    assert (len(training.images), len(test.images)) == (1397, 400)
    assert not {image.tobytes() for image in training.images} & {image.tobytes() for image in test.images}


def test_a_clip_moves_as_its_labels_and_caption_say(lesson):
    names = lesson("08_video").names
    dots = np.zeros((50, 8, 8), np.float32)
    dots[:, 3, 3] = 100
    clips = names["clips"](np.random.default_rng(0), type(names["test"])(dots, np.full(50, 7)))
    rows, columns = np.divmod(clips.frames.reshape(7, 50, -1).argmax(-1), 14)
    words = {(-1, 0): "up", (1, 0): "down", (0, -1): "left", (0, 1): "right"}
    for i, caption in enumerate(clips.captions):
        moves = [words[move] for move in zip(np.diff(rows[:, i]), np.diff(columns[:, i]))]
        assert moves == [names["DIRECTIONS"][d] for d in clips.directions[:, i]]
        assert caption == "seven goes " + " then ".join(dict.fromkeys(moves))


def test_a_decoder_reads_its_targets_one_step_late(lesson):
    tokens = lesson("09_translation").names["Tokens"]("abc")
    inputs, targets = tokens.shifted(["abc", "c"])
    assert tokens.decode(inputs.T) == ["<start> a b c", "<start> c <end> <end>"]
    assert targets.T.tolist() == [[2, 3, 4, 1], [4, 1, -100, -100]]


def test_translation_holds_out_dates_and_learns_h0(lesson):
    names = lesson("09_translation").names
    assert not set(names["test_days"]) & set(names["training_days"])
    assert names["model"].encoder.h0.numpy().any()


def test_padding_does_not_change_a_recordings_labels(lesson):
    names = lesson("10_time_series").names
    model, (spectra, _, lengths) = names["FrameLabeller"](2).requires_grad_(False), names["padded_batch"](8)
    row, length = np.argmin(lengths), min(lengths)
    assert length < len(spectra)
    alone = model(spectra[:length, [row]], [length]).numpy()[:, 0]
    np.testing.assert_allclose(model(spectra, lengths).numpy()[:length, row], alone, atol=1e-5)


def test_a_glimpse_is_the_patch_at_its_corner(lesson):
    image = np.random.default_rng(0).random((8, 8), np.float32)
    patch = lesson("11_glimpses").names["cut"](image[None], tr.tensor([[1.0, 4.5]])).numpy()[0]
    np.testing.assert_allclose(patch, (image[1:3, 4:6] + image[1:3, 5:7]) / 2, atol=1e-6)


@pytest.mark.parametrize("stride", [1, 2])
def test_the_convolution_is_a_sum_over_each_window(lesson, stride):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 6, 7, 2)), rng.normal(size=(2, 3, 3, 4))
    out = lesson("12_image_captioning").names["convolve"](x, w, stride).numpy()
    assert out.shape == (2, 3 // stride + 1, 4 // stride + 1, 4)
    for i, j in np.ndindex(out.shape[1:3]):
        window = x[:, i * stride : i * stride + 3, j * stride : j * stride + 3]
        np.testing.assert_allclose(out[:, i, j], np.einsum("bhwc,chwo->bo", window, w))


def test_exactly_one_of_four_candidates_is_right(lesson):
    names = lesson("13_image_questions").names
    for candidates, answer in zip(names["held_out"].candidates, names["held_out"].answer):
        offered = {names["ALL_ANSWERS"][i] for i in candidates}
        assert len(offered) == 4 and answer in offered
        assert any(offered <= set(same_topic) for same_topic in names["ANSWERS"].values())


def test_walks_keep_to_the_floor_of_unseen_plans_whose_goals_can_be_reached(lesson):
    names = lesson("14_navigation").names
    plans = names["test_plans"]
    assert not {plan.tobytes() for plan in plans} & {plan.tobytes() for plan in names["training_plans"]}
    assert (np.isfinite(names["distances"](plans, names["goals"])) == ~plans).all()
    assert (names["shortest"] > 0).all()
    for path in names["paths"].values():
        assert not plans[np.arange(len(plans)), path[..., 0], path[..., 1]].any()
        assert np.abs(np.diff(path, axis=0)).sum(-1).max() == 1


def test_the_answer_to_a_stream_is_its_last_capital(lesson):
    names = lesson("15_state_space_models").names
    letters, answers = names["streams"](12, 30)
    for stream, answer in zip(letters.T, answers):
        capitals = [letter for i in stream if (letter := names["LETTERS"][i]).isupper()]
        assert len(capitals) == 4 and capitals[-1].lower() == names["LETTERS"][answer]


def test_self_attention_sees_the_past_and_not_the_future(lesson):
    attend, xs = lesson("15_state_space_models").names["layers"]["self-attention"], tr.randn(6, 2, 32)
    np.testing.assert_allclose(attend(xs).numpy()[:4], attend(xs[:4]).numpy(), atol=1e-5)
    assert not np.allclose(attend(xs).numpy()[1:], attend(xs[1:]).numpy(), atol=1e-3)
