"""A command's folder of output. It replaces only what it wrote there itself, and nobody has changed since."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..files import write_atomically

RECORD = ".tinygrad-rnn-{}.json"  # for each command, the checksum of each file that it wrote


def check_free(folder: Path, command: str, names: Iterable[str]) -> dict[str, str]:
    """Refuse to replace a user's file. Returns the checksums of the command's own earlier output."""
    record = folder / RECORD.format(command)
    written = json.loads(record.read_bytes()) if record.is_file() else {}
    files = {path.relative_to(folder).as_posix(): path for path in [*folder.glob("*"), *folder.glob("*/results.json")]}
    own = {name: old for name, old in written.items() if name in files and _checksum(files[name].read_bytes()) == old}
    for name in names:
        if name not in own and os.path.lexists(folder / name):
            raise FileExistsError(f"{folder / name} is yours, or you have changed it. Move it, or give another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    return own


def write_folder(folder: Path, command: str, texts: Mapping[str, str]) -> None:
    """Earlier output that is not written again goes, so that no page outlives its marks."""
    checksums = check_free(folder, command, texts)
    for name in set(checksums) - set(texts):
        (folder / name).unlink()
        del checksums[name]
    try:
        for name, text in texts.items():
            data = text.encode("utf-8", "backslashreplace")
            (folder / name).parent.mkdir(exist_ok=True)
            write_atomically(folder / name, data)
            checksums[name] = _checksum(data)
    finally:
        write_atomically(folder / RECORD.format(command), json.dumps(checksums).encode())


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
