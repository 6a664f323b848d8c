"""Everything that decides a training run, with its default and its limits. The command's flags come from here."""

from dataclasses import dataclass, field, fields
from typing import Any

from .model import CELLS, CharModel
from .vocabulary import Vocabulary

MAX_PARAMETERS = 50_000_000  # training holds about ten copies
MAX_ACTIVATIONS = 50_000_000  # in one window; backward keeps about ten numbers for each


def _number(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"low": low, "high": high, "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """The settings of one run. A value outside its limits is refused."""

    cell: str = "lstm"
    layers: int = _number(1, 1, 16, "recurrent layers")
    hidden: int = _number(128, 1, 4096, "units in each layer")
    embedding: int = _number(32, 0, 4096, "size of a character's vector; 0 for one-hot input")
    window: int = _number(50, 1, 10_000, "characters that a gradient goes back through")
    batch: int = _number(32, 1, 4096, "parallel streams of text")
    steps: int = _number(1000, 1, 10_000_000, "updates in the whole run")
    lr: float = _number(0.01, 1e-9, 1e9, "AdamW's learning rate")
    weight_decay: float = _number(0.1, 0, 10, "AdamW's weight decay")
    dropout: float = _number(0.0, 0, 0.95, "share of each layer's outputs to drop")
    clip: float = _number(5.0, 0, 1e9, "largest gradient norm; 0 for no clipping")
    seed: int = _number(0, 0, 2**64 - 1, "seed of the initial weights, of dropout and of shuffling")
    lines: bool = False  # each line is an example of its own

    def __post_init__(self) -> None:
        if self.cell not in CELLS:
            raise ValueError(f"The cell is one of {', '.join(CELLS)}, not {self.cell!r}.")
        if not isinstance(self.lines, bool):
            raise ValueError(f"lines must be True or False, got {self.lines!r}.")
        for number in NUMBERS:
            value, low, high = getattr(self, number.name), number.metadata["low"], number.metadata["high"]
            if not (isinstance(value, (int, type(number.default))) and low <= value <= high):
                kind = "an integer" if number.type is int else "a number"
                raise ValueError(f"{number.name} must be {kind} from {low:,} to {high:,}, got {value!r}.")

    def new_model(self, vocabulary: Vocabulary) -> CharModel:
        """A model with random weights. One too large is refused before any memory is taken."""
        characters = len(vocabulary)
        parameters = self._parameter_count(characters)
        if parameters > MAX_PARAMETERS:
            raise ValueError(
                f"This model would have {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Lower --hidden, --layers or --embedding."
            )
        activations = self.window * self.batch * (self.embedding + self.layers * self.hidden + characters)
        if activations > MAX_ACTIVATIONS:
            raise ValueError(
                f"One step would keep {activations:,} activations for backward, and the limit is "
                f"{MAX_ACTIVATIONS:,}. Lower --window or --batch."
            )
        model = CharModel(vocabulary, self.cell, self.layers, self.hidden, self.embedding, self.dropout)
        model.lines = self.lines
        return model

    def _parameter_count(self, characters: int) -> int:
        rows = CELLS[self.cell]._gates * self.hidden
        input_sizes = [self.embedding or characters] + [self.hidden] * (self.layers - 1)
        recurrent = sum(rows * (size + self.hidden + 2) for size in input_sizes)  # W_ih, W_hh and two biases
        embedding = characters * self.embedding
        head = characters * (self.hidden + 1)
        return int(embedding + recurrent + head)


NUMBERS = [setting for setting in fields(Settings) if setting.metadata]
