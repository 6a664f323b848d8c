"""A run as one safetensors file: arrays and JSON, and nothing that executes. docs/character-model.md has the layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .. import rng
from ..files import write_atomically
from ..nests import tensors_in
from ..tensors import Array
from .model import CharModel
from .settings import Settings
from .text import fingerprint
from .trainer import Trainer
from .vocabulary import Vocabulary

FORMAT_VERSION = 3
KEY = "tinygrad_rnn.lm"  # one key for all: safetensors orders several at random, and equal runs should be equal files


def save(trainer: Trainer, path: Path) -> None:
    """The weights to use go under PyTorch's names, and all that only resuming needs under `training.`."""
    kept = trainer.result()
    optimizer = trainer.optimizer.state_dict()["state"]
    groups: dict[str, dict[str, Any]] = {
        "weights": trainer.weights(),
        # Whichever of these two equals the model is left out, so as not to store it twice.
        "average": {} if kept.step == trainer.steps_done else trainer.average,
        "best": {} if kept.step == trainer.best.step else trainer.best.weights,
        "state": dict(zip("hc", tensors_in(trainer.state))),
        "history": {"loss": trainer.losses, "grad_norm": trainer.grad_norms, "held_out": trainer.checks},
    }
    groups |= {f"optimizer.{name}": optimizer[i] for i, name in enumerate(kept.weights)}
    arrays = dict(kept.weights)
    for group, members in groups.items():
        arrays |= {f"training.{group}.{name}": member for name, member in members.items()}
    facts = {
        "format_version": FORMAT_VERSION,
        "vocabulary": trainer.vocabulary.characters,
        "settings": asdict(trainer.settings),
        "model_step": kept.step,
        "text_sha256": trainer.fingerprint,
        "file_lengths": trainer.file_lengths if len(trainer.file_lengths) > 1 else None,
        "split_version": trainer.split_version,
        "rng": rng.get_state(),
    }
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, import_safetensors().numpy.save(contiguous, {KEY: json.dumps(facts)}))


def load(path: str | PathLike[str]) -> CharModel:
    """The model in a checkpoint, ready to use: dropout is off."""
    facts, arrays = read(Path(path))
    with reporting_damage(Path(path)):
        vocabulary = Vocabulary(facts["vocabulary"])
        if vocabulary.characters != facts["vocabulary"]:
            raise ValueError("the vocabulary is out of order")
        model = Settings(**facts["settings"]).new_model(vocabulary)
        if model.lines and "\n" not in vocabulary.characters:
            raise ValueError("it is a model of lines, but knows no line end")
        model.load_state_dict(model_weights(arrays))
    return model.eval()


def holds_out_the_end_of(path: Path, text: str) -> bool:
    """Whether the model in a checkpoint was trained on the first nine tenths of this text, and not on the rest."""
    facts, _ = read(path)
    with reporting_damage(path):
        split_as_one_text = not facts["settings"]["lines"] and facts["file_lengths"] is None
        return split_as_one_text and bool(facts["text_sha256"] == fingerprint(text))


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """A checkpoint's JSON, as the current format has it, and its arrays."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Make a model with: tinygrad-rnn train --out {path}")
    safetensors = import_safetensors()
    try:
        opened = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError:
        raise ValueError(
            f"{path} is not a safetensors file, or is cut short. Give a whole file that `tinygrad-rnn train` wrote."
        ) from None
    with opened as file:
        facts = _facts(path, file.metadata() or {})
        with reporting_damage(path):
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
            for name, weight in model_weights(arrays).items():
                if weight.dtype.kind != "f":
                    raise ValueError(f"{name} has the wrong type, {weight.dtype}")
                if not np.isfinite(weight).all():
                    raise ValueError(f"{name} is not finite")
    return facts, arrays


def _facts(path: Path, metadata: dict[str, str]) -> dict[str, Any]:
    if KEY not in metadata:
        raise ValueError(f"{path} is another program's safetensors file. Give one that `tinygrad-rnn train` wrote.")
    with reporting_damage(path):
        facts: dict[str, Any] = json.loads(metadata[KEY])
        version = facts["format_version"]
        if version == 1:  # it had no --lines, and treated any number of files as one text
            facts |= {"settings": facts["settings"] | {"lines": False}, "file_lengths": None}
        if version in (1, 2):
            return facts | {"format_version": FORMAT_VERSION, "split_version": 1}
        if version == FORMAT_VERSION:
            return facts
        if version < FORMAT_VERSION:
            raise ValueError(f"there is no format version {version}")
    raise ValueError(
        f"{path} has format version {version}, and this tinygrad-rnn reads up to {FORMAT_VERSION}. "
        "Upgrade tinygrad-rnn."
    )


def model_weights(arrays: dict[str, Array]) -> dict[str, Array]:
    """Those of a checkpoint's arrays that are the model's."""
    return {name: array for name, array in arrays.items() if not name.startswith("training.")}


def import_safetensors() -> Any:
    """Only checkpoints need the package, so the rest of `lm` works without it, as in a browser."""
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError("Saving or loading a model needs safetensors: pip install safetensors") from error
    return safetensors


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn whatever a checkpoint's contents cause in this block into one line that names the file."""
    causes = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
    try:
        yield
    except (*causes, import_safetensors().SafetensorError) as error:
        first_sentence = str(error).split(". ")[0].rstrip(".")
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_sentence
        raise ValueError(f"{path} is damaged ({cause}). Use another copy, or train it again.") from error
