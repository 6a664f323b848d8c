"""Which files a name stands for. Windows' shells leave wildcards to the program, so we expand them ourselves."""

import glob
from collections.abc import Iterable
from os import PathLike
from pathlib import Path


def text_files(names: Iterable[str | PathLike[str]]) -> list[Path]:
    """A file stands for itself, a folder for the .txt files under it, and a pattern with * or ? for its matches."""
    return [file for name in names for file in _expanded(Path(name))]


def others_in(folder: Path) -> list[Path]:
    """The files under a folder that naming it leaves out."""
    return [file for file in _under(folder) if not _is_txt(file)]


def _expanded(path: Path) -> list[Path]:
    if path.is_dir():
        files = _txt_under(path)
        if not files:
            raise FileNotFoundError(
                f'The folder {path} has no .txt files. For another kind, give a pattern such as "{path / "*.md"}".'
            )
        return files
    if path.exists():
        return [path]
    matched: set[Path] = set()
    for match in _matches(str(path).replace("[", "[[]")):  # glob's way to say that [ is a plain character
        matched.update(_txt_under(match) if match.is_dir() else [match])
    if not matched:
        raise FileNotFoundError(f"There is no file {path}. Check the name, and that you are in the right folder.")
    return sorted(matched, key=Path.as_posix)


def _txt_under(folder: Path) -> list[Path]:
    return [file for file in _under(folder) if _is_txt(file)]


def _is_txt(file: Path) -> bool:
    return file.suffix.lower() == ".txt"


def _under(folder: Path) -> list[Path]:
    """In the same order on every system."""
    found = _matches(glob.escape(str(folder)) + "/**/*")
    return sorted((path for path in found if path.is_file()), key=Path.as_posix)


def _matches(pattern: str) -> list[Path]:
    """Hidden files are left out, as a shell leaves them out."""
    return [Path(match) for match in glob.glob(pattern, recursive=True)]
