"""What a training run prints. Nothing here changes the run, or ends it."""

import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from .. import rng
from .generation import generate
from .trainer import Trainer

SAMPLES, SAMPLE_LENGTH = 5, 200  # how many a run shows, and the characters in each


class Console:
    """A stream that never fails. If its reader leaves, as in `train 2>&1 | head -1`, later text is dropped."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        """Write and flush. Text that does not fit the stream's code page is written with escapes."""
        try:
            self._stream.write(text)
            self._stream.flush()
        except UnicodeEncodeError:
            self.write(text.encode("ascii", "backslashreplace").decode())
        except OSError:  # BrokenPipeError, or "invalid argument" on Windows
            # The text is still in the stream's buffer, and would fail again when Python exits.
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)

    def flush(self) -> None:
        """`write` has flushed already."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Progress:
    """The progress bar, and the lines that are printed above it."""

    def __init__(self, trainer: Trainer, quiet: bool) -> None:
        from tqdm import tqdm  # slow to import, and needed only here

        self._trainer, self._quiet = trainer, quiet
        self._console: Any = Console(sys.stderr)
        if not quiet:
            self._console.write(_summary(trainer) + "\n")
        on_screen = sys.stderr.isatty()
        self._bar = tqdm(
            total=trainer.settings.steps,
            initial=trainer.steps_done,
            unit="step",
            disable=quiet,
            file=self._console,
            dynamic_ncols=on_screen,
            mininterval=0.2 if on_screen else 5,  # seconds between redraws: a log file keeps every one
            maxinterval=60,
        )

    def advance(self) -> None:
        """Count the step just taken."""
        trainer = self._trainer
        status = f"loss {trainer.losses[-1]:.3f}, validation {trainer.checks[-1][1]:.3f}"
        self._bar.set_postfix_str(f"{status}, grad {trainer.grad_norms[-1]:.2f}", refresh=False)
        self._bar.update()

    def sample_if_due(self) -> None:
        """Show what the model writes, at the end of each of `SAMPLES` equal parts of the run."""
        done, steps = self._trainer.steps_done, self._trainer.settings.steps
        parts_done, parts_before = done * SAMPLES // steps, (done - 1) * SAMPLES // steps
        if self._quiet or parts_done == parts_before:
            return
        before = rng.get_state()
        text = generate(self._trainer.model_with(self._trainer.average), length=SAMPLE_LENGTH, temperature=0.8)
        rng.set_state(before)  # so that watching a run does not change its dropout
        self.say(f"\n--- step {done:,} ---\n{text}\n")

    def say(self, line: str) -> None:
        """Print above the bar, even in a quiet run."""
        self._bar.write(line, self._console)

    def close(self) -> None:
        """Leave the bar as it stands."""
        self._bar.close()


def _summary(trainer: Trainer) -> str:
    parameters = sum(parameter.numel() for parameter in trainer.model.parameters())
    files = len(trainer.file_lengths)
    source = f" from {files:,} files" if files > 1 else ""
    return (
        f"{parameters:,} parameters, {len(trainer.vocabulary):,} distinct characters, "
        f"{trainer.streams.windows:,} steps to an epoch, {len(trainer.held_out):,} characters held out{source}"
    )
