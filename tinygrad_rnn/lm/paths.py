"""Which files a name stands for. Windows' shells leave wildcards to the program, so we expand them ourselves."""

import glob
from collections.abc import Iterable
from os import PathLike
from pathlib import Path


def text_files(names: Iterable[str | PathLike[str]]) -> list[Path]:
    """A file stands for itself, a folder for the .txt files under it, and a pattern with * or ? for its matches."""
    return [file for name in names for file in _expanded(Path(name))]


def files_under(folder: Path, txt: bool) -> list[Path]:
    """Either its .txt files or its others, in the same order on every system."""
    found = _matches(glob.escape(str(folder)) + "/**/*")
    return [path for path in found if path.is_file() and (path.suffix.lower() == ".txt") == txt]


def _expanded(path: Path) -> list[Path]:
    matches = [path] if path.exists() else _matches(str(path).replace("[", "[[]"))  # [ is a plain character here
    files = {file for match in matches for file in (files_under(match, txt=True) if match.is_dir() else [match])}
    if not files and path.is_dir():
        raise FileNotFoundError(
            f'The folder {path} has no .txt files. For another kind, give a pattern such as "{path / "*.md"}".'
        )
    if not files:
        raise FileNotFoundError(f"There is no file {path}. Check the name, and that you are in the right folder.")
    return sorted(files, key=Path.as_posix)


def _matches(pattern: str) -> list[Path]:
    """Hidden files are left out, as a shell leaves them out."""
    return sorted(map(Path, glob.glob(pattern, recursive=True)), key=Path.as_posix)
