"""sample, eval and cells: on a model of lines, and on characters that the model has never seen."""

from pathlib import Path

import pytest

import tinygrad_rnn as tr
from tests.lm.tiny import TEXT, VERSION_1, VERSION_2_LINES, written
from tinygrad_rnn import lm
from tinygrad_rnn.nn import functional as F


@pytest.mark.parametrize("flags", ["--seed 1 --temperature 0.3", "--greedy", "--beam 3"])
@pytest.mark.parametrize(("length", "lines"), [(1, 1), (5, 1), (6, 1), (7, 2), (20, 4)])
def test_sample_prints_whole_lines(run, twins, flags, length, lines):
    *printed, rest = run(f"sample --length {length} {flags}", str(twins))[1].split("\n")
    assert len(printed) == lines and set(printed) <= {"abcde", "vwxyz"} and rest == ""


def test_a_prompt_starts_the_first_line(run, twins):
    assert run("sample --prompt vw --length 1 --greedy", str(twins))[1] == "vwxyz\n"


def test_a_model_of_lines_is_scored_from_the_first_character_to_the_last_line_end():
    model = lm.load(VERSION_2_LINES)
    ids = model.vocabulary.encode("\nban\nzol\n").astype(int)
    expected = F.cross_entropy(model(ids[:-1])[0], tr.tensor(ids[1:])).item()
    assert lm.evaluate(model, "ban\n\nzol") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("known", "typed", "near"),
    [("Alice’s", "Alice's", "’"), ("Alice's", "Alice’s", "'"), ("“a", '"a', "“"), ("a—b", "a-b", "—"),
     ("ann", "Ann", "a"), ("café", "cafe", "é"), ("Eé", "É", "é"), ("a b", "a\u00a0b", " "),
     ("Cc", "ç", "c"), ("C", "ç", "C")],
)  # fmt: skip
def test_the_near_character_is_suggested(known, typed, near):
    with pytest.raises(ValueError, match=f"did you mean {near!r}, U.{ord(near):04X}"):
        lm.generate(lm.CharModel(lm.Vocabulary(known), hidden_size=2), typed)


def test_five_unknown_characters_are_named_and_nothing_far_is_suggested():
    with pytest.raises(ValueError, match=r"'e' \(U\+0065, line 1\) and 2 more\.") as error:
        lm.Vocabulary("xy").encode("gfedcba")
    assert "did you mean" not in str(error.value)


@pytest.mark.parametrize("command", ["eval", "cells"])
def test_the_message_names_the_flag_that_skips_and_counts(run, command):
    def result(line):
        status, out, _ = run(line)
        assert status == 0
        return out, Path("cells.html").read_text("utf-8").split('"about"')[0] if command == "cells" else None

    written(".", {"odd.txt": TEXT[:50] + "§" + TEXT[50:70] + "§¶" + TEXT[70:100], "plain.txt": TEXT[:100]})
    status, _, err = run(f"{command} old odd.txt")
    assert status == 1 and "'§' (U+00A7, line 3)" in err and "--skip-unknown" in err
    out, html = result(f"{command} old plain.txt")
    count = "Skipped 3 of 103 characters, which the model has never seen.\n"
    assert result(f"{command} old odd.txt --skip-unknown") == (out + count, html)


def test_two_characters_make_a_page():
    assert "characters 1 to 2." in lm.cells_page(lm.load(VERSION_1), "An")
