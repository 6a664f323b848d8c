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
    for name, value in changes.items():
        if name not in MAY_CHANGE and value != getattr(saved, name):
            raise ValueError(
                f"{path} was trained {_difference(name, getattr(saved, name), value)}. "
                "A resumed run can change only --steps, --lr and --clip."
            )
    text = _text_it_began_with(path, text, digest)
    with reporting_damage(path):
        file_lengths = _file_lengths(facts["file_lengths"], len(text))
        if facts["split_version"] not in (1, SPLIT_VERSION):
            raise ValueError(f"there is no split version {facts['split_version']}")
    trainer = Trainer(text, settings, file_lengths, facts["split_version"])
    with reporting_damage(path):
        _restore_history(trainer, arrays)
        _restore_weights(trainer, arrays)
        _restore_optimizer(trainer, arrays)
        _restore_state(trainer, arrays)
        rng.set_state(facts["rng"])
    return trainer


def _difference(name: str, saved: Any, wanted: Any) -> str:
    if name == "lines":
        return "with --lines" if saved else "with --no-lines"
    return f"with --{name.replace('_', '-')} {saved}, not {wanted}"


def _text_it_began_with(path: Path, text: str, digest: str) -> str:
    if fingerprint(text) == digest:
        return text
    if isinstance(text, JoinedFiles):  # format version 1 put nothing between the files
        end_to_end = cleaned(text.end_to_end())
        if fingerprint(end_to_end) == digest:
            return end_to_end
    raise ValueError(f"{path} was trained on another text. Resume it with the same files, in the same order.")


def _file_lengths(saved: Any, characters: int) -> list[int]:
    if saved is None:
        return [characters]
    if not all(isinstance(length, int) and length > 0 for length in saved) or sum(saved) != characters:
        raise ValueError("file_lengths does not fit the text")
    return list(saved)


def _restore_history(trainer: Trainer, arrays: dict[str, Array]) -> None:
    steps = arrays["training.history.loss"].size
    checks = arrays["training.history.held_out"].size // 2  # each is a step and a loss
    if not steps or not checks:
        raise ValueError("its history is empty")
    trainer.losses = _checked(arrays, "training.history.loss", (steps,), np.float64).tolist()
    trainer.grad_norms = _checked(arrays, "training.history.grad_norm", (steps,), np.float64).tolist()
    held_out = _checked(arrays, "training.history.held_out", (checks, 2), np.float64)
    trainer.checks = [(int(step), loss) for step, loss in held_out.tolist()]
    if not all(0 <= step <= steps for step, _ in trainer.checks):
        raise ValueError("training.history.held_out names a step that was never taken")


def _restore_weights(trainer: Trainer, arrays: dict[str, Array]) -> None:
    fresh = trainer.weights()

    def weights(prefix: str) -> dict[str, Array]:
        return {name: _checked(arrays, prefix + name, like.shape, like.dtype) for name, like in fresh.items()}

    def weights_or_model(prefix: str) -> dict[str, Array]:
        """A group that equals the model is not stored."""
        stored = any(name.startswith(prefix) for name in arrays)
        return weights(prefix if stored else "")

    trainer.model_with(model_weights(arrays))  # refuses what `load` would refuse
    trainer.model.load_state_dict(weights("training.weights."))
    trainer.average = weights_or_model("training.average.")
    best_step, best_loss = min(trainer.checks, key=lambda check: check[1])
    trainer.best = Snapshot(best_step, best_loss, weights_or_model("training.best."))


def _restore_optimizer(trainer: Trainer, arrays: dict[str, Array]) -> None:
    state = {}
    for index, (name, weight) in enumerate(trainer.weights().items()):
        prefix = f"training.optimizer.{name}."
        step = _checked(arrays, prefix + "step", (), np.integer)
        mean = _checked(arrays, prefix + "exp_avg", weight.shape, weight.dtype)
        mean_square = _checked(arrays, prefix + "exp_avg_sq", weight.shape, weight.dtype)
        if step != trainer.steps_done:
            raise ValueError(f"{prefix}step is {step}, but the history has {trainer.steps_done} steps")
        if (mean_square < 0).any():
            raise ValueError(f"{prefix}exp_avg_sq is negative")
        state[index] = {"step": step, "exp_avg": mean, "exp_avg_sq": mean_square}
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": state})


def _restore_state(trainer: Trainer, arrays: dict[str, Array]) -> None:
    settings = trainer.settings
    shape = (settings.layers, settings.batch, settings.hidden)

    def part(name: str) -> Tensor:
        return Tensor(_checked(arrays, f"training.state.{name}", shape, np.float32))

    trainer.state = (part("h"), part("c")) if settings.cell == "lstm" else part("h")


def _checked(arrays: dict[str, Array], name: str, shape: tuple[int, ...], dtype: Any) -> Array:
    """NumPy would broadcast or convert a wrong array without a word, and the run would go on from wrong numbers."""
    array = arrays[name]
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    if not np.issubdtype(array.dtype, dtype):
        raise ValueError(f"{name} has the wrong type, {array.dtype}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array
