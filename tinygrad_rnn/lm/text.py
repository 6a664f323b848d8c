"""Files to one clean string."""

import hashlib
import sysconfig
import unicodedata
from os import PathLike
from pathlib import Path

MAX_BYTES = 200_000_000  # in all the files together
LIBRARY_CHARACTERS = 1_000_000


def read_text(*paths: str | PathLike[str], encoding: str = "utf-8") -> str:
    """The files' texts, each `cleaned`, one after another."""
    files = [Path(path) for path in paths]
    if missing := [file for file in files if not file.exists() or file.is_dir()]:
        raise FileNotFoundError(f"There is no file {missing[0]}. Name text files; for a folder's, write FOLDER/*.txt.")
    _check_size(sum(file.stat().st_size for file in files))
    texts, size = [], 0
    for file in files:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1 - size)  # a pipe does not tell its size beforehand
        _check_size(size := size + len(data))
        texts.append(cleaned(_decoded(data, file, encoding)))
    if not any(texts):
        raise ValueError(f"There is no text in {', '.join(map(str, files))}: it is empty.")
    return "".join(texts)


def cleaned(text: str) -> str:
    """The same however it was saved: no byte order mark, \\n for line ends, and accents composed (NFC)."""
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def fingerprint(text: str) -> str:
    """Tells one text from another, so that a run is never resumed on the wrong one."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def library_source() -> str:
    """A text that every Python has: the first million characters of its standard library's public modules."""
    folder, text = Path(sysconfig.get_path("stdlib")), ""
    for module in sorted(folder.glob("[a-z]*.py")):
        text += cleaned(module.read_text("utf-8"))
        if len(text) >= LIBRARY_CHARACTERS:
            break
    if not text:
        raise FileNotFoundError(f"This Python keeps no source code in {folder}. Name a text file to train on.")
    return text[:LIBRARY_CHARACTERS]


def _decoded(data: bytes, file: Path, encoding: str) -> str:
    advice = "If it is text, give its encoding: --encoding utf-16, cp1252 or cp949, for example."
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"Python knows no text encoding {encoding!r}. Try --encoding utf-16 or cp1252.") from None
    except UnicodeError as error:
        raise ValueError(f"{file} is not {encoding} text ({error}). {advice}") from None
    if "\0" in text:
        raise ValueError(f"{file} has NUL characters when read as {encoding}, and text has none. {advice}")
    return text


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"The text is over the limit of {MAX_BYTES:,} bytes. Use a part of it.")
