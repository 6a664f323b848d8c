"""The character model at its limits and intervals, which are set lower here so that a tiny run reaches them."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.lm.tiny import FLAGS, TEXT, VERSION_1, after_step, steps_in, train
from tinygrad_rnn import lm
from tinygrad_rnn.lm import evaluation, generation, page, settings, training
from tinygrad_rnn.lm import text as texts
from tinygrad_rnn.nn import functional as F


@pytest.mark.parametrize(("value", "step"), [(np.nan, 6), (1e30, 8)], ids=["between saves", "just before a save"])
def test_a_diverged_run_leaves_the_last_good_file_and_its_plot(tmp_path, monkeypatch, value, step):
    def spoil(parameters):
        *_, head_weight, _ = parameters
        head_weight.data = head_weight.data * value

    monkeypatch.setattr(training, "SAVE_EVERY", 4)
    after_step(monkeypatch, step, spoil)
    with pytest.raises(ValueError, match=rf"diverged after step {step}.*Lower --lr.*at step 4"):
        train(tmp_path / "m", plot=tmp_path / "history.svg")
    assert steps_in(tmp_path / "m") == 4
    assert "gradient norm" in (tmp_path / "history.svg").read_text("utf-8")
    train(tmp_path / "m", resume=True, steps=5)


@pytest.mark.parametrize(("cell", "layers", "embedding"), [("rnn", 1, 0), ("gru", 2, 5), ("lstm", 3, 4)])
def test_the_limits_count_what_the_model_really_has(tmp_path, monkeypatch, cell, layers, embedding):
    chosen = {"cell": cell, "layers": layers, "hidden": 7, "embedding": embedding}
    trained = partial(train, tmp_path / "m", "abc" * 20, steps=1, overwrite=True, **chosen)
    parameters = sum(weight.numel() for weight in trained().parameters())
    activations = 6 * 3 * (embedding + layers * 7 + 3)
    for limit, count in [("MAX_ACTIVATIONS", activations), ("MAX_PARAMETERS", parameters)]:
        monkeypatch.setattr(settings, limit, count - 1)
        with pytest.raises(ValueError, match=f" {count:,} "):
            trained()
        monkeypatch.setattr(settings, limit, count)
    trained()  # at both limits, and past neither


def test_scoring_and_prompts_do_not_depend_on_the_size_of_a_piece_or_on_dropout(monkeypatch):
    model = lm.CharModel(lm.Vocabulary(TEXT), hidden_size=8, dropout=0.5).eval()
    ids = model.vocabulary.encode(TEXT[:50]).astype(int)
    logits, _ = model(ids)
    model.train()
    monkeypatch.setattr(evaluation, "PIECE", 7)
    monkeypatch.setattr(generation, "PIECE", 7)
    for end in (43, 44, 45):  # the last piece predicts 7 characters, 1 and 2
        assert lm.evaluate(model, TEXT[:end]) == pytest.approx(F.cross_entropy(logits[: end - 1], ids[1:end]).item())
    following = [lm.generate(model, TEXT[:end], 1, beam=1) for end in range(1, 51)]
    assert "".join(following) == model.vocabulary.decode(logits.argmax(1))
    assert model.training


def test_the_size_limit_counts_all_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "MAX_BYTES", 10)
    (file := tmp_path / "text").write_text("12345")
    assert lm.read_text(file, file) == "12345\n12345"
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        lm.read_text(file, file, file)


@pytest.mark.skipif(sys.platform != "linux", reason="names a pipe by /dev/fd")
def test_a_pipe_is_read_whole_or_refused_and_never_cut_short(tmp_path, monkeypatch):
    def read_file_then_pipe(data):
        reader, writer = os.pipe()
        with open(reader, "rb"):
            os.write(writer, data)
            os.close(writer)
            return lm.read_text(file, f"/dev/fd/{reader}")

    monkeypatch.setattr(texts, "MAX_BYTES", 10)
    (file := tmp_path / "text").write_text("1234")
    assert read_file_then_pipe(b"abcdef") == "1234\nabcdef"
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        read_file_then_pipe(b"abcdefg")


def test_with_no_file_it_learns_from_the_standard_library(run, monkeypatch):
    monkeypatch.setattr(page, "READ", 500)
    monkeypatch.setattr(page, "WRITTEN", 50)
    assert run("train --quiet", *FLAGS)[0] == run("cells model.safetensors")[0] == 0
    assert set("def __init__(self):") <= set(lm.load("model.safetensors").vocabulary.characters)
    assert "500 characters of the text" in Path("cells.html").read_text("utf-8")
    assert run("cells old")[0] == 0
    assert "50 characters of its own writing" in Path("cells.html").read_text("utf-8")


def test_a_large_model_reads_and_shows_fewer_characters(monkeypatch):
    monkeypatch.setattr(page, "MAX_VALUES_READ", 16 * 40)  # the model has 8 units of h, and 8 of tanh(c)
    monkeypatch.setattr(page, "MAX_VALUES_SHOWN", 16 * 10)
    html = lm.cells_page(lm.load(VERSION_1), TEXT)
    assert "read 40 characters" in html and "characters 21 to 30." in html
    assert "ranked on the first 20 and scored on the other 20" in html


def test_a_line_that_does_not_end_is_left_out_unless_it_is_the_only_one(twins, monkeypatch):
    monkeypatch.setattr(generation, "MAX_OVERRUN", 2)
    model = lm.load(twins)
    assert lm.generate(model, "a", 6, beam=1) == "bcde\n"
    assert lm.generate(model, "a", 1, beam=1) == "b"
