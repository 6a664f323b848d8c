import math
import re
import subprocess
import sys
import unicodedata
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.lm.tiny import FLAGS, NAMES, TEXT
from tinygrad_rnn import lm

DOCS = (Path(__file__).parents[2] / "docs" / "character-model.md").read_text("utf-8")


def test_train_shows_its_progress_and_eval_agrees_with_it(run):
    status, out, err = run("train text.txt --out m --plot history.png", *FLAGS)
    assert status == 0 and all(word in err for word in ("loss", "grad", "step/s", "12/12"))
    assert re.findall(r"--- step (\d+) ---", err) == ["3", "5", "8", "10", "12"]  # as each fifth ends
    assert Path("history.png").read_bytes().startswith(b"\x89PNG")
    Path("tail.txt").write_bytes(TEXT[len(TEXT) * 19 // 20 :].encode())
    scored = run("eval m tail.txt")[1]
    assert out.endswith(scored)
    nats, bits, perplexity = map(float, re.fullmatch(r"(\S+) nats/char, (\S+) bits/char, \w+ (\S+)\n", scored).groups())
    assert (bits, perplexity) == pytest.approx((nats / math.log(2), math.exp(nats)), rel=2e-3)


@pytest.mark.native
def test_another_process_and_a_messy_copy_of_the_text_give_the_same_file(run):
    Path("messy.txt").write_bytes(unicodedata.normalize("NFD", TEXT).replace("\n", "\r\n").encode("utf-8-sig"))
    subprocess.run(
        [sys.executable, "-m", "tinygrad_rnn", "train", "messy.txt", "--out", "m", "--quiet", *FLAGS], check=True
    )
    assert run("train text.txt --out old --overwrite --quiet", *FLAGS) == (0, "", "")
    assert Path("m").read_bytes() == Path("old").read_bytes()


def test_cells_replaces_its_own_page_and_no_other_that_it_was_not_told_to(run):
    Path("cells.html").write_text("mine")
    assert ["Saved cells-2.html" in run("cells old text.txt")[1] for _ in range(2)] == [True, True]
    assert Path("cells.html").read_text() == "mine"
    assert run("cells old text.txt --out cells.html")[0] == 0 and Path("cells.html").read_bytes() != b"mine"


def test_sample(run):
    def text(flags):
        status, out, _ = run("sample old --prompt Ann --length 30 " + flags)
        assert status == 0 and out.startswith("Ann") and len(out) == 3 + 30 + 1
        return out

    assert text("--seed 1") == text("--seed 1") != text("--seed 2")
    assert text("--greedy") == text("--beam 1") == text("--top-k 1") == text("--temperature 1e-6")
    model = lm.load("old")
    assert lm.evaluate(model, text("--beam 500")[:-1]) < lm.evaluate(model, text("--greedy")[:-1])


MISTAKES = {
    "train nowhere.txt": "no file nowhere.txt",
    "train pictures": "no .txt files",
    "train *.md": "no file *.md",
    "train empty.txt": "empty",
    "train short.txt --batch 4 --window 8": "at least 37",
    "train latin.txt": "--encoding",
    "train wide.txt": "--encoding",
    "train text.txt --encoding klingon": "--encoding",
    "train huge.txt": "limit of 200,000,000",
    "train text.txt --out old": "--overwrite",
    "train text.txt --out text.txt --overwrite": "named twice",
    "train text.txt --out nowhere/m": "Cannot write nowhere",
    "train text.txt --out . --overwrite": "folder",
    "train text.txt --plot history.doc": ".png",
    "train text.txt --plot nowhere/history.png": "Cannot write nowhere",
    "train text.txt --resume": "no file model.safetensors",
    "train text.txt --out old --resume --hidden 9": "--hidden 8, not 9",
    "train text.txt --out old --resume --steps 3": "at step 60",
    "train short.txt --out old --resume": "another text",
    "train text.txt --steps -1": "--steps",
    "train text.txt --lr nan": "--lr",
    "train text.txt --dropout 1": "--dropout",
    "train text.txt --batch 2 --hidden 4096 --layers 9": "parameters, and the limit",
    "train --batch 500 --window 1000": "Lower --window",
    "train text.txt --batch 2 --lr 1000 --quiet --out old --overwrite": "Lower --lr",
    "train text.txt --out old --resume --lines": "trained with --no-lines",
    "train short.txt --lines": "only 1",
    "train text.txt --lines": "only 6",
    "train names.txt": "at least 1,601 to train on",
    "sample old --prompt q": "'q'",
    "sample old --temperature 0": "--temperature",
    "sample old --beam 0": "--beam",
    "sample old --greedy --beam 2": "not allowed",
    "sample old --beam 2 --top-k 3": "Leave out",
    "sample text.txt": "not a safetensors file",
    "sample foreign": "another program",
    "eval old short.txt": "never seen 'x'",
    "eval old one.txt": "at least 2",
    "cells old short.txt": "never seen 'x'",
    "cells old one.txt": "at least 2",
    "cells old text.txt --out old": ".html",
}


@pytest.mark.parametrize(("line", "message"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_gets_one_line_and_harms_no_file(run, line, message):
    files = {"empty": b"", "one": b"A", "short": b"Annex", "latin": b"caf\xe9", "wide": "Ann".encode("utf-16-le")}
    for name, data in files.items():
        Path(name + ".txt").write_bytes(data)
    Path("names.txt").write_text("\n".join(NAMES))
    with open("huge.txt", "wb") as huge:
        huge.truncate(200_000_001 if "huge" in line else 0)
    Path("pictures").mkdir()
    save_file({"weight": np.zeros(2)}, "foreign")
    before = {file: file.stat().st_mtime_ns for file in Path().iterdir()}
    status, out, err = run(line)
    assert status and not out and message in err and err.count("\n") == 1
    assert {file: file.stat().st_mtime_ns for file in Path().iterdir()} == before


def test_the_documented_commands_parse(run, monkeypatch):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", DOCS, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^tinygrad-rnn ([^#\n]*)", blocks, re.MULTILINE)
    parsed = []

    def parse_and_stop(parser, arguments, parse=ArgumentParser.parse_args):
        parsed.append(parse(parser, arguments))
        sys.exit(0)

    monkeypatch.setattr(ArgumentParser, "parse_args", parse_and_stop)
    assert [run(line) for line in lines] == [(0, "", "")] * len(lines)
    assert len(parsed) == len(lines) >= 4


def test_the_documented_defaults_are_the_real_ones(run):
    defaults = re.findall(r"(--[\w-]+) [NX] [^()]*\(default: (\S+)\)", " ".join(run("train --help")[1].split()))
    assert len(defaults) == 11
    for flag, default in defaults:
        assert f"| `{flag}` | {default} |" in DOCS
