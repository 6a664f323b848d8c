"""What is trained on and what is held out: of one text, of several files, and of a list of lines."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lm.tiny import FLAGS, NAMES, TEXT, TINY, written
from tinygrad_rnn import lm
from tinygrad_rnn.lm import splitting
from tinygrad_rnn.lm.settings import Settings
from tinygrad_rnn.lm.streams import Streams
from tinygrad_rnn.nn import functional as F


def parts(*files, batch=1, window=1, **settings):
    """The text to train on, and the text held out."""
    text = "".join(files)
    vocabulary, *ids = splitting.split(text, list(map(len, files)), Settings(batch=batch, window=window, **settings))
    return tuple(map(vocabulary.decode, ids))


def numbered(prefix, count):
    return "".join(f"{prefix}{number:02}\n" for number in range(count))


@given(st.integers(1, 5), st.integers(1, 9))
def test_the_size_that_the_error_asks_for_is_the_least_that_works(batch, window):
    with pytest.raises(ValueError, match="has 5 characters") as error:
        parts(TEXT[:5], batch=batch, window=window)
    needed = int(re.search(r"at least (\d+)", str(error.value))[1])
    training, held_out = parts(TEXT[:needed], batch=batch, window=window)
    assert training + held_out == TEXT[:needed] and len(training) > batch * window and len(held_out) >= 4
    with pytest.raises(ValueError, match=f"at least {needed},"):
        parts(TEXT[: needed - 1], batch=batch, window=window)


def test_the_end_of_each_file_is_held_out_in_whole_lines():
    training, held_out = parts(numbered("a", 20), numbered("b", 15))
    assert training == numbered("a", 18) + numbered("b", 13)
    assert held_out == "a18\na19\nb13\nb14\n"


def test_a_long_line_is_cut_and_a_tiny_file_is_trained_on():
    assert parts("a\n" + "b" * 37 + "\n", "c") == ("a\n" + "b" * 34 + "\nc\n", "bbb\n")


@pytest.mark.parametrize("lines", [False, True])
def test_each_of_eighteen_files_is_trained_on_and_held_out_from(lines):
    languages = "abcdefghijklmnopqr"
    training, held_out = parts(*(numbered(letter, 10 + i) for i, letter in enumerate(languages)), lines=lines)
    assert set(languages) <= set(training) & set(held_out)


def test_lines_are_held_out_whole_and_the_seed_shuffles_them():
    text = "\n".join(NAMES)
    training, held_out = parts(text, lines=True)
    assert sorted((training + held_out).split()) == sorted(NAMES) and len(held_out.split()) == 6
    assert all(part == "\n" + "\n".join(part.split()) + "\n" for part in (training, held_out))
    assert parts(text, lines=True, seed=0) == (training, held_out)
    assert set(parts(text, lines=True, seed=2**64 - 1)[1].split()) != set(held_out.split())


@given(st.lists(st.sampled_from(NAMES), max_size=200), st.integers(0, 9))
def test_equal_lines_fall_on_the_same_side_even_from_different_files(copies, seed):
    training, held_out = parts("\n".join(NAMES) + "\n", " \n".join(copies), lines=True, seed=seed)
    sides = [side.split() for side in (training, *splitting.halves(held_out, files=2, lines=True))]
    assert [len(set(side)) for side in sides] == [54, 3, 3]  # of 60, so no line is on two sides
    assert sorted(line for side in sides for line in side) == sorted(NAMES + copies)


def test_repeated_lines_that_were_learned_by_heart_earn_no_good_score(run):
    words = ["".join(word) for word in np.random.default_rng(0).choice(list("abcdefgh"), (40, 6))]
    written(".", {"list.txt": "\n".join(words * 8)})
    out = run("train list.txt --hidden 48 --batch 8 --window 14 --steps 120 --lr 0.03")[1]
    entropy = 6 * np.log(8) / 7  # six random letters and a line end
    assert float(re.search(r"Held-out loss: (\S+)", out)[1]) > 0.95 * entropy


def test_the_validation_text_and_the_test_text_each_draw_on_all_the_files():
    assert splitting.halves("abcdef", files=1, lines=False) == ("abc", "def")
    assert splitting.halves("aaAAbbBB", files=2, lines=False) == ("aabb", "AABB")


def test_the_text_that_gives_the_reported_loss_has_no_say_in_the_weights(tmp_path):
    def kept(test):
        model = lm.train("a" * 171 + "b" * 9 + "a" * 10 + test, tmp_path / test, quiet=True, **TINY | {"steps": 40})
        return model.head.bias.tolist()

    assert kept("a" * 10) == kept("b" * 10)


def test_the_lines_of_different_files_are_mixed():
    for part in parts(numbered("a", 100), numbered("b", 100), lines=True):
        files = [line[0] for line in part.split()]
        assert files.count("a") == files.count("b") and files != sorted(files)


def test_blank_lines_and_spaces_at_the_ends_of_lines_change_nothing(run):
    written(".", {"clean.txt": "\n".join(NAMES), "messy.txt": " \t\r\n\n \n".join(NAMES) + "\u00a0\n\n"})
    assert run("train clean.txt --lines", *FLAGS)[1] == run("train messy.txt --lines --overwrite", *FLAGS)[1] != ""
    assert run("eval model.safetensors clean.txt") == run("eval model.safetensors messy.txt")
    assert "Skipped 0 of" in run("eval model.safetensors messy.txt --skip-unknown")[1]
    assert run("cells model.safetensors messy.txt")[0] == 0


def test_there_are_limits_on_the_number_of_lines(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_LINES", 20)
    assert len(parts(numbered("a", 20), lines=True)[1].split()) == 2
    with pytest.raises(ValueError, match="only 19"):
        parts(numbered("a", 19) + "a00", lines=True)
    with pytest.raises(ValueError, match="up to 20 lines"):
        parts(numbered("a", 21), lines=True)


def test_a_model_of_lines_learns_the_end_of_the_alphabet(tmp_path):
    def share_of_z(lines):
        settings = TINY | {"steps": 60, "lr": 0.05, "batch": 8}
        model = lm.train("\n".join(names), tmp_path / "m", lines=lines, overwrite=True, quiet=True, **settings)
        logits, _ = model(model.vocabulary.encode("\nban\n"))
        return F.softmax(logits[-1], 0)[model.vocabulary.characters.index("z")].item()

    names = sorted([name for name in NAMES if name[0] != "z"] * 2 + [name for name in NAMES if name[0] == "z"])
    assert share_of_z(lines=True) == pytest.approx(10 / 110, abs=0.04)
    assert share_of_z(lines=False) < 0.02


SENTENCES = [f"{name} went to the market on foot today" for name in sorted(NAMES)]
LISTS = {"sorted": NAMES, "unsorted": NAMES[::2] + NAMES[::-2], "long": SENTENCES, "reversed": SENTENCES[::-1]}


@pytest.mark.parametrize("lines", LISTS.values(), ids=LISTS)
def test_a_list_is_trained_as_one_unless_told_otherwise(run, lines):
    written(".", {"list.txt": "\n".join(lines)})
    assert "add --no-lines" in run("train list.txt --out guessed", *FLAGS)[2]
    assert "-lines" not in run("train list.txt --out told --lines", *FLAGS)[2]
    assert Path("guessed").read_bytes() == Path("told").read_bytes()
    assert "-lines" not in run("train list.txt --out text --no-lines", *FLAGS)[2]
    assert run("train list.txt --out text --resume --steps 13")[0] == 0
    assert lm.load("guessed").lines and not lm.load("text").lines


def test_other_texts_do_not():
    prose = np.random.default_rng(0).permutation(SENTENCES)
    play = [line for name, sentence in zip(NAMES, prose) for line in (name + ":", sentence)]
    for lines in (prose, play, NAMES[:5], TEXT.splitlines()):
        assert not splitting.looks_like_a_list("\n".join(lines))


@given(st.integers(1, 5), st.integers(1, 9), st.integers(0, 200))
def test_streams_continue_from_window_to_window_and_cover_the_text(batch, window, extra):
    ids = np.arange(batch * window + 1 + extra)
    streams = Streams(ids, batch, window)
    inputs, targets = (np.concatenate(part) for part in zip(*map(streams.window_at, range(streams.windows))))
    assert inputs.shape == (streams.windows * window, batch)
    assert (targets == inputs + 1).all() and (np.diff(inputs, axis=0) == 1).all()
    assert len(ids) - 1 - len(np.unique(inputs)) < (window if batch == 1 else 1)


def test_eval_on_the_held_out_lines_agrees_with_train(run):
    _, test = splitting.halves(parts("\n".join(NAMES), lines=True)[1], files=1, lines=True)
    written(".", {"names.txt": "\n".join(NAMES), "held-out.txt": test.strip()})
    out = run("train names.txt --lines --out m", *FLAGS)[1]
    assert out.endswith("Held-out loss: " + run("eval m held-out.txt")[1])
