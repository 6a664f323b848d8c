"""What surrounds the trainer's steps: a progress bar, samples, saving, and stopping cleanly."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from .. import rng
from ..files import check_distinct, check_writable
from . import checkpoint
from .evaluation import described, mean_loss
from .generation import generate
from .history import history_drawer
from .model import CharModel
from .settings import Settings
from .text import cleaned
from .trainer import Diverged, Trainer

SAVE_EVERY = 100  # steps
SAMPLES, SAMPLE_LENGTH = 5, 200  # in a run


def train(
    text: str, out: str | PathLike[str], *, resume: bool = False, overwrite: bool = False,
    plot: str | PathLike[str] | None = None, quiet: bool = False, **settings: Any,
) -> CharModel:  # fmt: skip
    """Train on `text`, keep the run in the file `out`, and return the model. `settings` are named as the flags are."""
    out, plot = Path(out), None if plot is None else Path(plot)
    check_distinct([out, plot], [])
    check_writable(out)
    if out.exists() and not (resume or overwrite):
        raise FileExistsError(f"{out} exists. Continue it with --resume, replace it with --overwrite, or change --out.")
    draw_history = history_drawer(plot) if plot else None
    text = cleaned(text)
    trainer = checkpoint.resumed(out, text, settings) if resume else Trainer(text, Settings(**settings))
    if trainer.steps_done > trainer.settings.steps:
        raise ValueError(f"{out} is at step {trainer.steps_done:,} already. --steps counts the whole run: raise it.")
    try:
        _run(trainer, out, quiet)
    finally:  # the history of a run that diverged is the one most worth seeing
        if draw_history:
            draw_history(trainer)

    kept = trainer.result()
    model = trainer.model_with(kept.weights)
    if not quiet:
        reason = "" if kept.step == trainer.steps_done else "; later ones did no better on held-out text"
        print(f"Saved {out}, with the weights of step {kept.step:,}{reason}.", flush=True)
        print(f"Held-out loss: {described(mean_loss(model, trainer.held_out[:, None]))}")
    return model


def _run(trainer: Trainer, out: Path, quiet: bool) -> None:
    from tqdm import tqdm  # slow to import, and needed only here

    steps, saved = trainer.settings.steps, trainer.steps_done
    if not quiet:
        print(_summary(trainer), file=sys.stderr)
    pause = 0.2 if sys.stderr.isatty() else 5  # seconds between redraws: a log file keeps every one
    bar = tqdm(total=steps, initial=saved, unit="step", disable=quiet, mininterval=pause, maxinterval=60)
    with bar, _interruptions() as interrupted:
        for done in range(saved + 1, steps + 1):
            try:
                trainer.step()
                trainer.check_if_due()
                if (stopping := interrupted.is_set()) or done % SAVE_EVERY == 0 or done == steps:
                    trainer.check_last_update()
                    checkpoint.save(trainer, out)
                    saved = done
            except Diverged as error:
                left = f"{out} holds the run at step {saved:,}: add --resume." if saved else "Nothing was saved."
                raise Diverged(f"{error} {left}") from None
            bar.set_postfix_str(_status(trainer), refresh=False)
            bar.update()
            if stopping:
                break
            if not quiet and done * SAMPLES // steps > (done - 1) * SAMPLES // steps:
                bar.write(f"\n--- step {done:,} ---\n{_sample(trainer)}\n", sys.stderr)
    if interrupted.is_set():
        if not quiet:
            print(f"Stopped at step {trainer.steps_done:,} and saved {out}. Add --resume to go on.", file=sys.stderr)
        raise KeyboardInterrupt


def _summary(trainer: Trainer) -> str:
    parameters = sum(p.numel() for p in trainer.model.parameters())
    return (
        f"{parameters:,} parameters, {len(trainer.vocabulary):,} distinct characters, "
        f"{trainer.streams.windows:,} steps to an epoch, {len(trainer.held_out):,} characters held out"
    )


def _status(trainer: Trainer) -> str:
    return f"loss {trainer.losses[-1]:.3f}, held out {trainer.checks[-1][1]:.3f}, grad {trainer.grad_norms[-1]:.2f}"


def _sample(trainer: Trainer) -> str:
    """Puts the random numbers back afterwards, so that watching a run does not change its dropout."""
    before = rng.get_state()
    text = generate(trainer.model_with(trainer.average), length=SAMPLE_LENGTH, temperature=0.8)
    rng.set_state(before)
    return text


@contextmanager
def _interruptions() -> Iterator[threading.Event]:
    """Ctrl-C and `kill` wait for the step to end: half an update could not be resumed. A second one does not wait."""
    asked = threading.Event()

    def ask_to_stop(*_: Any) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, ask_to_stop) for number in signals}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
