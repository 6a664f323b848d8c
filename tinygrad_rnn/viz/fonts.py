"""matplotlib draws a box for a character that its font lacks. This figure borrows it from another installed font.

Import this only once matplotlib is known to be there.
"""

from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..tensors.callers import warn


class FigureInAnyScript(Figure):
    def draw(self, renderer: Any) -> None:
        """Every way of showing or saving comes here, so it serves text that a user adds later too."""
        ticks = [label for axes in self.axes for label in (*axes.get_xticklabels(), *axes.get_yticklabels())]
        nowhere = {character for text in [*ticks, *self.findobj(Text)] for character in _borrow_fonts(text)}
        if nowhere:
            warn(
                f"No font that matplotlib knows has {' '.join(sorted(nowhere))}. Install one that does, such as Noto "
                "Sans CJK, and delete the font list in matplotlib.get_cachedir() so that it looks again."
            )
        super().draw(renderer)


def _borrow_fonts(text: Text) -> set[str]:
    """Returns the characters that no font has."""
    missing = frozenset(character for character in text.get_text() if not character.isascii())
    for family in [*text.get_fontfamily(), *_installed()]:
        if missing and (found := _among(missing, family)):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), family])))
            missing -= found
    return set(missing)


@cache
def _installed() -> list[str]:
    """The upright families of normal weight, with the plainest first."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    names = {font.name for font in fonts if "Last Resort" not in font.name}  # that one is all boxes
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


@cache
def _among(characters: frozenset[str], family: str) -> frozenset[str]:
    """Those that this family has."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
    return frozenset(character for character in characters if font.get_char_index(ord(character)))
