"""A whole training step of the character model, beside the same model in PyTorch.

Both sides slice a window, run forward and backward, clip, step AdamW and update the averaged weights.

python benchmarks/training_step.py [--threads N] [--rounds N]
"""

import argparse
from dataclasses import replace

from timing import in_turns, print_machine, print_row

# isort: split

import numpy as np
import torch

from tinygrad_rnn.lm.settings import Settings
from tinygrad_rnn.lm.trainer import AVERAGING, Trainer

MODELS = [
    Settings(),
    Settings(hidden=256, embedding=64, lr=0.005, dropout=0.15),
    Settings(layers=2, hidden=256, embedding=64, window=64, lr=0.004, dropout=0.2),
]


class TorchTrainer:
    """Starts from the same weights as `ours`, and reads the same windows."""

    def __init__(self, ours):
        s, characters = ours.settings, len(ours.vocabulary)
        self.settings, self.streams, self.state, self.losses = s, ours.streams, None, []
        self.model = torch.nn.ModuleDict({
            "embedding": torch.nn.Embedding(characters, s.embedding),
            "rnn": torch.nn.LSTM(s.embedding, s.hidden, s.layers, dropout=s.dropout if s.layers > 1 else 0),
            "head": torch.nn.Linear(s.hidden, characters),
        })  # fmt: skip
        self.model.load_state_dict({name: torch.tensor(weight) for name, weight in ours.weights().items()})
        self.optimizer = torch.optim.AdamW(self.model.parameters(), s.lr, weight_decay=s.weight_decay)
        self.average = [p.detach().clone() for p in self.model.parameters()]

    def step(self):
        model, step = self.model, len(self.losses)
        inputs, targets = map(torch.from_numpy, self.streams.window_at(step))
        carried = torch.from_numpy(self.streams.carried_at(step)[:, None])
        h, state = model.rnn(model.embedding(inputs), self.state and tuple(part * carried for part in self.state))
        logits = model.head(torch.nn.functional.dropout(h, self.settings.dropout))
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), self.settings.clip)
        self.optimizer.step()
        self.state = tuple(part.detach() for part in state)
        for average, p in zip(self.average, model.parameters()):
            average.lerp_(p.detach(), AVERAGING / (AVERAGING + step))
        self.losses.append(loss.item())


def check_same_work(text, settings):
    """Without dropout, whose random numbers differ, the two must follow the same path."""
    ours = Trainer(text, replace(settings, dropout=0))
    theirs = TorchTrainer(ours)
    for _ in range(3):
        ours.step()
        theirs.step()
    np.testing.assert_allclose(ours.losses, theirs.losses, rtol=1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    # 65 characters, as tiny Shakespeare has. What they spell makes no difference to the time.
    text = "".join(map(chr, np.random.default_rng(0).integers(32, 32 + 65, 200_000)))
    print_machine(np, torch)
    print_row("Layers × hidden, embedding, window", "Dropout", "Ours, ms", "PyTorch, ms", "Ratio", header=True)
    for s in MODELS:
        check_same_work(text, s)
        ours = Trainer(text, s)
        times = in_turns(ours.step, TorchTrainer(ours).step, rounds=rounds, seconds=0.2)
        size = f"{s.layers} × {s.hidden}, {s.embedding}, {s.window}"
        print_row(size, s.dropout, *[f"{1e3 * t:.3g}" for t in times], f"{times[0] / times[1]:.2f}")


if __name__ == "__main__":
    main()
