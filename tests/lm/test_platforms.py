"""The character model's commands as Windows, a pipe and a browser meet them. Windows is staged, not run."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lm.tiny import FLAGS, TEXT, THREE_FILES, after_step, steps_in, train, written
from tests.test_files import refuse
from tinygrad_rnn import lm

TRAIN = [sys.executable, "-m", "tinygrad_rnn", "train", "text.txt", "--out", "m", *FLAGS]


@pytest.mark.parametrize("name", ["texts", "texts/*.txt", "texts/?.txt", "t*ts", "**/?.txt"])
def test_a_folder_or_a_wildcard_stands_for_its_files(run, name):
    paths = [str(path) for path in written("texts", THREE_FILES)]
    assert run("train --out named", *paths, *FLAGS)[0] == 0
    assert "from 3 files" in run("train --out m", name, *FLAGS)[2]
    assert Path("m").read_bytes() == Path("named").read_bytes()
    assert run("eval m", name)[1] == run("eval m", *paths)[1] != ""


def test_a_folder_gives_its_txt_files_at_any_depth_and_says_what_it_left_out(run):
    texts = {"z.txt": TEXT, "deep/a.TXT": "Ann", "b.txt": "", "notes.md": "no", ".hidden.txt": "no", ".git/x.txt": "no"}
    written("book [1]", texts)
    assert lm.read_text("book [1]") == lm.read_text("book [1]/d*", "book [1]/*.txt") == "Ann\n" + TEXT
    assert f"Left out: 1, such as {Path('book [1]/notes.md')}" in run("train 'book [1]'", *FLAGS)[2]
    assert "Left out: 1" in run("eval old 'book [1]'")[2]
    assert run("train 'book [1]' --quiet --overwrite", *FLAGS) == (0, "", "")


def test_the_last_line_of_a_file_does_not_run_into_the_next_file(tmp_path):
    paths = written(tmp_path, {"1": "ann\nbob", "2": "cy\ndee\n", "3": "eve"})
    assert lm.read_text(*paths) == "ann\nbob\ncy\ndee\neve"


@pytest.mark.parametrize("line", ["train *.html --out page.html --overwrite", "cells old *.html --out page.html"])
def test_a_text_that_a_wildcard_names_is_not_written_over(run, line):
    written(".", {"page.html": TEXT})
    assert "named twice" in run(line)[2] and lm.read_text("page.html") == TEXT


def hold_open(monkeypatch, name, tries):
    """Make the first so many tries to replace the file fail, as they do on Windows while a program has it open."""
    replace, refusals = os.replace, iter(range(tries))

    def refusing(source, target):
        if Path(target).name == name and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr("time.sleep", lambda _: None)


@pytest.mark.parametrize(("tries", "complaints"), [(1, 0), (14, 2)])  # a save tries 7 times
def test_a_run_goes_on_while_its_file_is_held_open(run, monkeypatch, tries, complaints):
    hold_open(monkeypatch, "m", tries)
    status, _, err = run("train text.txt --out m --quiet --cell rnn", *FLAGS, "--steps", "201")  # saves every 100
    assert (status, err.count("Training goes on"), steps_in("m")) == (0, complaints, 201)


def test_a_run_whose_file_is_never_let_go_is_saved_beside_it(run, monkeypatch):
    hold_open(monkeypatch, "m.st", 99)
    Path("m-step-12.st").write_text("mine")
    status, _, err = run("train text.txt --out m.st --quiet", *FLAGS)
    assert status == 1 and "saved as m-step-12-again.st" in err
    assert steps_in("m-step-12-again.st") == 12 and Path("m-step-12.st").read_text() == "mine"


def test_a_trial_file_held_open_does_not_stop_a_command(run, monkeypatch):
    refused = refuse(monkeypatch, "unlink", 1)
    assert run("cells old text.txt")[0] == 0 and len(refused) == 1


@pytest.mark.parametrize("line", ["train text.txt", "cells old"])
def test_a_folder_that_denies_writes_is_an_error_at_the_first_try(run, monkeypatch, line):
    with monkeypatch.context() as patch:
        tried = refuse(patch, "open", 1000)
        status, out, err = run(line)
    assert (status, out, len(tried)) == (1, "", 1) and "Access is denied. Choose a folder" in err


@pytest.mark.native
def test_a_run_whose_reader_has_left_finishes_and_saves(run, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    status = subprocess.run(TRAIN, stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert (status, steps_in("m")) == (0, 12)


@pytest.mark.parametrize("code_page", ["cp1252", "cp949", "ascii"])
def test_no_code_page_stops_training_or_sampling(run, monkeypatch, code_page):
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(sys, stream, io.TextIOWrapper(io.BytesIO(), code_page))
    train("é한", quiet=False)
    assert run("sample é한 --prompt é한")[0] == 0
    printed = sys.stdout.buffer.getvalue().decode(code_page)
    assert r"Saved \xe9\ud55c" in printed and "é한".encode(code_page, "backslashreplace").decode(code_page) in printed
    assert b"--- step 12 ---" in sys.stderr.buffer.getvalue()


@pytest.mark.native
def test_only_checkpoints_need_safetensors(tmp_path):
    program = """
import sys
sys.modules["safetensors"] = None
from tinygrad_rnn import lm
model = lm.CharModel(lm.Vocabulary("ab"), hidden_size=2)
print(len(lm.generate(model, length=7)), lm.evaluate(model, "abab") > 0, "<html" in lm.cells_page(model, "abab"))
lm.train("ab" * 1000, "m")
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "7 True True\n" and result.stderr.endswith("pip install safetensors\n")
    assert "parameters" not in result.stderr and not os.listdir(tmp_path)  # it failed before training


@pytest.mark.native
def test_a_second_run_to_the_same_file_is_refused(run, monkeypatch):
    second = []
    after_step(monkeypatch, 3, lambda _: second.append(subprocess.run([*TRAIN, "--overwrite"], capture_output=True)))
    train("m", steps=7)
    assert second[0].returncode == 1 and b"Another training run is writing m" in second[0].stderr
    assert steps_in("m") == 7 and sorted(os.listdir()) == ["m", "old", "text.txt"]


def test_a_lock_holds_one_file_and_only_while_its_run_lasts(run, monkeypatch):
    def meanwhile(_):
        for flag in ("", "--resume", "--overwrite"):
            assert "Another training run" in run(f"train text.txt --out {Path('m').resolve().as_posix()} {flag}")[2]
        train("other", steps=1)

    Path(".tinygrad-rnn-m.lock").touch()  # as a run that was killed leaves it
    Path(".m.lock").write_text("mine")
    after_step(monkeypatch, 3, meanwhile)
    train("m", steps=3)
    train("m", resume=True)
    assert sorted(os.listdir()) == [".m.lock", "m", "old", "other", "text.txt"]
    assert Path(".m.lock").read_text() == "mine"
