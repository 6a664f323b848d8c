"""One self-contained web page of a text, coloured by any unit of the model that read it."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from ..tensors import Array
from ..viz.page import offline_page
from .checkpoint import holds_out_the_end_of
from .evaluation import cleaned_for, readable
from .features import features
from .generation import generate
from .model import CharModel
from .probing import STRENGTHS, Match, activations, best_units, most_varied, state_names, unit_count
from .splitting import training_size
from .text import library_source

READ, WRITTEN, SHOWN = 60_000, 20_000, 5000  # characters: of a given text, of the model's own, and on the page
STRIDE = 250  # characters between the stretches that compete to be shown
# A large model reads and shows fewer characters.
MAX_VALUES_READ = 64_000_000  # 256 MB of memory
MAX_VALUES_SHOWN = 4_000_000  # a page of about 5 MB


def cells_page(model: CharModel, text: str | None = None, *, skip_unknown: bool = False) -> str:
    """The page's HTML, for the start of `text`. With no text, the model reads one that it writes itself.

    With `skip_unknown`, characters that the model has never seen are left out of the text.
    """
    source = "its own writing" if text is None else "the text"
    given = generate(model, length=WRITTEN) if text is None else cleaned_for(model, text)
    given = given[: characters_read(model)]
    text = readable(model, given, skip_unknown)
    if len(text) < 2:
        raise ValueError(f"A page needs a text of at least 2 characters, and this has {len(text)}.")
    if len(text) < len(given):
        source += f", and skipped {len(given) - len(text):,} that it has never seen"

    values, labels = activations(model, text), features(text)
    shown = _stretch_to_show(labels, len(text), min(SHOWN, MAX_VALUES_SHOWN // unit_count(model)))
    # The page prints two decimals. Rounding to them here, once, keeps the last digit right.
    hundredths = np.rint(100 * values[shown].astype(np.float64)).astype(np.int8)
    matches = best_units(values, labels)
    half = len(text) // 2
    data = {
        "characters": list(text[shown]),
        "states": state_names(model),
        "hidden": model.rnn.hidden_size,
        "hundredths": base64.b64encode(hundredths.T.tobytes()).decode(),
        "features": [_feature(name, label[shown], matches.get(name)) for name, label in labels.items()],
        "mostVaried": most_varied(values[shown]),
        "strengths": list(STRENGTHS.items()),
        "about": (
            f"The model read {len(text):,} characters of {source}. Units were ranked on the first {half:,} and "
            f"scored on the other {len(text) - half:,}. Shown: characters {shown.start + 1:,} to {shown.stop:,}."
        ),
    }
    return offline_page(Path(__file__).with_name("page.html"), data)


def characters_read(model: CharModel) -> int:
    """How much of a text this model reads for its page."""
    return min(READ, MAX_VALUES_READ // unit_count(model))


def held_out_source(checkpoint: Path) -> str | None:
    """Library code that this model has not seen, if the library is what it was trained on."""
    try:
        source = library_source()
    except FileNotFoundError:
        return None
    if not holds_out_the_end_of(checkpoint, source):
        return None
    held_out = source[training_size(len(source)) :]
    return held_out[held_out.find("\nclass ") + 1 :]  # starting inside a docstring would turn the quotes inside out


def _feature(name: str, label: Array, matches: list[Match] | None) -> dict[str, Any]:
    is_yes_or_no = name.startswith("inside")
    return {
        "name": name,
        "underlined": label.astype(int).tolist() if is_yes_or_no else None,
        "scored": matches is not None,
        "matches": [match._asdict() for match in matches or [] if match.tracks],
    }


def _stretch_to_show(labels: dict[str, Array], characters: int, length: int) -> slice:
    """Where the features change most, in the second half if that is long enough. The units have no say in it."""
    length = min(length, characters)
    last_start = characters - length
    first_start = min(characters // 2, last_start)
    stretches = [slice(start, start + length) for start in range(first_start, last_start + 1, STRIDE)]
    changing = [label / label.std() for label in labels.values() if label.std()]
    return max(stretches, key=lambda stretch: sum(label[stretch].std() for label in changing))
