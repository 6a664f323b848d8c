"""Checkpoints of every format version go on as they began, and a damaged one does not go on at all."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.lm import tiny
from tests.lm.tiny import TEXT, THREE_FILES, TINY, VERSION_1, read_checkpoint, write_checkpoint, written
from tinygrad_rnn import lm


def stored_facts(path):
    return read_checkpoint(path)[0]


def assert_same_run(path, expected_path, but=()):
    """Up to rounding, which differs from machine to machine."""
    arrays, expected = load_file(path), load_file(expected_path)
    assert arrays.keys() == expected.keys()
    for name in expected.keys() - set(but):
        np.testing.assert_allclose(arrays[name], expected[name], atol=1e-4, err_msg=name)
    for fact in ("vocabulary", "model_step", "text_sha256", "rng"):
        assert stored_facts(path)[fact] == stored_facts(expected_path)[fact]


@pytest.fixture
def three_files(tmp_path):
    return lm.read_text(*written(tmp_path, THREE_FILES))


def test_one_text_trains_as_it_did_under_version_1(tmp_path):
    lm.train(TEXT, tmp_path / "m", quiet=True, **TINY | {"steps": 60})
    assert_same_run(tmp_path / "m", VERSION_1, but=["training.history.held_out"])  # it validates on half as much


def test_version_1_resumes_on_the_joined_text_and_the_split_that_it_began_with(tmp_path, three_files):
    assert stored_facts(tiny.VERSION_1_FILES)["format_version"] == 1
    shutil.copy(tiny.VERSION_1_FILES, tmp_path / "m")
    for steps in (20, 30):  # the first resume stores it as version 3, and that must change nothing either
        lm.train(three_files, tmp_path / "m", resume=True, steps=steps, quiet=True)
    assert_same_run(tmp_path / "m", tiny.VERSION_1_FILES_RESUMED)


def test_version_1_keeps_its_split_where_the_files_join_as_they_always_did(tmp_path):
    cut = TEXT.index("\n", 300) + 1
    files = written(tmp_path, {"a.txt": TEXT[:cut], "b.txt": TEXT[cut:]})
    shutil.copy(VERSION_1, tmp_path / "m")
    lm.train(lm.read_text(*files), tmp_path / "m", resume=True, steps=70, quiet=True)
    lm.train(TEXT, tmp_path / "whole", quiet=True, **TINY | {"steps": 70})
    assert_same_run(tmp_path / "m", tmp_path / "whole", but=["training.history.held_out"])


@pytest.mark.parametrize(("stored", "lines"), [(tiny.VERSION_2_FILES, False), (tiny.VERSION_2_LINES, True)])
def test_version_2_resumes_as_if_it_had_never_stopped(tmp_path, three_files, stored, lines):
    assert lm.load(stored).lines == lines
    shutil.copy(stored, tmp_path / "m")
    lm.train(str(three_files), tmp_path / "m", resume=True, steps=30, quiet=True)  # the file knows the split
    lm.train(three_files, tmp_path / "whole", lines=lines, quiet=True, **TINY | {"steps": 30})
    assert_same_run(tmp_path / "m", tmp_path / "whole", but=["training.history.held_out"])
    facts = stored_facts(tmp_path / "m")
    assert (facts["format_version"], facts["file_lengths"], facts["settings"]["lines"]) == (3, [80, 80, 79], lines)


def test_version_2_resumes_with_the_repeated_lines_that_it_held_out_and_claims_no_test_loss(run):
    written(".", {"list.txt": tiny.REPEATS})
    shutil.copy(tiny.VERSION_2_REPEATS, "m")
    for steps in (20, 30):
        out = run(f"train list.txt --out m --resume --steps {steps}")[1]
    assert_same_run("m", tiny.VERSION_2_REPEATS_RESUMED)
    assert "Held-out loss" not in out and "eval` on new text" in out


def test_version_3_resumes_as_if_it_had_never_stopped(tmp_path):
    shutil.copy(tiny.VERSION_3_REPEATS, tmp_path / "m")
    lm.train(tiny.REPEATS, tmp_path / "m", resume=True, steps=30, quiet=True)
    lm.train(tiny.REPEATS, tmp_path / "whole", quiet=True, **TINY | {"steps": 30})
    assert_same_run(tmp_path / "m", tmp_path / "whole")


def test_the_same_files_in_another_order_are_another_text(tmp_path):
    shutil.copy(tiny.VERSION_2_FILES, tmp_path / "m")
    with pytest.raises(ValueError, match="same order"):
        lm.train(lm.read_text(*reversed(written(tmp_path, THREE_FILES))), tmp_path / "m", resume=True)


SPOILERS = {
    "one row": lambda array: array[..., :1] if array.ndim else array.repeat(2),  # NumPy would broadcast it
    "an extra axis": lambda array: array[None],
    "another type": lambda array: array.astype(np.int32 if array.dtype.kind == "f" else np.float32),
    "half precision": lambda array: array.astype(np.float16),
    "NaN": lambda array: np.asarray(array * np.float32("nan")),
}
PARTS = ["state.h", "state.c", "weights.head.bias", "history.loss", "history.grad_norm", "history.held_out"]
PARTS += [f"optimizer.head.bias.{part}" for part in ("step", "exp_avg", "exp_avg_sq")]


def assert_refused(run, arrays, facts, cause):
    write_checkpoint("m", facts, {name: array.copy() for name, array in arrays.items()})
    status, _, err = run("train text.txt --out m --resume --steps 61")
    assert status == 1 and err.count("\n") == 1 and "m is damaged" in err and cause in err


@pytest.mark.parametrize("part", PARTS)
def test_a_wrong_array_is_refused_in_one_line(run, part):
    arrays, name = load_file(VERSION_1), "training." + part
    for spoil in SPOILERS.values():
        assert_refused(run, arrays | {name: spoil(arrays[name])}, stored_facts(VERSION_1), part.split(".")[0])


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [("optimizer.head.bias.step", lambda step: step - 1, "step is 59"),
     ("optimizer.head.bias.exp_avg_sq", np.negative, "negative"),
     ("history.held_out", lambda checks: checks + 100, "never taken"),
     ("history.held_out", lambda checks: checks[:0], "empty")],
)  # fmt: skip
def test_so_are_numbers_that_no_run_gives(run, part, change, cause):
    arrays, name = load_file(VERSION_1), "training." + part
    assert_refused(run, arrays | {name: np.asarray(change(arrays[name]))}, stored_facts(VERSION_1), cause)


@pytest.mark.parametrize(
    "change",
    [{"rng": 5}, {"rng": {}}, {"settings": []}, {"format_version": 0}, {"format_version": "2"},
     {"format_version": 2, "file_lengths": [5, 5]}, {"format_version": 2, "file_lengths": [-1, len(TEXT) + 1]},
     {"format_version": 3, "file_lengths": None, "split_version": 0}],
    ids=str,
)  # fmt: skip
def test_so_is_wrong_json(run, change):
    assert_refused(run, load_file(VERSION_1), stored_facts(VERSION_1) | change, "")
