"""Saving, under the faults that Windows and a full disk bring. The faults are staged."""

import errno
import os
import stat
import sys

import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import viz

FIGURE = viz.graph(tr.ones(1, requires_grad=True).exp())
NEW = FIGURE.source.encode()


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    (tmp_path / "file.dot").write_bytes(b"old")
    return tmp_path / "file.dot"


def refuse(monkeypatch, name, times):
    """Make os.<name> refuse so many calls. Returns the list of calls that it refused."""
    real, refused = getattr(os, name), []

    def refusing(*arguments, **options):
        if len(refused) == times:
            return real(*arguments, **options)
        refused.append(arguments)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, name, refusing)
    return refused


def folder_of(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


@pytest.mark.parametrize("times", [1, 5])
def test_a_file_held_open_for_a_moment_is_saved(old, times, monkeypatch):
    refused = refuse(monkeypatch, "replace", times)
    FIGURE.save(old)
    assert len(refused) == times
    assert folder_of(old) == {"file.dot": NEW}


def test_a_file_held_open_for_good_is_kept(old, monkeypatch):
    refuse(monkeypatch, "replace", 1000)
    with pytest.raises(PermissionError, match="holds the file open"):
        FIGURE.save(old)
    assert folder_of(old) == {"file.dot": b"old"}


def test_a_read_only_file_is_not_replaced(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything, so chmod would not do
    with pytest.raises(PermissionError, match="read-only"):
        FIGURE.save(old)
    assert folder_of(old) == {"file.dot": b"old"}


@pytest.mark.skipif(sys.platform in ("win32", "emscripten"), reason="needs POSIX permissions")
def test_a_private_file_is_private_while_it_is_written_too(old, monkeypatch):
    modes = []
    old.chmod(0o600)
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(stat.S_IMODE(os.fstat(file).st_mode)))
    FIGURE.save(old)
    assert modes == [0o600] == [stat.S_IMODE(old.stat().st_mode)]


def test_a_missing_folder_keeps_its_kind_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder exists"):
        FIGURE.save(tmp_path / "missing" / "file.dot")


@pytest.mark.skipif(sys.platform in ("win32", "emscripten"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.dot")
    with open(os.open(tmp_path / "pipe.dot", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        FIGURE.save(tmp_path / "pipe.dot")
        assert reader.read() == NEW
    assert stat.S_ISFIFO((tmp_path / "pipe.dot").stat().st_mode)
