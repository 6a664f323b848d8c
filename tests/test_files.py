"""Saving, under the faults that Windows and a full disk bring. The faults are staged."""

import errno
import os
import stat
import sys

import pytest

from tinygrad_rnn import files


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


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
    files.write_atomically(old, b"new")
    assert len(refused) == times
    assert folder_of(old) == {"file": b"new"}


def test_a_file_held_open_for_good_is_kept(old, monkeypatch):
    refuse(monkeypatch, "replace", 1000)
    with pytest.raises(PermissionError, match="holds the file open"):
        files.write_atomically(old, b"new")
    assert folder_of(old) == {"file": b"old"}


def test_a_trial_file_held_open_does_not_fail_the_check(old, monkeypatch):
    refused = refuse(monkeypatch, "unlink", 1)
    files.check_writable(old)
    assert len(refused) == 1


def test_a_folder_that_denies_writes_is_asked_once(old, monkeypatch):
    refused = refuse(monkeypatch, "open", 1000)
    with pytest.raises(OSError, match="Access is denied"):
        files.check_writable(old)
    assert len(refused) == 1


def test_a_read_only_file_is_not_replaced(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything, so chmod would not do
    with pytest.raises(PermissionError, match="read-only"):
        files.write_atomically(old, b"new")
    assert folder_of(old) == {"file": b"old"}


@pytest.mark.skipif(sys.platform in ("win32", "emscripten"), reason="needs POSIX permissions")
def test_a_private_file_is_private_while_it_is_written_too(old, monkeypatch):
    modes = []
    old.chmod(0o600)
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(stat.S_IMODE(os.fstat(file).st_mode)))
    files.write_atomically(old, b"new")
    assert modes == [0o600] == [stat.S_IMODE(old.stat().st_mode)]


def test_a_missing_folder_keeps_its_kind_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder exists"):
        files.write_atomically(tmp_path / "missing" / "file", b"new")


@pytest.mark.skipif(sys.platform in ("win32", "emscripten"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_atomically(tmp_path / "pipe", b"new")
        assert reader.read() == b"new"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
