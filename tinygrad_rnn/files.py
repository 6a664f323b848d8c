"""Writing a file so that nothing is lost on the way. Every file that the library saves goes through here."""

import hashlib
import itertools
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)  # seconds, between tries at a file that another program holds open


def check_writable(path: Path) -> None:
    """Fail now, not after an hour of training."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"Cannot write {path}: it is a folder, a device or a read-only file. Choose another name.")
    # Not `tempfile`: on Windows it takes a refusal for a name in use, and tries two billion more.
    trial = _unused_name_beside(path.resolve())
    try:
        trial.touch(exist_ok=False)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is yours.") from None
    _discard(trial)


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is also an input, or another output. A None stands for no file."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice, and writing it would destroy it. Choose another name.")
        taken.add(path.resolve())


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens meanwhile, `path` holds either all of its old content or all of the new."""
    if path.exists() and not path.is_file():  # a pipe or a device has no content to keep, and must not be replaced
        path.write_bytes(data)
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another name.")
    path = path.resolve()  # write through a link, not over it
    unfinished = _unused_name_beside(path)
    try:
        with unfinished.open("xb") as file:
            if path.exists():
                unfinished.chmod(path.stat().st_mode)  # first, so that a private file is never open to others
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace_patiently(unfinished, path)
    except OSError as error:
        remedy = "Check that its folder exists, is yours and has room, and that no program holds the file open"
        raise type(error)(
            f"Cannot write {path}: {error.strerror}. {remedy}. Any earlier version is unchanged."
        ) from None
    finally:
        _discard(unfinished)


def save_unnamed(save: Callable[[Path], object], wanted: Path, command: str) -> Path:
    """For an .svg or .html file whose name a command chose, and not its user. Returns the path that `save` wrote.

    The file ends in a comment with its checksum, by which the command knows its own unchanged output.
    Any other file keeps its name, and this one takes the next: demo-2.html.
    """

    def stamped(content: bytes) -> bytes:
        return content + f"<!-- tinygrad-rnn {command} {hashlib.sha256(content).hexdigest()} -->\n".encode()

    def is_own_output(path: Path) -> bool:
        data = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b""
        return data == stamped(data.rpartition(b"<!--")[0])

    path, numbers = wanted, itertools.count(2)
    while os.path.lexists(path) and not is_own_output(path):
        path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
    save(path)
    write_atomically(path, stamped(path.read_bytes()))
    return path


def _unused_name_beside(path: Path) -> Path:
    """With the same suffix, since JupyterLite fixes a file's type when it is made, and keeps it through a rename."""
    return path.with_name(f".tinygrad-rnn-{os.urandom(8).hex()}{path.suffix}")


def _replace_patiently(source: Path, target: Path) -> None:
    """Windows refuses while either file is open elsewhere, and a virus scanner opens every new file for a moment."""
    for pause in PAUSES:
        try:
            os.replace(source, target)
            return
        except PermissionError:
            time.sleep(pause)
    os.replace(source, target)


def _discard(path: Path) -> None:
    with suppress(OSError):  # it is gone already, or held open; neither is a reason to stop
        path.unlink()
