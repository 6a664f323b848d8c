"""Training by truncated backpropagation through time. `Trainer.step` is the whole algorithm."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..bptt import detach
from ..nests import map_tensors
from ..nn import functional as F
from ..nn.utils import clip_grad_norm_
from ..optim import AdamW
from ..rng import manual_seed
from ..tensors import Array
from .evaluation import mean_loss
from .model import CharModel
from .settings import Settings
from .splitting import SPLIT_VERSION, halves, split
from .streams import Streams, side_by_side
from .text import fingerprint

AVERAGING = 16  # the average remembers about the last sixteenth of the steps so far
CHECK_EVERY = 100  # steps, or once an epoch if that is sooner
CHECK_ROWS, CHECK_LENGTH = 32, 1024  # a check reads this much of the validation text, at most


class Diverged(ValueError):
    """The loss or its gradient has blown up."""


class Snapshot(NamedTuple):
    """The averaged weights after some step, and their loss on the validation text."""

    step: int
    loss: float
    weights: dict[str, Array]


class Trainer:
    """A run in progress. Nothing in it depends on how long it will last, so any run can be extended.

    At a constant learning rate the weights jitter around a good place. Their running average sits
    closer to it than any one of them, and is what we test and keep. A small text is soon learned by
    heart, so of those averages we keep the one that does best on the validation text.
    """

    def __init__(
        self, text: str, settings: Settings, file_lengths: list[int] | None = None, split_version: int = SPLIT_VERSION
    ) -> None:
        self.settings = settings
        self.fingerprint = fingerprint(text)
        self.file_lengths = file_lengths or [len(text)]
        self.split_version = split_version
        self.vocabulary, training, held_out = split(text, self.file_lengths, settings, split_version)
        self.streams = Streams(training, settings.batch, settings.window)
        self.held_out = self.vocabulary.decode(held_out)
        validation, self.test = self.held_out, ""
        if split_version > 1:
            validation, self.test = halves(self.held_out, len(self.file_lengths), settings.lines)
        rows = min(math.ceil(len(validation) / CHECK_LENGTH), CHECK_ROWS)
        self.checked_ids = side_by_side(self.vocabulary.encode(validation), rows, min(len(validation), CHECK_LENGTH))

        self._spare = settings.new_model(self.vocabulary).eval()  # to try other weights in
        manual_seed(settings.seed)
        self.model = settings.new_model(self.vocabulary)
        self.optimizer = AdamW(self.model.parameters(), settings.lr, weight_decay=settings.weight_decay)
        self.state: Any = None
        self.average = self.weights()
        self.losses: list[float] = []
        self.grad_norms: list[float] = []
        self.best = self.snapshot()
        self.checks = [(0, self.best.loss)]  # (step, validation loss)

    @property
    def steps_done(self) -> int:
        """Updates so far, those before a resume included."""
        return len(self.losses)

    @np.errstate(all="ignore")  # an overflow ends in `Diverged`, which says more than NumPy's warning
    def step(self) -> None:
        """One window: forward, backward, clip, update."""
        inputs, targets = self.streams.window_at(self.steps_done)
        carried = self.streams.carried_at(self.steps_done)[:, None]
        logits, state = self.model(inputs, map_tensors(lambda part: part * carried, self.state))
        loss = F.cross_entropy(logits.flatten(0, 1), targets.ravel())

        self.optimizer.zero_grad()
        loss.backward()
        norm = clip_grad_norm_(self.model.parameters(), self.settings.clip or math.inf, error_if_nonfinite=False)
        self._stop_if_diverged(loss.item(), norm.item())
        self.optimizer.step()
        self.state = detach(state)  # the next window starts from this value, but its gradient stops here

        share = AVERAGING / (AVERAGING + self.steps_done)
        self.average = {name: w * share + self.average[name] * (1 - share) for name, w in self.weights().items()}
        self.losses.append(loss.item())
        self.grad_norms.append(norm.item())

    def check_if_due(self) -> None:
        """Now and then, score the averaged weights on the validation text, and remember them if they are the best."""
        if self.steps_done % min(self.streams.windows, CHECK_EVERY) == 0:
            now = self.snapshot()
            self.checks.append((now.step, now.loss))
            if now.loss < self.best.loss:
                self.best = now

    @np.errstate(all="ignore")
    def stop_if_last_update_diverged(self) -> None:
        """A step finds out whether the one before it diverged. Before saving, we cannot wait for the next."""
        loss = mean_loss(self.model_with(self.weights()), self.streams.ids[: self.settings.window + 1])
        self._stop_if_diverged(loss, self.grad_norms[-1])

    def result(self) -> Snapshot:
        """What to keep if the run ends here. Asking changes nothing, so stopping and resuming leaves no trace."""
        if self.checks[-1][0] == self.steps_done:
            return self.best
        now = self.snapshot()
        return now if now.loss < self.best.loss else self.best

    @np.errstate(all="ignore")
    def snapshot(self) -> Snapshot:
        """The averaged weights as they are now, scored."""
        return Snapshot(self.steps_done, mean_loss(self.model_with(self.average), self.checked_ids), self.average)

    def weights(self) -> dict[str, Array]:
        """The latest weights, not averaged."""
        return {name: weight.numpy() for name, weight in self.model.state_dict().items()}

    def model_with(self, weights: dict[str, Array]) -> CharModel:
        """A second model that holds these weights, in eval mode. It is the same object at every call."""
        self._spare.load_state_dict(weights)
        return self._spare

    def _stop_if_diverged(self, loss: float, norm: float) -> None:
        guessing = math.log(len(self.vocabulary))
        limit = max(3 * guessing, 9)
        if not (loss < limit and math.isfinite(norm)):  # a NaN fails both tests
            raise Diverged(
                f"Training diverged after step {self.steps_done:,}: the loss is {loss:.3g}, where guessing gets "
                f"{guessing:.3g}, and the gradient's norm is {norm:.3g}. Lower --lr (now {self.settings.lr:g}), "
                "or clip harder with --clip."
            )
