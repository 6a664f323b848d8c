"""Quoting a line of the user's program without its comments and strings, which may hold a password or a path.

Pages and notebooks get shared, so everything that shows the user's code takes it from here.
"""

import io
import linecache
import tokenize
from collections import defaultdict
from functools import lru_cache
from pathlib import Path


def quoted_line(file: str, number: int) -> str | None:
    """Such as `lesson.py:14  h = cell(load("…"), h)`. None if the line cannot be read as Python."""
    code = _code_by_line("".join(linecache.getlines(file))).get(number)
    is_in_a_notebook = Path(file).stem.isdigit() or file.startswith("<")  # where a cell's name is made up
    place = f"line {number}:" if is_in_a_notebook else f"{Path(file).name}:{number}"
    return f"{place}  {code}" if code else None


@lru_cache(maxsize=16)
def _code_by_line(source: str) -> dict[int, str]:
    """The whole file is read, because a line alone does not show whether it starts inside a string."""
    lines: dict[int, str] = defaultdict(str)
    previous_end = (0, 0)
    try:
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.ERRORTOKEN:  # such as a quote that is never closed
                return {}
            lines[token.start[0]] += ("" if token.start == previous_end else " ") + _shown(token)
            previous_end = token.end
    except (tokenize.TokenError, SyntaxError):
        return {}
    return {number: line.strip() for number, line in lines.items()}


def _shown(token: tokenize.TokenInfo) -> str:
    """Only names, numbers and operators are copied."""
    if token.type in (tokenize.NAME, tokenize.NUMBER, tokenize.OP):
        return token.string
    kind = tokenize.tok_name[token.type].rpartition("_")[2]  # from Python 3.12, an f-string comes in parts
    return {"STRING": '"…"', "START": 'f"', "MIDDLE": "…", "END": '"'}.get(kind, "")
