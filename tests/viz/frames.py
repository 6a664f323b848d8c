"""Reading a walkthrough's frames back, as a class would: by what is written on them."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tests.viz.dot import statements


class Read(NamedTuple):
    """One frame. A table is its label and the texts of its numbers, and a sign is a plain string."""

    caption: str
    words: list[str]
    board: list
    panel: list
    rows: dict  # of a grid: the tables of each, by its name

    def tables(self, where="panel"):
        """Numbers by label, without a formula that follows the label."""
        tables = [part for part in getattr(self, where) if not isinstance(part, str) and part[1]]
        return [(re.split(" = |: | \\(±", label)[0], np.array(decimals(texts), float)) for label, texts in tables]

    def __getitem__(self, label):
        return dict(self.tables())[label]

    @property
    def text(self):
        labels = [part if isinstance(part, str) else part[0] for part in self.panel]
        return "\n".join([self.caption, *self.words, *labels])


def decimals(texts):
    return [Decimal(text.replace("−", "-").replace("∞", "inf")) for text in texts]


def read(written):
    """From each text's class and content, in the order they were painted."""
    frame, parts = Read(written[0][1], [], [], [], {}), None
    for kind, text in written[1:]:
        parts = frame.panel if kind == "panel" else frame.board if parts is None else parts
        if kind == "label":
            parts.append((text.strip(), []))
            if frame.rows:
                list(frame.rows.values())[-1].append(parts[-1])
        elif kind == "row":
            frame.rows[text] = []
        elif kind == "number":
            parts[-1][1].append(text)
        elif kind == "sign":
            parts.append(text)
        elif text:
            frame.words.append(text)
    return frame


def read_slide(figure):
    items = [(item.attributes.get("class"), "".join(item.lines)) for item in statements(figure) if not item.head]
    return read([item for item in items if item[0] not in (None, "page")])


def slides(frames):
    return [read_slide(figure) for figure in frames]


def find(frames, start, holding=""):
    return next(frame for frame in frames if frame.caption.startswith(start) and holding in frame.text)


def printed_sums(frame):
    """Both sides of each a + b − c = d, and of each "adds up to", in exact decimal arithmetic."""
    chains = []
    for before, part in zip([None, *frame.panel], frame.panel):
        if before is None and isinstance(part, str):
            chains.append(["the rest of a sum that is too tall for one frame", part])
        elif isinstance(part, str) or isinstance(before, str):
            chains[-1].append(part)
        else:
            chains.append([part])
    for chain in chains:
        signs = [part for part in chain if isinstance(part, str)]
        tables = [np.array(decimals(part[1])) for part in chain if not isinstance(part, str)]
        if not all(table.size for table in tables):
            continue  # heat maps
        if signs == ["adds up to"]:
            yield [tables[0].sum()], list(tables[1])
        elif signs[-1:] == ["="] and set(signs[:-1]) <= {"+", "−"}:
            terms = [-table if sign == "−" else table for sign, table in zip(["+", *signs], tables[:-1])]
            yield list(sum(terms)), list(tables[-1])


def off_the_page(figure):
    """The shapes that stick out of their slide, or cover its footer."""
    shapes = [item.attributes for item in statements(figure) if "width" in item.attributes]
    outside = []
    for shape in (shape for shape in shapes if shape["class"] not in ("page", "legend")):
        x, y = map(float, shape["pos"].split(","))
        across, up = 36 * float(shape["width"]), 36 * float(shape["height"])
        if x - across < 0 or x + across > 1280 or y - up < 35 or y + up > 720:
            outside.append(shape)
    return outside
