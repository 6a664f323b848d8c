"""A run as one safetensors file: arrays and JSON, and nothing that executes. docs/character-model.md has the layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .. import rng
from ..autograd.arrays import Array
from ..autograd.tensor import Tensor
from ..files import write_atomically
from ..nests import tensors_in
from .model import CharModel
from .settings import Settings
from .text import fingerprint
from .trainer import Snapshot, Trainer
from .vocabulary import Vocabulary

FORMAT_VERSION = 1
KEY = "tinygrad_rnn.lm"  # one key for all: safetensors orders several at random, and equal runs should be equal files
MAY_CHANGE = ("steps", "lr", "clip")  # when a run is resumed


def save(trainer: Trainer, path: Path) -> None:
    """The weights to use go under PyTorch's names, and all that only resuming needs under `training.`."""
    kept, optimizer = trainer.result(), trainer.optimizer.state_dict()["state"]
    groups: dict[str, dict[str, Any]] = {
        "weights": trainer.weights(),
        # One of these two is the model, or both are, and it is not stored twice.
        "average": {} if kept.step == trainer.steps_done else trainer.average,
        "best": {} if kept.step == trainer.best.step else trainer.best.weights,
        "state": dict(zip("hc", tensors_in(trainer.state))),
        "history": {"loss": trainer.losses, "grad_norm": trainer.grad_norms, "held_out": trainer.checks},
    }
    groups |= {f"optimizer.{name}": optimizer[i] for i, name in enumerate(kept.weights)}
    arrays = {f"training.{group}.{name}": x for group, members in groups.items() for name, x in members.items()}
    facts = {
        "format_version": FORMAT_VERSION,
        "vocabulary": trainer.vocabulary.characters,
        "settings": asdict(trainer.settings),
        "model_step": kept.step,
        "text_sha256": trainer.fingerprint,
        "rng": rng.get_state(),
    }
    contiguous = {name: np.asarray(x, order="C") for name, x in (kept.weights | arrays).items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {KEY: json.dumps(facts)}))


def load(path: str | PathLike[str]) -> CharModel:
    """The model in a checkpoint, ready to use: dropout is off."""
    facts, arrays = read(Path(path))
    with _blaming(Path(path)):
        vocabulary = Vocabulary(facts["vocabulary"])
        if vocabulary.characters != facts["vocabulary"]:
            raise ValueError("the vocabulary is out of order")
        model = Settings(**facts["settings"]).new_model(vocabulary)
        model.load_state_dict(_model_weights(arrays))
    return model.eval()


def resumed(path: Path, text: str, changes: dict[str, Any]) -> Trainer:
    """The trainer as it was when it was saved."""
    facts, arrays = read(path)
    with _blaming(path):
        saved, digest = Settings(**facts["settings"]), facts["text_sha256"]
    settings = replace(saved, **changes)
    for name, value in changes.items():
        if name not in MAY_CHANGE and value != getattr(saved, name):
            raise ValueError(
                f"{path} was trained with --{name.replace('_', '-')} {getattr(saved, name)}, not {value}. "
                "A resumed run can change only --steps, --lr and --clip."
            )
    if digest != fingerprint(text):
        raise ValueError(f"{path} was trained on another text. Resume it with the same files, in the same order.")
    trainer = Trainer(text, settings)
    with _blaming(path):
        _restore(trainer, arrays)
        rng.set_state(facts["rng"])
    return trainer


def trained_on(path: Path, text: str) -> bool:
    return bool(read(path)[0].get("text_sha256") == fingerprint(text))


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """A checkpoint's JSON and its arrays."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Make a model with: tinygrad-rnn train --out {path}")
    try:
        opened = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError:
        raise ValueError(
            f"{path} is not a safetensors file, or is cut short. Give a whole file that `tinygrad-rnn train` wrote."
        ) from None
    with opened as file:
        if KEY not in (metadata := file.metadata() or {}):
            raise ValueError(f"{path} is another program's safetensors file. Give one that `tinygrad-rnn train` wrote.")
        with _blaming(path):
            facts = json.loads(metadata[KEY])
            newer = facts["format_version"] > FORMAT_VERSION
        if newer:
            raise ValueError(
                f"{path} has format version {facts['format_version']}, and this tinygrad-rnn reads up to "
                f"{FORMAT_VERSION}. Upgrade tinygrad-rnn."
            )
        with _blaming(path):
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
            if not all(np.isfinite(x).all() for x in _model_weights(arrays).values()):
                raise ValueError("some weights are not finite")
    return facts, arrays


def _restore(trainer: Trainer, arrays: dict[str, Array]) -> None:
    def group(name: str) -> dict[str, Array]:
        prefix = f"training.{name}."
        return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}

    def weights(name: str) -> dict[str, Array]:
        found = group(name) or _model_weights(arrays)
        trainer.model_with(found)  # refuses wrong names and shapes
        return {name: found[name] for name in trainer.average}

    trainer.model.load_state_dict(group("weights"))
    moments = {
        i: {part: arrays[f"training.optimizer.{name}.{part}"] for part in ("step", "exp_avg", "exp_avg_sq")}
        for i, name in enumerate(trainer.average)
    }
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": moments})
    state, history = group("state"), group("history")
    trainer.state = (Tensor(state["h"]), Tensor(state["c"])) if trainer.settings.cell == "lstm" else Tensor(state["h"])
    trainer.losses, trainer.grad_norms = history["loss"].tolist(), history["grad_norm"].tolist()
    trainer.checks = [(int(step), loss) for step, loss in history["held_out"].tolist()]
    trainer.average = weights("average")
    trainer.best = Snapshot(*min(trainer.checks, key=lambda check: check[1]), weights("best"))


def _model_weights(arrays: dict[str, Array]) -> dict[str, Array]:
    return {name: x for name, x in arrays.items() if not name.startswith("training.")}


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).split(". ")[0].rstrip(".")
        raise ValueError(f"{path} is damaged ({cause}). Use another copy, or train it again.") from error
