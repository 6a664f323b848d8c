"""One self-contained web page of a text, coloured by any unit of the model that read it."""

import base64
from pathlib import Path

from ..autograd.arrays import Array
from ..viz.page import offline_page
from .checkpoint import trained_on
from .features import features
from .generation import generate
from .model import CharModel
from .probing import MIN_EXAMPLES, activations, best_units, signal_names
from .streams import training_size
from .text import cleaned, library_source

READ, WRITTEN, SHOWN = 60_000, 20_000, 5000  # characters: of a given text, of the model's own, and on the page
MAX_VALUES = 4_000_000  # on the page, which keeps it near 5 MB; a large model shows fewer characters


def cells_page(model: CharModel, text: str | None = None) -> str:
    """The page's HTML, for the start of `text`. With no text, the model reads one that it writes itself."""
    own = text is None
    text = generate(model, length=WRITTEN) if text is None else cleaned(text)[:READ]
    if len(text) < 2:
        raise ValueError(f"A page needs a text of at least 2 characters, and this has {len(text)}.")
    values, labels = activations(model, text), features(text)
    half, length = len(text) // 2, min(SHOWN, MAX_VALUES // values.shape[1])
    last = max(len(text) - length, 0)
    start = max(range(min(half, last), last + 1, 250), key=lambda at: _variety(labels, slice(at, at + length)))
    shown = slice(start, start + length)
    data = {
        "characters": list(text[shown]),
        "signals": signal_names(model),
        "hidden": model.rnn.hidden_size,
        "values": base64.b64encode(values[shown].T.tobytes()).decode(),
        "features": [
            {
                "name": name,
                "marked": label[shown].astype(int).tolist() if name.startswith("inside") else None,
                "units": [match._asdict() for match in best_units(values, label)],
            }
            for name, label in labels.items()
        ],
        "about": (
            f"The model read {len(text):,} characters of {'its own writing' if own else 'the text'}. Units were "
            f"ranked on the first {half:,} and scored on the other {len(text) - half:,}. Shown: characters "
            f"{start + 1:,} to {start + len(text[shown]):,}."
        ),
        "unranked": f"not scored: under {MIN_EXAMPLES} examples in one half of the text",
    }
    return offline_page(Path(__file__).with_name("page.html"), data)


def _variety(labels: dict[str, Array], stretch: slice) -> float:
    """How much the features change in a stretch. The page shows the liveliest; the units have no say in that."""
    return float(sum(label[stretch].std() / label.std() for label in labels.values() if label.std()))


def held_out_source(checkpoint: Path) -> str | None:
    """Library code that this model has not seen, if the library is what it was trained on."""
    try:
        source = library_source()
    except FileNotFoundError:
        return None
    if not trained_on(checkpoint, source):
        return None
    held_out = source[training_size(len(source)) :]
    return held_out[held_out.find("\nclass ") + 1 :]  # starting inside a docstring would turn the quotes inside out
