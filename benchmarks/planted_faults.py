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


def echo(delay):
    """At every step, the input of some steps before."""

    def task(steps):
        x = tr.randn(steps, BATCH, 1)
        return x, tr.cat([0 * x[:delay], x[:-delay]])

    return task


def running_mean(steps):
    x = tr.randn(steps, BATCH, 1) + tr.randn(BATCH, 1)
    return x, tr.stack([x[: t + 1].mean(0) for t in range(steps)])


def noisy_wave(steps):
    x, y = wave(steps)
    return x + 0.4 * tr.randn(*x.shape), y + 0.4 * tr.randn(*y.shape)


def forecast(steps):
    x, y = wave(steps)
    return x, y[-1]


def largest(steps):
    x = tr.randn(steps, BATCH, 1)
    return x, x.amax(0) - 2


def shuffled(steps):
    x, y = wave(steps)
    return x, y[:, tr.randperm(BATCH)]


def with_a_gap(steps):
    x, y = wave(steps)
    x[3, 0] = np.nan
    return x, y


def whole(rnn, x):
    return rnn(x)[0]


def in_chunks(rnn, x):
    outputs, state = [], None
    for chunk in x.split(5):
        out, state = rnn(chunk, tr.detach(state))
        outputs.append(out)
    return tr.cat(outputs)


def pooled(rnn, x):
    return rnn(x)[0].mean(0, keepdim=True)


def attended(rnn, x):
    out = rnn(x)[0]
    return (F.softmax(out[..., :1] * 4, 0) * out).sum(0, keepdim=True)


def restarted(rnn, x):
    return tr.cat([rnn(step)[0] for step in x.split(1)])


def padded(rnn, x):
    """Only one row is as long as the batch."""
    return rnn(tr.cat([x, 0 * x[:3]]), lengths=[len(x) + 3] + [len(x)] * (BATCH - 1))[0]


def filled(value, part=""):
    return lambda model: [nn.init.constant_(p, value) for name, p in model.named_parameters() if part in name]


def trial(
    layer=nn.GRU, task=wave, steps=15, run=whole, inputs=(1, 0), targets=(1, 0), squash=lambda y: y,
    init=lambda model: None, trained=lambda model: model, rule=optim.Adam, lr=0.01, **options,
):  # fmt: skip
    tr.manual_seed(0)
    rnn = layer(1, HIDDEN, **options)
    model = nn.ModuleList([rnn, head := nn.Linear(HIDDEN * (1 + rnn.bidirectional), 1)])
    init(model)
    optimizer = rule(trained(model).parameters(), lr=lr)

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
# These were written after the findings' definitions and thresholds were fixed, and none was changed to suit them.
HELD_OUT_FAILING = {
    "an echo of 8 steps, cut every 5": dict(task=echo(8), steps=30, run=in_chunks),
    "an echo of 30 steps through a plain RNN": dict(layer=nn.RNN, task=echo(30), steps=60),
    "the state is not passed on": dict(task=echo(2), run=restarted),
    "a detached output": dict(task=first, steps=6, run=lambda rnn, x: rnn(x)[0].detach()),
    "a NaN in the data": dict(task=with_a_gap),
    "targets of other rows": dict(task=shuffled),
    "SGD at a rate of 3": dict(rule=optim.SGD, lr=3),
    "RMSprop at a rate of 1": dict(layer=nn.LSTM, task=echo(3), rule=optim.RMSprop, lr=1),
    "a ReLU output, targets below 0": dict(targets=(1, -2), squash=tr.relu),
    "a softmax over one output": dict(squash=lambda y: F.softmax(y, -1)),
    "an LSTM whose gates start shut": dict(layer=nn.LSTM, task=echo(2), init=filled(-10, "bias_hh")),
    "100 steps through an LSTM": dict(layer=nn.LSTM, task=first, steps=100),
    "the first output, where the last was meant": dict(task=last, run=lambda rnn, x: rnn(x)[0][:1]),
}
HELD_OUT_HEALTHY = {
    "an echo of 3 steps, 60 steps long": dict(layer=nn.LSTM, task=echo(3), steps=60),
    "an echo of 1 step, cut every 5": dict(task=echo(1), steps=30, run=in_chunks),
    "a running mean": dict(task=running_mean, steps=40),
    "a noisy wave, 80 steps long": dict(task=noisy_wave, steps=80),
    "a noisy wave, cut every 5": dict(layer=nn.LSTM, task=noisy_wave, steps=30, run=in_chunks),
    "one forecast after 20 steps": dict(layer=nn.LSTM, task=forecast, steps=20),
    "one forecast after 60 steps": dict(task=forecast, steps=60),
    "the largest input, by mean pooling": dict(task=largest, steps=50, run=pooled),
    "the largest input, by attention": dict(layer=nn.LSTM, task=largest, steps=50, run=attended),
    "three layers": dict(layer=nn.LSTM, task=echo(1), steps=40, num_layers=3),
    "SGD at a rate of 0.3": dict(layer=nn.RNN, task=echo(1), steps=40, rule=optim.SGD, lr=0.3),
    "inputs times 4, under RMSprop": dict(task=echo(1), inputs=(4, 0), rule=optim.RMSprop),
}

if __name__ == "__main__":
    print_row("Model", "Loss", "Findings before", "Findings after", header=True)
    with np.errstate(all="ignore"):
        for name, options in (FAILING | HEALTHY | HELD_OUT_FAILING | HELD_OUT_HEALTHY).items():
            print_row(name, *trial(**options))
