"""The player's page: the decks and all their numbers, packed small, in one HTML file.

Much repeats from frame to frame and from window to window, so each item, piece, panel and array is stored once, in a
pool, and referred to by its position there. `data.js` describes the result.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...tensors import Array
from ..page import offline_page
from ..style import FAINT, INK, for_dark_paper
from ..worked.data import Key, Tables, Truncation
from .deck import Storyboard
from .items import BOARD_HEIGHT, WIDTH, Deck, Panel, Words
from .numbers import HEAT_COLOURS
from .pieces import fits_as_numbers

# Of a float64's 52. A heat map's numbers are read to three digits of its largest, and the others to four of their own.
BITS_OF_A_HEAT_MAP, BITS_OF_A_NUMBER = 14, 36


class _Pool(dict[Hashable, int]):
    def position(self, item: Hashable) -> int:
        return self.setdefault(item, len(self))


class _Packer:
    def __init__(self) -> None:
        self.keys, self.arrays, self.items, self.panels, self.terms = _Pool(), _Pool(), _Pool(), _Pool(), _Pool()
        self.colours = {FAINT, INK, *HEAT_COLOURS[False], *HEAT_COLOURS[True]}

    def tables(self, tables: Tables) -> int:
        """As pairs of a key and an array."""
        pairs = [(self.keys.position(key), self.arrays.position(_rounded(table))) for key, table in tables.items()]
        return self.terms.position(tuple(number for pair in pairs for number in pair))

    def deck(self, deck: Deck) -> dict[str, Any]:
        cues = [[self.items.position(item), frames.start, frames.stop] for item, frames in deck.cues if frames]
        frames = [frame._asdict() | {"panels": list(map(self.panels.position, frame.panels))} for frame in deck.frames]
        return {"cues": cues, "frames": frames}

    def panel(self, panel: Any) -> dict[str, Any]:
        assert isinstance(panel, Panel)
        lines = [
            line._asdict()
            if isinstance(line, Words)
            else [[piece.width, piece.height, list(map(self.items.position, piece.items))] for piece in line]
            for line in panel.lines
        ]
        return {"width": panel.width, "spacing": panel.spacing, "lines": lines}

    def plain(self, thing: Any) -> Any:
        if isinstance(thing, Key):
            return self.keys.position(thing)
        if is_dataclass(thing):
            parts = {field.name: self.plain(getattr(thing, field.name)) for field in fields(thing)}
            return {"type": type(thing).__name__, **parts}
        if hasattr(thing, "_asdict"):
            return {name: self.plain(part) for name, part in thing._asdict().items()}
        if isinstance(thing, tuple):
            return list(map(self.plain, thing))
        if isinstance(thing, str) and len(thing) == 7 and thing[0] == "#" and set(thing[1:]) <= set("0123456789ABCDEF"):
            self.colours.add(thing)
        return round(thing, 1) if isinstance(thing, float) else thing


def player_page(storyboard: Storyboard, truncations: list[Truncation]) -> str:
    packer, worked, wording = _Packer(), storyboard.worked, storyboard.wording
    views = [_view(packer, storyboard, truncation) for truncation in truncations]
    cells = {name: [title, packer.panels.position(panel)] for name, (title, panel) in storyboard.opened_cells().items()}
    losses = truncations[0].by_loss if truncations and len(worked.run.outputs) > 1 else {}
    data = {
        "size": {"width": WIDTH, "board": BOARD_HEIGHT},
        "steps": worked.run.steps,
        "footer": wording.footer(),
        "losses": {loss: wording.loss(loss) for loss in losses},
        "views": views
        or [{"window": None, "whole": packer.tables({}), "byLoss": {}, **packer.deck(storyboard.deck())}],
        "cells": cells,
        "values": packer.tables(worked.values),
        "terms": list(packer.terms),
        "panels": list(map(packer.panel, packer.panels)),
        "items": list(map(packer.plain, packer.items)),
        "heatColours": list(HEAT_COLOURS.values()),
        "ink": INK,
        "faint": FAINT,
        "dark": {colour: for_dark_paper(colour) for colour in sorted(packer.colours)},
        "lengths": [len(array) // 8 for array in packer.arrays],  # type: ignore[arg-type]
    }
    # Byte 0 of every number, then byte 1, and so on: the bytes that rounding has cleared then cost nothing.
    planes = np.frombuffer(b"".join(packer.arrays), np.uint8).reshape(-1, 8).T  # type: ignore[arg-type]
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    packed = {"text": _deflated(text.encode()), "numbers": _deflated(planes.tobytes())}
    return offline_page(Path(__file__).with_name("player.html"), packed)


def _view(packer: _Packer, storyboard: Storyboard, truncation: Truncation) -> dict[str, Any]:
    """Gradients are a sum over the losses, so the page can add up the large ones itself."""
    whole = truncation.grads
    if truncation.losses_add_up and truncation.window is not None:
        whole = {key: table for key, table in whole.items() if fits_as_numbers(table.shape) or key.what == "start"}
    return {
        "window": truncation.window,
        "whole": packer.tables(whole),
        "addsUp": whole is not truncation.grads,
        "byLoss": {loss: packer.tables(tables) for loss, tables in truncation.by_loss.items()},
        **packer.deck(storyboard.deck(truncation)),
    }


@np.errstate(all="ignore")
def _rounded(table: Array) -> bytes:
    steps = 2.0 ** (1 + (BITS_OF_A_NUMBER if fits_as_numbers(table.shape) else BITS_OF_A_HEAT_MAP))
    fraction, exponent = np.frexp(table)
    return np.ldexp(np.round(fraction * steps) / steps, exponent).astype("<f8").tobytes()


def _deflated(data: bytes) -> str:
    return b64encode(zlib.compress(data)).decode()
