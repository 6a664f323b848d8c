"""The player's page: a deck for each window and each loss, packed small, in one HTML file."""

import json
import math
import zlib
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np

from ...diagnosis.report import counted
from ..page import offline_page
from ..worked.data import Truncation
from .deck import Storyboard
from .items import BOARD_HEIGHT, Table
from .pieces import largest


class _Packer:
    """Much repeats from frame to frame and from deck to deck, so each tuple is written once, as [its type, *its parts],
    and from then on as [its number]. `unpack` in player.js undoes this.
    """

    def __init__(self) -> None:
        self.numbers: dict[tuple[Any, ...], int] = {}
        self.by_id: dict[int, int] = {}  # of the same tuples, since to hash a large one is slow
        self.fields: dict[str, tuple[str, ...]] = {}

    def pack(self, thing: Any) -> Any:
        if isinstance(thing, float):
            return float(f"{thing:.4g}") if math.isfinite(thing) else None
        if not isinstance(thing, tuple):
            return thing
        if (number := self.by_id.get(id(thing)) or self.numbers.get(thing)) is not None:
            return [number]
        parts = (thing._asdict() | {"numbers": _written(thing)}).values() if isinstance(thing, Table) else thing
        packed = ["", *map(self.pack, parts)]
        if hasattr(thing, "_fields"):
            packed[0] = type(thing).__name__
            self.fields[packed[0]] = thing._fields
        self.by_id[id(thing)] = self.numbers[thing] = len(self.numbers)
        return packed


def player_page(storyboard: Storyboard, truncations: list[Truncation], window: int | None, loss: str | None) -> str:
    """It opens with this window and this loss."""
    packer, wording = _Packer(), storyboard.wording
    losses = list(truncations[0].by_loss) if len(wording.run.outputs) > 1 else []
    choices = [(truncation, name) for name in [None, *losses] for truncation in truncations]
    data = {
        "board": [storyboard.layout.width, BOARD_HEIGHT],
        "footer": storyboard.footer(),
        "start": {"window": str(window or ""), "loss": loss or ""},
        "windows": [[str(one.window or ""), _window_name(one.window, wording.run.steps)] for one in truncations],
        "losses": [["", "all"], *([name, f"{wording.loss(name)} alone"] for name in losses)],
        "decks": {f"{one.window or ''} {name or ''}": packer.pack(storyboard.deck(one, name)) for one, name in choices},
        "fields": packer.fields,
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return offline_page(Path(__file__).with_name("player.html"), b64encode(zlib.compress(text.encode())).decode())


def _window_name(window: int | None, steps: int) -> str:
    if window is None:
        return "as run"
    return "no cut" if window >= steps else counted(window, "step")


def _written(table: Table) -> tuple[int, str]:
    """A power of ten, and the numbers in that unit. A heat map's are whole, with three digits for the largest."""
    numbers = np.frombuffer(table.numbers)
    if table.texts:
        return 0, " ".join(f"{x:.4g}" for x in numbers.tolist())
    power = max(math.floor(math.log10(largest([numbers]) or 1)) - 2, -300)
    return power, " ".join(["%.0f"] * len(numbers)) % tuple((np.round(numbers / 10.0**power) + 0).tolist())
