"""Texts and a model small enough to train in a blink, and checkpoints of each format version."""

import itertools
import json
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tinygrad_rnn import lm, optim

TEXT = "".join(f'{who} said "{what}" (café 한글)\n' for what in ("yes", "no", "so") for who in ("Ann", "Bo")) * 5
TINY = {"hidden": 8, "embedding": 4, "window": 6, "batch": 3, "steps": 12}
FLAGS = [part for name, value in TINY.items() for part in (f"--{name}", str(value))]

NAMES = ["".join(letters) for letters in itertools.product("abcdwz", "aeiou", "nl")]  # 60, all different
THREE_FILES = {"a.txt": "\n".join(NAMES[:20]), "b.txt": "\n".join(NAMES[20:40]) + "\n", "c.txt": "\n".join(NAMES[40:])}
REPEATS = "\n".join(NAMES + NAMES[:30] * 2)

# Never rewrite these: users have such files. All have the settings of TINY, but for the steps.
HERE = Path(__file__).parent
VERSION_1 = HERE / "version-1.safetensors"  # TEXT, 60 steps
VERSION_1_FILES = HERE / "version-1-files.safetensors"  # THREE_FILES, 12 steps
VERSION_1_FILES_RESUMED = HERE / "version-1-files-resumed.safetensors"  # that, taken to 30 by the release that wrote it
VERSION_2_FILES = HERE / "version-2-files.safetensors"  # THREE_FILES, 12 steps
VERSION_2_LINES = HERE / "version-2-lines.safetensors"  # the same, with --lines
VERSION_2_REPEATS = HERE / "version-2-repeats.safetensors"  # REPEATS with --lines, 12 steps
VERSION_2_REPEATS_RESUMED = HERE / "version-2-repeats-resumed.safetensors"  # taken to 30 by the release that wrote it
VERSION_3_REPEATS = HERE / "version-3-repeats.safetensors"  # REPEATS, 12 steps
KEY = "tinygrad_rnn.lm"  # of a checkpoint's metadata


def read_checkpoint(path):
    """Its facts and its arrays, as any reader of safetensors finds them."""
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[KEY]), {name: array.copy() for name, array in load_file(path).items()}


def write_checkpoint(path, facts, arrays):
    save_file(arrays, path, {KEY: json.dumps(facts)})


def written(folder, texts):
    """Save each text under its name in the folder, and return the paths."""
    paths = [Path(folder, name) for name in texts]
    for path, text in zip(paths, texts.values()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return paths


def train(out, text=TEXT, **options):
    return lm.train(text, out, **{"quiet": True} | TINY | options)


def stored(path, group):
    """The arrays that a checkpoint keeps under `training.<group>.`, such as the latest "weights" or the "history"."""
    prefix, (_, arrays) = f"training.{group}.", read_checkpoint(path)
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def steps_in(path):
    return len(stored(path, "history")["loss"])


def after_step(monkeypatch, number, action):
    """Call `action(parameters)` after the update of that number, in every run."""
    step = optim.AdamW.step

    def watched(optimizer):
        step(optimizer)
        if optimizer.state_dict()["state"][0]["step"] == number:
            action(optimizer.param_groups[0]["params"])

    monkeypatch.setattr(optim.AdamW, "step", watched)
