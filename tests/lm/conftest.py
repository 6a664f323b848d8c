import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.lm.tiny import TEXT, VERSION_1, read_checkpoint, train, write_checkpoint
from tinygrad_rnn.cli import main
from tinygrad_rnn.lm import progress


@pytest.fixture(autouse=True)
def short_samples(monkeypatch):
    """At their full length, the samples take longer than the training."""
    monkeypatch.setattr(progress, "SAMPLE_LENGTH", 5)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that has a text and a model. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_bytes(TEXT.encode())
    shutil.copy(VERSION_1, "old")

    def run(line, *more):
        try:
            status = main([*shlex.split(line), *more])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def twins(tmp_path_factory):
    """A model of lines that knows two names by heart. Two are too few for --lines, so it is marked so afterwards."""
    path = tmp_path_factory.mktemp("twins") / "m"
    text = "".join(np.random.default_rng(0).permutation(["abcde\n", "vwxyz\n"] * 40))
    train(path, text, lines=False, hidden=16, window=12, steps=100, lr=0.05)
    facts, arrays = read_checkpoint(path)
    facts["settings"]["lines"] = True
    write_checkpoint(path, facts, arrays)
    return path
