"""Writing a file so that nothing is lost on the way."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def check_writable(path: Path) -> None:
    """Fail now, not after an hour of training."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"Cannot write {path}: it is a folder, a device or a read-only file. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is yours.") from None


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice, and writing it would destroy it. Choose another name.")
        taken.add(path.resolve())


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens meanwhile, `path` holds either all of its old content or all of the new."""
    path = path.resolve()  # write through a link, not over it
    unfinished = path.with_name(f".tinygrad-rnn-{os.urandom(8).hex()}.tmp")
    try:
        with unfinished.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            unfinished.chmod(path.stat().st_mode)
        unfinished.replace(path)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Any earlier version is unchanged.") from None
    finally:
        unfinished.unlink(missing_ok=True)
