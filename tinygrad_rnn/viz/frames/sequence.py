"""The frames of a walkthrough, and the files that they make."""

import html
import importlib.util
import io
import sys
from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, overload

from ...files import write_atomically
from ..figure import Figure, as_png, format_of
from ..rendering import render
from ..worked.example import Example
from .deck import Storyboard
from .player import player_page
from .slide import slide

GIF_SECONDS, GIF_SECONDS_AT_THE_END = 1.8, 4
STILL = "A still picture. Run the cell to get the player."


class Walkthrough(Sequence[Figure]):
    """What `viz.walkthrough` returns: a sequence of figures, one for each frame."""

    def __init__(
        self, example: Example, storyboard: Storyboard, window: int | None, loss: str | None, dark: bool
    ) -> None:
        truncation = example.truncation(window)
        if truncation is None:
            raise ValueError(
                "window= needs a run in one direction, with gradients on throughout and after backward(), whose steps "
                "read an earlier state only in a cell. Leave it out."
            )
        self._example, self._storyboard, self._window = example, storyboard, window
        self._loss, self._dark, self._deck = loss, dark, storyboard.deck(truncation, loss)

    def __len__(self) -> int:
        return len(self._deck.frames)

    @overload
    def __getitem__(self, index: int) -> Figure: ...
    @overload
    def __getitem__(self, index: slice) -> list[Figure]: ...
    def __getitem__(self, index: int | slice) -> Figure | list[Figure]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no frame {index}. Choose from 0 to {len(self) - 1}.")
        return self._slide(index % len(self), self._storyboard.footer())

    def _slide(self, index: int, footer: str) -> Figure:
        return slide(self._deck, index, self._storyboard.layout.width, footer, self._dark)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the player (.html), one 16:9 page for each frame (.pdf), or an animation that loops (.gif)."""
        path, writers = Path(path), {"html": lambda: self._page.encode(), "pdf": self._pdf, "gif": self._gif}
        kind = format_of(path, writers, "; for one frame as a picture, use frames[i].save()")
        write_atomically(path, writers[kind]())
        return path

    @cached_property
    def _page(self) -> str:
        windows = [None, *sorted(filter(None, {*self._example.windows(), self._window}))]
        truncations = list(filter(None, map(self._example.truncation, windows)))
        return player_page(self._storyboard, truncations, self._window, self._loss)

    def _pdf(self) -> bytes:
        writer, file = _needed("pypdf", ".pdf").PdfWriter(), io.BytesIO()
        for frame in self:
            writer.append(io.BytesIO(render(frame.source, "pdf")))
        writer.write(file)
        return file.getvalue()

    def _gif(self) -> bytes:
        image, file = _needed("PIL.Image", ".gif"), io.BytesIO()
        pictures = [image.open(io.BytesIO(as_png(frame, "dpi=72"))).convert("RGB").quantize() for frame in self]
        milliseconds = [1000 * GIF_SECONDS] * (len(self) - 1) + [1000 * GIF_SECONDS_AT_THE_END]
        pictures[0].save(file, "GIF", save_all=True, append_images=pictures[1:], duration=milliseconds, loop=0)
        return file.getvalue()

    def _repr_html_(self) -> str:
        """The player in a frame of its own. Where no script may run, a picture stands in for it."""
        still = "<p>The player needs scripts: trust this notebook, or run the cell.</p>"
        if self._still:
            png = b64encode(self._still).decode()
            still = f'<img src="data:image/png;base64,{png}" alt="One frame of the player" style="max-width:100%">'
        script = Path(__file__).with_name("notebook.js").read_text("utf-8")
        return (
            f"<div><script>{script}</script>"
            f'<iframe class="tinygrad-rnn-player" title="BPTT, step by step" sandbox="allow-scripts" '
            f'style="display:block;width:100%;height:0;border:0" srcdoc="{html.escape(self._page)}"></iframe>'
            f"{still}</div>"
        )

    def _repr_png_(self) -> bytes | None:
        """For an export that takes no HTML, such as nbconvert's to PDF."""
        return self._still

    @cached_property
    def _still(self) -> bytes | None:
        """The second cell of the backward pass, where gradients first meet. None without a Graphviz that draws PNGs."""
        moments = [frame.moment for frame in self._deck.frames]
        backward = sorted({moments.index(moment) for moment in moments if moment.startswith("backward")})
        try:
            return as_png(self._slide(backward[:2][-1] if backward else len(self) - 1, STILL), "dpi=72")
        except (ImportError, OSError, ValueError):
            return None

    def __repr__(self) -> str:
        return f"<Walkthrough of {len(self)} frames: show it in a notebook, or .save('bptt.html')>"


def _needed(module: str, suffix: str) -> Any:
    if sys.platform == "emscripten":
        raise ValueError(f"A notebook that runs in the browser cannot write {suffix}. Save the player as .html.")
    if not importlib.util.find_spec(module.partition(".")[0]):
        raise ImportError(f"Writing {suffix} needs pypdf and Pillow. Install them with: pip install pypdf pillow")
    return importlib.import_module(module)
