"""The player's page: a deck for each window and each loss, packed small, in one HTML file.

Much repeats from frame to frame and from deck to deck, so each item, equation, panel and array is stored once, in one
list, and referred to by its position there. `drawing.js` describes the result.
"""

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Hashable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..page import offline_page
from ..scene import Line
from ..style import INK, for_dark_paper
from ..worked.data import Truncation
from .deck import Storyboard
from .items import BOARD_HEIGHT, HEAT_COLOURS, Piece, Table, Words
from .pieces import largest

LEVELS = 500  # of a heat map, on each side of 0


class _Pool:
    def __init__(self) -> None:
        self.positions: dict[Hashable, int] = {}
        self.things: list[Any] = []
        self.colours = {INK, *HEAT_COLOURS[False], *HEAT_COLOURS[True]}

    def position(self, thing: Hashable) -> int:
        position = self.positions.get(thing)
        if position is None:
            self.things.append(self._plain(thing))
            position = self.positions[thing] = len(self.things) - 1
        return position

    def _plain(self, thing: Any) -> Any:
        if isinstance(thing, bytes):
            return _levels(np.frombuffer(thing))
        if isinstance(thing, Piece):
            return [thing.width, thing.height, list(map(self.position, thing.items))]
        if isinstance(thing, tuple):
            return thing._asdict() if isinstance(thing, Words) else list(map(self.position, thing))
        fields = {name: self._field(name, part) for name, part in vars(thing).items() if name != "numbers"}
        if isinstance(thing, Table):
            exact = tuple(f"{x:#.4g}" for x in np.frombuffer(thing.numbers).tolist()) if thing.texts else None
            fields["numbers"] = {"unit": 1, "levels": exact} if exact else self.position(thing.numbers)
        return {"type": type(thing).__name__, **fields}

    def _field(self, name: str, part: Any) -> Any:
        if name in ("colour", "fill", "outline") and part:
            self.colours.add(part)
        if is_dataclass(part) or isinstance(part, Line):
            own = part._asdict() if isinstance(part, Line) else vars(part)
            return {name: self._field(name, x) for name, x in own.items() if name != "name"}
        if isinstance(part, tuple):
            return [self._field(name, x) for x in part]
        return (float(f"{part:.4g}") if math.isfinite(part) else None) if isinstance(part, float) else part


def player_page(storyboard: Storyboard, truncations: list[Truncation], window: int | None, loss: str | None) -> str:
    """It opens with this window and this loss."""
    pool, worked, wording = _Pool(), storyboard.worked, storyboard.wording
    losses = list(truncations[0].by_loss) if len(worked.run.outputs) > 1 else []
    forward = {cell: pool.position(storyboard.opened(cell, None)) for cell in storyboard.formulas}
    opened: dict[Hashable, int] = {}
    decks = {}
    for truncation in truncations:
        for name in [None, *losses]:
            deck, frames = storyboard.deck(truncation, name), []
            grads = truncation.by_loss[name] if name else truncation.grads
            for frame in deck.frames:
                ops = forward.get(frame.cell or "")
                if frame.cell and frame.name.startswith("backward"):
                    same = (
                        frame.cell,
                        *(table.tobytes() for key, table in grads.items() if key[:2] == ("quantity", frame.cell)),
                    )
                    if same not in opened:
                        opened[same] = pool.position(storyboard.opened(frame.cell, grads))
                    ops = opened[same]
                frames.append(frame._asdict() | {"panel": pool.position(frame.panel), "ops": ops})
            cues = [[pool.position(item), moments.start, moments.stop] for item, moments in deck.cues if moments]
            decks[f"{truncation.window or ''} {name or ''}"] = {"cues": cues, "frames": frames}
    data = {
        "board": [storyboard.layout.width, BOARD_HEIGHT],
        "footer": wording.footer(),
        "start": {"window": str(window or ""), "loss": loss or ""},
        "windows": [[str(one.window or ""), _window_name(one.window, worked.run.steps)] for one in truncations],
        "losses": [["", "all"], *([name, f"{wording.loss(name)} alone"] for name in losses)],
        "decks": decks,
        "pool": pool.things,
        "heatColours": list(HEAT_COLOURS.values()),
        "ink": INK,
        "dark": {colour: for_dark_paper(colour) for colour in sorted(pool.colours)},
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return offline_page(Path(__file__).with_name("player.html"), b64encode(zlib.compress(text.encode())).decode())


def _window_name(window: int | None, steps: int) -> str:
    return (
        "as run" if window is None else "no cut" if window >= steps else "1 step" if window == 1 else f"{window} steps"
    )


def _levels(numbers: np.ndarray) -> dict[str, Any]:
    """A heat map's numbers, to about three digits of the largest. JSON has no NaN or infinity, so those go as text."""
    unit = largest([numbers]) / LEVELS or 1
    levels = np.round(numbers / unit)
    is_finite = np.isfinite(levels).all()
    return {"unit": unit, "levels": levels.astype(int).tolist() if is_finite else list(map(str, levels.tolist()))}
