"""Files to one clean string."""

import hashlib
import sysconfig
import unicodedata
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from .paths import text_files

MAX_BYTES = 200_000_000  # in all the files together
LIBRARY_CHARACTERS = 1_000_000


class JoinedFiles(str):
    """The texts of several files as one string, which remembers the files so that `train` can hold out from each."""

    lengths: list[int]  # the characters of each file in this string
    own_lengths: list[int]  # the same, without a line end that joining added

    def end_to_end(self) -> str:
        """The files with nothing between them."""
        files, start = [], 0
        for length, own_length in zip(self.lengths, self.own_lengths, strict=True):
            files.append(self[start : start + own_length])
            start += length
        return "".join(files)


def read_text(*paths: str | PathLike[str], encoding: str = "utf-8") -> str:
    """The files' texts as one clean string, each starting on a new line.

    A folder stands for the .txt files under it, and a name with * or ? for its matches.
    Given this string unchanged, `train` holds out a tenth of each file.
    """
    files = text_files(paths)
    _check_size(sum(file.stat().st_size for file in files))
    texts, size = [], 0
    for file in files:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1 - size)  # a pipe does not tell its size beforehand
        size += len(data)
        _check_size(size)
        text = cleaned(_decoded(data, file, encoding))
        if text:
            texts.append(text)
    if not texts:
        raise ValueError(f"There is no text in {', '.join(map(str, paths))}: it is empty.")
    return texts[0] if len(texts) == 1 else _joined(texts)


def _joined(texts: list[str]) -> JoinedFiles:
    parts = [text if text.endswith("\n") else text + "\n" for text in texts[:-1]]
    parts.append(texts[-1])
    joined = JoinedFiles("".join(parts))
    joined.lengths = [len(part) for part in parts]
    joined.own_lengths = [len(text) for text in texts]
    return joined


def cleaned(text: str) -> str:
    """The same however it was saved: no byte order mark, \\n for line ends, and accents composed (NFC)."""
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def filled_lines(text: str) -> list[str]:
    """The lines that are not blank, without the white space at their ends."""
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def as_lines(lines: Iterable[str]) -> str:
    """Lines as a model of lines reads them: with a line end before the first, as there is before every other."""
    return "\n".join(["", *lines, ""])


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
