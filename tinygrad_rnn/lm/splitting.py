"""Which part of a text is trained on, and which tenth is held out.

Half of that tenth, the validation text, chooses the weights to keep. They suit it a little by luck, so the loss
that we report comes from the other half, the test text.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..tensors import Array
from .settings import Settings
from .text import as_lines, filled_lines
from .vocabulary import Vocabulary

MIN_LINES, MAX_LINES = 20, 5_000_000  # with --lines; the minimum counts different lines
# A stored run goes on as it began. Version 1 validates on all that is held out, and may hold out a copy of a line.
SPLIT_VERSION = 2


def split(
    text: str, file_lengths: Sequence[int], settings: Settings, version: int = SPLIT_VERSION
) -> tuple[Vocabulary, Array, Array]:
    """The vocabulary, the ids to train on and the ids held out. `file_lengths` counts each file's characters."""
    spans = list(itertools.pairwise(itertools.accumulate(file_lengths, initial=0)))
    if settings.lines or len(spans) > 1:
        parts = _by_lines(text, spans, settings.seed, version) if settings.lines else _by_files(text, spans)
        vocabulary = Vocabulary("".join(parts))
        training, held_out = map(vocabulary.encode, parts)
    else:
        vocabulary = Vocabulary(text)
        ids, cut = vocabulary.encode(text), training_size(len(text))
        training, held_out = ids[:cut], ids[cut:]
    _check_enough(len(text), len(training), len(held_out), settings, version)
    return vocabulary, training, held_out


def halves(held_out: str, files: int, lines: bool) -> tuple[str, str]:
    """The validation text and the test text. Lines go to each in turn, or else two stretches for each file do."""
    if lines:
        validation, test = _every_nth_line(filled_lines(held_out), 2)
        return as_lines(validation), as_lines(test)
    count = min(2 * files, len(held_out) // 2)
    cuts = [len(held_out) * i // count for i in range(count + 1)]
    stretches = [held_out[start:end] for start, end in itertools.pairwise(cuts)]
    return "".join(stretches[::2]), "".join(stretches[1::2])


def training_size(characters: int) -> int:
    """The first nine tenths."""
    return characters * 9 // 10


def looks_like_a_list(text: str) -> bool:
    """Whether the text starts with lines that are nearly all a word or two, or nearly all sorted, up or down."""
    lines = filled_lines(text[:100_000].casefold())
    if len(set(lines)) < MIN_LINES:
        return False
    share_brief = np.mean([len(line) <= 30 and len(line.split()) <= 2 for line in lines])
    share_rising = np.mean([before < after for before, after in itertools.pairwise(lines) if before != after])
    return bool(share_brief > 0.9 or share_rising > 0.9 or share_rising < 0.1)


def _by_files(text: str, spans: list[tuple[int, int]]) -> tuple[str, str]:
    """The start of every file, and the end of every file."""
    training, held_out = [], []
    for start, end in spans:
        file = text[start:end]
        cut = max(training_size(len(file)), 1)
        line_start = file.rfind("\n", 0, cut) + 1
        if line_start >= 0.8 * len(file):  # keep the line whole, unless that holds out over a fifth
            cut = line_start
        training.append(file[:cut])
        held_out.append(file[cut:])
    return _on_their_own_lines(training), _on_their_own_lines(held_out)


def _on_their_own_lines(parts: list[str]) -> str:
    return "".join(part.removesuffix("\n") + "\n" for part in parts if part)


def _by_lines(text: str, spans: list[tuple[int, int]], seed: int, version: int) -> tuple[str, str]:
    """Nine lines in ten, and the rest, each in random order."""
    if text.count("\n") > MAX_LINES:
        raise ValueError(f"A list can have up to {MAX_LINES:,} lines. Use a part of this one, or add --no-lines.")
    # A resumed run shuffles again. NumPy promises that RandomState, unlike Generator, repeats in every version.
    shuffle = np.random.RandomState(np.random.PCG64(seed)).shuffle
    lines: list[str] = []
    for start, end in spans:
        of_one_file = filled_lines(text[start:end])
        shuffle(of_one_file)
        lines += of_one_file
    # The lines are still grouped by file, so taking every tenth gives each file its share.
    if version == 1:
        held_out = lines[9::10]
        del lines[9::10]
    elif (different := len(set(lines))) < MIN_LINES:
        raise ValueError(
            f"--lines needs {MIN_LINES} different lines, and this has only {different}. Give more, or use --no-lines."
        )
    else:
        lines, held_out = _every_nth_line(lines, 10)
    shuffle(lines)
    shuffle(held_out)
    return as_lines(lines), as_lines(held_out)


def _every_nth_line(lines: list[str], n: int) -> tuple[list[str], list[str]]:
    """The rest, and every nth of the different lines. Copies stay together, or a model could pass from memory."""
    taken = set(list(dict.fromkeys(lines))[n - 1 :: n])
    return [line for line in lines if line not in taken], [line for line in lines if line in taken]


def _check_enough(characters: int, training: int, held_out: int, settings: Settings, version: int) -> None:
    one_step = settings.batch * settings.window + 1
    if training >= one_step and held_out >= (2 if version == 1 else 4):  # scoring a text takes 2 characters
        return
    if training == training_size(characters):
        fewest = max(math.ceil(one_step * 10 / 9), 31)  # a text of 31 is the shortest that holds out 4
        needed = f"at least {fewest:,}, since 10% is held out"
    else:
        needed = f"at least {one_step:,} to train on and 4 to hold out, and it gives {training:,} and {held_out:,}"
    raise ValueError(
        f"The text has {characters:,} characters, but a batch of {settings.batch:,} and a window of "
        f"{settings.window:,} need {needed}. Give more text, or lower --batch or --window."
    )
