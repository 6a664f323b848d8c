"""Find each student's work among the files that were handed in, and read its code."""

import ast
import json
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path, PurePosixPath

SUFFIXES = ".py", ".ipynb"
MAX_FILES, MAX_BYTES = 200, 20_000_000  # of code and notebooks, in one submission
_NOT_WORK = re.compile(r"(^|/)(\.|__MACOSX/|site-packages/)")


@dataclass
class Work:
    """One file to mark."""

    file: str  # as the lecturer sees it
    cells: dict[str, str]  # by what a report calls them. A .py file is one cell
    modules: dict[str, bytes]  # the .py files beside it, which it may import


def collect(submissions: Path, hand_out: Path, wanted: list[str]) -> tuple[dict[str, list[Work]], list[str]]:
    """Each student's work, and a sentence on each entry that holds none. Work defines one of the `wanted` names."""
    untouched = [work.cells for work in _readable(hand_out, [])]
    definition = re.compile(rf"^((def|class) +)?({'|'.join(wanted)})\b", re.MULTILINE)
    students: dict[str, list[Work]] = defaultdict(list)
    names: dict[str, str] = {}  # Kim and kim are one student, as they are one file on Windows
    notices: list[str] = []
    for entry in [submissions] if submissions.is_file() else sorted(submissions.iterdir()):
        student = unicodedata.normalize("NFC", entry.name if entry.is_dir() else entry.stem)
        try:
            found = _readable(entry, notices)
        except (ValueError, OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            notices.append(f"Not marked: {entry.name}: {error}")
            continue
        if len(found) > 1:  # a student may send the whole hand-out back, and their work is what they changed
            found = [work for work in found if any(map(definition.search, work.cells.values()))]
            found = [work for work in found if work.cells not in untouched] or found[:1]
        if found:
            students[names.setdefault(student.casefold(), student)] += found
        elif not any(notice.startswith(f"Not marked: {entry.name}:") for notice in notices):
            notices.append(f"Not marked: {entry.name}: it holds no .py file or notebook with {' or '.join(wanted)}.")
    return students, notices


def _readable(entry: Path, notices: list[str]) -> list[Work]:
    """The entry's .py files and notebooks. Each that cannot be read gets a notice."""
    sources, found = _sources(entry), []
    for name, data in sources.items():
        file = name if name == entry.name else f"{entry.name}/{name}"
        beside = [path for path in map(PurePosixPath, sources) if path.parent == PurePosixPath(name).parent]
        modules = {path.name: sources[str(path)] for path in beside if re.fullmatch(r"\w+\.py", path.name)}
        try:
            found.append(Work(file, _cells(name, data), modules))
        except (SyntaxError, ValueError, LookupError, TypeError) as error:
            notices.append(f"Not marked: {file}: it is neither Python in UTF-8 nor a notebook ({error}).")
    return found


def _sources(entry: Path) -> dict[str, bytes]:
    """By their paths inside the entry. An archive is never unpacked, and a link inside a folder is never followed."""

    def chosen(sizes: dict[str, int]) -> list[str]:
        names = sorted(name for name in sizes if name.lower().endswith(SUFFIXES) and not _NOT_WORK.search(name))
        if len(names) > MAX_FILES or sum(sizes[name] for name in names) > MAX_BYTES:
            raise ValueError(f"it holds over {MAX_FILES} files or {MAX_BYTES:,} bytes of code. Ask for the work alone.")
        return names

    if entry.is_dir():
        files = [path for path in entry.rglob("*") if path.is_file() and not path.is_symlink()]
        paths = {path.relative_to(entry).as_posix(): path for path in files}
    elif entry.suffix.lower() == ".zip":
        with zipfile.ZipFile(entry) as archive:
            members = {str(PurePosixPath(info.filename.replace("\\", "/"))): info for info in archive.infolist()}
            sizes = {name: info.file_size for name, info in members.items()}
            return {name: archive.read(members[name]) for name in chosen(sizes)}
    else:
        paths = {entry.name: entry}
    return {name: paths[name].read_bytes() for name in chosen({name: p.stat().st_size for name, p in paths.items()})}


def _cells(name: str, data: bytes) -> dict[str, str]:
    if name.lower().endswith(".py"):
        return {"your file": decode_source(data)}
    code = ["".join(cell["source"]) for cell in json.loads(data)["cells"] if cell["cell_type"] == "code"]
    return {f"code cell {number}": _without_magics(source) for number, source in enumerate(code, 1)}


def _without_magics(source: str) -> str:
    """A notebook's %time and !pip are no Python. But a line of Python may start with %, so try that first."""
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, MemoryError):
        return re.sub(r"(?m)^([ \t]*)[%!?].*", r"\1pass", source)
    return source
