"""From a checkpoint back to the trainer that saved it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import rng
from ..tensors import Array, Tensor
from .checkpoint import model_weights, read, reporting_damage
from .settings import Settings
from .splitting import SPLIT_VERSION
from .text import JoinedFiles, cleaned, fingerprint
from .trainer import Snapshot, Trainer

MAY_CHANGE = ("steps", "lr", "clip")


def resumed(path: Path, text: str, changes: dict[str, Any]) -> Trainer:
    """The trainer as it was when it was saved, but for the settings in `changes`."""
    facts, arrays = read(path)
    with reporting_damage(path):
        saved, digest = Settings(**facts["settings"]), facts["text_sha256"]
    settings = replace(saved, **changes)
    for name in changes:
        if name not in MAY_CHANGE and (before := getattr(saved, name)) != changes[name]:
            flag = f"--{name.replace('_', '-')} {before}, not {changes[name]}"
            if name == "lines":
                flag = "--lines" if before else "--no-lines"
            raise ValueError(f"{path} was trained with {flag}. A resumed run can change only --steps, --lr and --clip.")
    if isinstance(text, JoinedFiles) and fingerprint(text) != digest:
        text = cleaned(text.end_to_end())  # format version 1 put nothing between the files
    if fingerprint(text) != digest:
        raise ValueError(f"{path} was trained on another text. Resume it with the same files, in the same order.")

    with reporting_damage(path):
        lengths = [len(text)] if facts["file_lengths"] is None else list(facts["file_lengths"])
        if not all(isinstance(length, int) and length > 0 for length in lengths) or sum(lengths) != len(text):
            raise ValueError("file_lengths does not fit the text")
        if facts["split_version"] not in (1, SPLIT_VERSION):
            raise ValueError(f"there is no split version {facts['split_version']}")
    trainer = Trainer(text, settings, lengths, facts["split_version"])
    with reporting_damage(path):
        _restore_history(trainer, arrays)
        _restore_model(trainer, arrays)
        _restore_optimizer(trainer, arrays)
        rng.set_state(facts["rng"])
    return trainer


def _restore_history(trainer: Trainer, arrays: dict[str, Array]) -> None:
    steps, checks = arrays["training.history.loss"].size, arrays["training.history.held_out"].size // 2
    if not steps or not checks:
        raise ValueError("its history is empty")
    like = {"loss": np.zeros(steps), "grad_norm": np.zeros(steps), "held_out": np.zeros((checks, 2))}
    trainer.losses, trainer.grad_norms, held_out = (x.tolist() for x in _group(arrays, "history", like).values())
    trainer.checks = [(int(step), loss) for step, loss in held_out]
    if not all(0 <= step <= steps for step, _ in trainer.checks):
        raise ValueError("training.history.held_out names a step that was never taken")


def _restore_model(trainer: Trainer, arrays: dict[str, Array]) -> None:
    like, kept, settings = trainer.weights(), model_weights(arrays), trainer.settings
    trainer.model_with(kept)  # refuses what `load` would refuse
    for group in "average", "best":  # one that equals the model is not stored
        if not any(name.startswith(f"training.{group}.") for name in arrays):
            arrays |= {f"training.{group}.{name}": weight for name, weight in kept.items()}
    trainer.model.load_state_dict(_group(arrays, "weights", like))
    trainer.average = _group(arrays, "average", like)
    trainer.best = Snapshot(*min(trainer.checks, key=lambda check: check[1]), _group(arrays, "best", like))

    zeros = np.zeros((settings.layers, settings.batch, settings.hidden), np.float32)
    state = _group(arrays, "state", dict.fromkeys("hc" if settings.cell == "lstm" else "h", zeros))
    trainer.state = (Tensor(state["h"]), Tensor(state["c"])) if "c" in state else Tensor(state["h"])


def _restore_optimizer(trainer: Trainer, arrays: dict[str, Array]) -> None:
    states = {}
    for index, (name, weight) in enumerate(trainer.weights().items()):
        like = {"step": np.zeros((), int), "exp_avg": weight, "exp_avg_sq": weight}
        states[index] = state = _group(arrays, f"optimizer.{name}", like)
        if state["step"] != trainer.steps_done:
            raise ValueError(f"the optimizer's step is {state['step']}, but the history has {trainer.steps_done} steps")
        if (state["exp_avg_sq"] < 0).any():
            raise ValueError(f"training.optimizer.{name}.exp_avg_sq is negative")
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": states})


def _group(arrays: dict[str, Array], group: str, like: dict[str, Array]) -> dict[str, Array]:
    """The stored arrays of these names, shapes and types. NumPy would broadcast or convert others without a word."""
    for member, expected in like.items():
        array = arrays[name := f"training.{group}.{member}"]
        if array.shape != expected.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {expected.shape}")
        if not np.issubdtype(array.dtype, expected.dtype if expected.dtype.kind == "f" else np.integer):
            raise ValueError(f"{name} has the wrong type, {array.dtype}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
    return {member: arrays[f"training.{group}.{member}"] for member in like}
