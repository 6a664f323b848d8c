"""One training run to a checkpoint at a time."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def reserved(checkpoint: Path) -> Iterator[None]:
    """Refuse a second run that wants this checkpoint.

    The lock is the operating system's, so it ends with the process, however that ends. It is taken on an
    empty file beside the checkpoint, because every save replaces the checkpoint itself.
    """
    target = checkpoint.resolve()
    marker = target.with_name(f".{target.name}.lock")
    file = marker.open("ab")
    if not _try_to_lock(file):
        file.close()
        raise FileExistsError(f"Another training run is writing {checkpoint}. Wait for it to end, or change --out.")
    try:
        yield
    finally:
        file.close()
        with suppress(OSError):  # a marker that is left behind stops nobody
            marker.unlink()


def _try_to_lock(file: BinaryIO) -> bool:
    """False if another run has the lock. Where the file system has no locks, training goes ahead without one."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        elif sys.platform != "emscripten":  # a browser tab is one process
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
