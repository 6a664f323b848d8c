"""What `diagnose()` says of small models that fail to learn, each for another cause, and of healthy ones.

Each is traced before and after 200 updates. "Loss" is the last loss over that of the best constant output.

python benchmarks/planted_faults.py
"""

# ruff: noqa: C408

from timing import print_row

# isort: split

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, optim

UPDATES, BATCH, HIDDEN = 200, 32, 16


def wave(steps):
    """The next point of a sine wave, at every step."""
    series = (0.3 * tr.arange(steps + 1.0)[:, None, None] + 6.3 * tr.rand(BATCH, 1)).sin()
    return series[:-1], series[1:]


def first(steps):
    """The first input, at the last step."""
    x = tr.randn(steps, BATCH, 1)
    return x, x[0]


def last(steps):
    """The input before the last, at the last step."""
    x = tr.randn(steps, BATCH, 1)
    return x, x[-2]


def whole(rnn, x):
    return rnn(x)[0]


def in_chunks(rnn, x):
    outputs, state = [], None
    for chunk in x.split(5):
        out, state = rnn(chunk, tr.detach(state))
        outputs.append(out)
    return tr.cat(outputs)


def padded(rnn, x):
    """Only one row is as long as the batch."""
    return rnn(tr.cat([x, 0 * x[:3]]), lengths=[len(x) + 3] + [len(x)] * (BATCH - 1))[0]


def filled(value, part=""):
    return lambda model: [nn.init.constant_(p, value) for name, p in model.named_parameters() if part in name]


def trial(
    layer=nn.GRU, task=wave, steps=15, run=whole, inputs=(1, 0), targets=(1, 0), squash=lambda y: y,
    init=lambda model: None, trained=lambda model: model, lr=0.01, **options,
):  # fmt: skip
    tr.manual_seed(0)
    rnn = layer(1, HIDDEN, **options)
    model = nn.ModuleList([rnn, head := nn.Linear(HIDDEN * (1 + rnn.bidirectional), 1)])
    init(model)
    optimizer = optim.Adam(trained(model).parameters(), lr=lr)

    def backpropagate():
        model.zero_grad()
        x, y = task(steps)
        out, y = run(rnn, inputs[0] * x + inputs[1]), targets[0] * y + targets[1]
        loss = F.mse_loss(squash(head(out if y.ndim == 3 else out[-1])), y)
        loss.backward()
        return loss.item() / y.var().item()

    def findings():
        with tr.trace_steps() as trace:
            backpropagate()
        return ", ".join(f"{f.kind} ({f.cause})" if f.cause else f.kind for f in trace.diagnose()) or "none"

    before = findings()
    for _ in range(UPDATES):
        loss = backpropagate()
        optimizer.step()
    return f"{loss:.2g}", before, findings()


FAILING = {
    "cuts before the only loss": dict(task=first, run=in_chunks),
    "a tanh output, targets near 10": dict(targets=(5, 10), squash=tr.tanh),
    "a sigmoid output, targets of both signs": dict(targets=(3, 0), squash=tr.sigmoid),
    "the last output of padded rows": dict(task=last, run=padded),
    "only the output layer is trained": dict(task=first, trained=lambda model: model[1]),
    "a learning rate of 5": dict(task=last, lr=5),
    "a learning rate of 1e-7": dict(lr=1e-7),
    "all weights equal": dict(layer=nn.RNN, task=first, steps=5, init=filled(0.1)),
    "inputs times 1e-5": dict(inputs=(1e-5, 0)),
    "inputs near 500": dict(layer=nn.LSTM, inputs=(60, 500)),
    "targets near 5000": dict(targets=(600, 5000)),
    "60 steps through a plain RNN": dict(layer=nn.RNN, task=first, steps=60),
    "dead ReLUs": dict(layer=nn.RNN, nonlinearity="relu", init=filled(-3, "bias_hh")),
    "large recurrent weights": dict(
        layer=nn.RNN, task=first, steps=40, init=lambda model: nn.init.orthogonal_(model[0].weight_hh_l0, 4)
    ),
}
HEALTHY = {
    "a GRU on a 50-step wave": dict(steps=50),
    "an LSTM on a 50-step wave": dict(layer=nn.LSTM, steps=50),
    "a plain RNN on a 50-step wave": dict(layer=nn.RNN, steps=50),
    "a ReLU RNN": dict(layer=nn.RNN, nonlinearity="relu"),
    "two layers with dropout": dict(num_layers=2, dropout=0.1),
    "two directions": dict(bidirectional=True),
    "truncated BPTT on a wave": dict(steps=20, run=in_chunks),
    "a memory of 6 steps": dict(task=first, steps=6),
    "one loss after 40 steps, decided by the last two": dict(task=last, steps=40),
    "a tanh output, targets within ±1": dict(squash=tr.tanh),
    "padded rows, read at their ends": dict(task=last, run=lambda rnn, x: padded(rnn, x)[: len(x)]),
    "a frozen reservoir": dict(layer=nn.RNN, init=lambda model: model[0].requires_grad_(False), trained=lambda m: m[1]),
    "inputs times 0.05, and biases of 0": dict(inputs=(0.05, 0), init=filled(0, "bias")),
    "targets near 10": dict(targets=(5, 10), lr=0.03),
}

if __name__ == "__main__":
    print_row("Model", "Loss", "Findings before", "Findings after", header=True)
    with np.errstate(all="ignore"):
        for name, options in (FAILING | HEALTHY).items():
            print_row(name, *trial(**options))
