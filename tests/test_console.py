"""The command and the lessons, when their output goes through a Windows code page or into a pipe that closes."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.lm.tiny import VERSION_1
from tinygrad_rnn import cli, lm

EXAMPLES = Path(__file__).parents[1] / "examples"
COMMAND = [sys.executable, "-m", "tinygrad_rnn"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("code_page", "shown"), [("cp1252", r"Drew \uadf8é.dot"), ("cp949", r"Drew 그\xe9.dot")])
def test_the_command_escapes_what_the_code_page_lacks(code_page, shown, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), code_page))
    assert cli.main(["draw", "--steps", "1", "--out", "그é.dot"]) == 0
    assert sys.stdout.buffer.getvalue().decode(code_page).strip() == shown


def test_so_does_every_lesson():
    assert all("from common import" in lesson.read_text("utf-8") for lesson in EXAMPLES.glob("[0-9]*.py"))
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    program = [sys.executable, "-B", "-c", r"import common; print('\u03a3 dW')"]
    assert subprocess.check_output(program, cwd=EXAMPLES, env=environment).strip() == rb"\u03a3 dW"


@pytest.mark.parametrize("arguments", [["sample", str(VERSION_1)], ["--help"]])
def test_a_closed_pipe_ends_the_command_quietly(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (OSError(errno.EINVAL, "Invalid argument"), 141),
        (OSError(errno.EINVAL, "Invalid argument", "what?.txt"), 1),
        (OSError(errno.ENOSPC, "No space left on device"), 1),
    ],
)
def test_windows_has_its_own_error_for_a_closed_pipe(error, status, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "dup2", Mock())  # or the command would silence pytest's own output
        patch.setattr(lm, "load", Mock(side_effect=error))
        assert cli.main(["sample", "model"]) == status
