import shlex
import shutil
from pathlib import Path

import pytest

from tests.lm.tiny import TEXT, VERSION_1
from tinygrad_rnn.cli import main
from tinygrad_rnn.lm import progress


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that has a text and a model. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "SAMPLE_LENGTH", 5)  # the samples take longer than the training
    Path("text.txt").write_bytes(TEXT.encode())
    shutil.copy(VERSION_1, "old")

    def run(line, *more):
        try:
            status = main([*shlex.split(line), *more])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
