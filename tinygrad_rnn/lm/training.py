"""What surrounds the trainer's steps: starting or resuming, saving, and stopping cleanly."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from ..files import check_distinct, check_writable
from . import checkpoint
from .evaluation import described, evaluate
from .history import draw_history, empty_plot
from .model import CharModel
from .progress import Console, Progress
from .resuming import resumed
from .settings import Settings
from .splitting import looks_like_a_list
from .text import JoinedFiles, cleaned
from .trainer import Diverged, Trainer

SAVE_EVERY = 100  # steps
LIST_NOTE = (
    "This text looks like a list, so its lines are shuffled and each is an example. "
    "If their order matters, add --no-lines."
)
NO_TEST_NOTE = (
    "This run began under version 0.1.0, which kept no text apart for a final test. "
    "For a fair loss, use `tinygrad-rnn eval` on new text."
)


def train(
    text: str, out: str | PathLike[str], *, resume: bool = False, overwrite: bool = False,
    plot: str | PathLike[str] | None = None, quiet: bool = False, **settings: Any,
) -> CharModel:  # fmt: skip
    """Train on `text`, keep the run in the file `out`, and return the model. `settings` are named as the flags are."""
    out = Path(out)
    plot = None if plot is None else Path(plot)
    check_distinct([out, plot], [])
    check_writable(out)
    checkpoint.import_safetensors()  # if it is missing, fail now and not at the first save
    if not isinstance(text, JoinedFiles):  # which is clean already
        text = cleaned(text)

    with _locked(out):
        if out.exists() and not (resume or overwrite):
            raise FileExistsError(
                f"{out} exists. Continue it with --resume, replace it with --overwrite, or change --out."
            )
        history = empty_plot(plot) if plot else None
        trainer = resumed(out, text, settings) if resume else _started(text, settings, quiet)
        if trainer.steps_done > trainer.settings.steps:
            raise ValueError(
                f"{out} is at step {trainer.steps_done:,} already. --steps counts the whole run: raise it."
            )
        try:
            _take_steps(trainer, out, quiet)
        finally:  # the history of a run that diverged is the one most worth seeing
            if plot and history:
                draw_history(trainer, history)
                history.save(plot)

    kept = trainer.result()
    model = trainer.model_with(kept.weights)
    if not quiet:
        reason = "" if kept.step == trainer.steps_done else "; later ones did no better on the validation text"
        print(f"Saved {out}, with the weights of step {kept.step:,}{reason}.", file=Console(sys.stdout))
        score = f"Held-out loss: {described(evaluate(model, trainer.test))}" if trainer.test else NO_TEST_NOTE
        print(score, file=Console(sys.stdout))
    return model


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Refuse a second run to this checkpoint. The lock is on a file beside it, since each save replaces `out`."""
    from filelock import FileLock, Timeout  # here, so that the rest of `lm` works without it, as in a browser

    target = out.resolve()
    marker = target.with_name(f".tinygrad-rnn-{target.name}.lock")
    try:
        lock = FileLock(marker).acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"Another training run is writing {out}. Wait for it to end, or change --out.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # a marker that is left behind stops nobody
                marker.unlink()


def _started(text: str, settings: dict[str, Any], quiet: bool) -> Trainer:
    is_a_list = "lines" not in settings and looks_like_a_list(text)
    lengths = text.lengths if isinstance(text, JoinedFiles) else None
    trainer = Trainer(text, Settings(**dict(settings, lines=True) if is_a_list else settings), lengths)
    if is_a_list and not quiet:
        print(LIST_NOTE, file=Console(sys.stderr))
    return trainer


def _take_steps(trainer: Trainer, out: Path, quiet: bool) -> None:
    last_step = trainer.settings.steps
    saved_step = trainer.steps_done
    with closing(Progress(trainer, quiet)) as progress, _interruptions() as interrupted:
        while trainer.steps_done < last_step:
            try:
                trainer.step()
                trainer.check_if_due()
                ending = interrupted.is_set() or trainer.steps_done == last_step
                if ending or trainer.steps_done % SAVE_EVERY == 0:
                    trainer.stop_if_last_update_diverged()
            except Diverged as error:
                left = f"{out} holds the run at step {saved_step:,}: add --resume."
                raise Diverged(f"{error} {left if saved_step else 'Nothing was saved.'}") from None

            if ending:
                _save_here_or_beside(trainer, out)
            elif trainer.steps_done % SAVE_EVERY == 0:
                try:
                    checkpoint.save(trainer, out)
                    saved_step = trainer.steps_done
                except OSError as error:  # another program may have the file open, and let go before the next save
                    progress.say(f"{error} Training goes on, and will try again.")
            progress.advance()
            if ending and interrupted.is_set():
                break
            progress.sample_if_due()
    if interrupted.is_set():
        if not quiet:
            stopped = f"Stopped at step {trainer.steps_done:,} and saved {out}. Add --resume to go on."
            print(stopped, file=Console(sys.stderr))
        raise KeyboardInterrupt


def _save_here_or_beside(trainer: Trainer, out: Path) -> None:
    """The last save has no second chance. If `out` cannot be replaced, the run is kept under another name."""
    try:
        checkpoint.save(trainer, out)
    except OSError as error:
        spare = out.with_stem(f"{out.stem}-step-{trainer.steps_done}")
        while spare.exists():
            spare = spare.with_stem(spare.stem + "-again")
        try:
            checkpoint.save(trainer, spare)
        except OSError:
            raise error from None
        raise OSError(f"{error} The run was saved as {spare} instead.") from None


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
