"""Reading a figure's DOT back. It has one statement on each line."""

import html
import re
from functools import lru_cache
from typing import NamedTuple

NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


class Statement(NamedTuple):
    """A node, or an edge from `name` to `head`. `lines` is the text of its label."""

    name: str
    head: str | None
    attributes: dict[str, str]
    lines: list[str]


def statements(figure):
    for line in figure.source.splitlines():
        if match := re.match(r"(\w+)(?: -> (\w+))? \[", line):
            yield Statement(match[1], match[2], *_attributes_and_lines(line[match.end() : -1]))


@lru_cache(20_000)  # most of a frame is the same as the one before
def _attributes_and_lines(text):
    rows = [re.sub("<.*?>", "", row.replace("<SUB>", "_")) for row in re.findall("<TR>(.*?)</TR>", text)]
    pairs = re.findall(r'(\w+)=("(?:\\.|[^"\\])*"|\S+)', re.sub("label=<<.*>>", "", text))
    return {key: value.strip('"') for key, value in pairs}, list(map(html.unescape, rows))


def _of_class(figure, kind):
    return [item for item in statements(figure) if kind in item.attributes.get("class", "").split()]


def nodes(figure, kind):
    """The nodes of this class, by name."""
    return {item.name: item for item in _of_class(figure, kind) if not item.head}


def edges(figure, kind):
    """The edges of this class. Several may join the same two nodes."""
    return [item for item in _of_class(figure, kind) if item.head]


def ends_in(text, *values):
    """Whether the last numbers of the text are these values, rounded to no fewer than two digits."""
    written = re.findall(NUMBER, text)[-len(values) :]
    return len(written) == len(values) and all(map(_is_rounding_of, written, values))


def _is_rounding_of(written, value):
    digits, _, exponent = written.partition("e")
    last_place = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return abs(float(written) - value) <= min(0.501 * last_place, 0.05 * abs(value))
