"""Draws the gallery from real runs, and writes the page that shows it.

python viz/gallery.py [FOLDER]
"""

import inspect
import sys
from pathlib import Path

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, optim, viz

SCENES = []


def scene(heading):
    """The function's docstring is the picture's caption."""
    return lambda function: SCENES.append((heading, function)) or function


def randn(*shape):
    return tr.randn(*shape, dtype=tr.float64)


def spell(layer, text, window=None):
    """Trace `layer` predicting each next character of the text."""
    letters = sorted(set(text))
    ids = tr.tensor([letters.index(letter) for letter in text])[:, None]
    head = nn.Linear(layer.hidden_size, len(letters)).double()

    def chunk_loss(x, y, state):
        out, state = layer(F.one_hot(x, layer.input_size).double(), state)
        return F.cross_entropy(head(out).flatten(0, 1), y.flatten(), reduction="sum"), state

    with tr.trace_steps() as run:
        list(tr.truncated_bptt(chunk_loss, ids[:-1], ids[1:], window=window or len(text)))
    return run, {"inputs": text[:-1], "targets": text[1:]}


def regress(layer, steps):
    """Trace `layer` on noise, with a squared error at every step."""
    with tr.trace_steps() as run:
        out, _ = layer(randn(steps, 1, layer.input_size))
        F.mse_loss(out, randn(*out.shape), reduction="sum").backward()
    return run


def scaled_rnn(gain):
    rnn = nn.RNN(4, 16).double()
    rnn.weight_hh_l0.data = gain * np.linalg.qr(randn(16, 16).numpy())[0]
    return rnn


def hello():
    """The walkthrough that the README shows."""
    shapes = {"W_xh": (3, 4), "W_hh": (3, 3), "W_hz": (4, 3)}
    W_xh, W_hh, W_hz = (
        nn.Parameter(tr.randint(-9, 10, shape).double() / 10).named(name) for name, shape in shapes.items()
    )
    with tr.trace_steps() as run:
        h, loss = tr.zeros(3, dtype=tr.float64), 0
        targets = [1, 2, 2, 3]
        for t, x in enumerate(F.one_hot(tr.tensor([0, 1, 2, 2]), 4).double()):
            h = tr.tanh(W_xh @ x + W_hh @ h)
            loss = loss + F.cross_entropy(W_hz @ h, targets[t])
        loss.backward()
    return viz.walkthrough(run, inputs="hell", targets="ello", classes="helo")


@scene("One frame of a walkthrough")
def walkthrough():
    """`viz.walkthrough(run)[14]`. [The animation](walkthrough.gif) has every frame, from the given weights to dW."""
    return hello()[14]


@scene("Truncated BPTT")
def truncated():
    """Two layers, two chunks, one `backward()` for each. The state crosses the cut; its gradient meets a stop bar."""
    run, labels = spell(nn.RNN(8, 12, num_layers=2).double(), "seventy", window=3)
    return viz.unrolled(run, **labels, count_from=1)


@scene("An LSTM's two states")
def lstm():
    """The gradient of the last loss alone (`loss=-1`). More of it survives along c than along h."""
    run, labels = spell(nn.LSTM(8, 12).double(), "memory")
    return viz.unrolled(run, **labels, loss=-1)


@scene("Both directions")
def bidirectional():
    """Each cell of the upper layer reads both directions of the lower one."""
    return viz.unrolled(regress(nn.GRU(3, 6, num_layers=2, bidirectional=True).double(), 4))


@scene("Encoder and decoder")
def encoder_decoder():
    """The encoder has no loss of its own. All that it learns comes through its last state."""
    model = nn.Module()
    model.encoder, model.decoder, model.head = nn.GRU(3, 8), nn.GRU(3, 8), nn.Linear(8, 5)
    model.double()
    with tr.trace_steps() as run:
        _, state = model.encoder(randn(3, 3))
        out, _ = model.decoder(randn(3, 3), state)
        F.cross_entropy(model.head(out), [1, 4, 0], reduction="sum").backward()
    return viz.unrolled(run, ["le", "chat", "noir", "<go>", "black", "cat"], targets=["black", "cat", "<eos>"])


@scene("Attention")
def attention():
    """Each decoder step has a rail to the encoder. Where it meets a step's line stands the gradient that this one link
    sends back. The chosen word is fed back through an argmax, so no gradient goes that way."""
    model = nn.Module()
    model.encoder, model.decoder = nn.GRUCell(3, 6), nn.GRUCell(3 + 6, 6)
    model.embed, model.head = nn.Embedding(5, 3), nn.Linear(6, 5)
    model.double()
    with tr.trace_steps() as run:
        keys, h = tr.unroll(model.encoder, randn(3, 3))
        word, loss = tr.tensor(0), 0
        for target in [1, 4, 0]:
            context = F.softmax(4 * keys @ h, 0) @ keys
            h = model.decoder(tr.cat([model.embed(word), context]), h)
            logits = model.head(h)
            loss, word = loss + F.cross_entropy(logits, target), logits.argmax()
        loss.backward()
    return viz.unrolled(run, ["le", "chat", "noir", "<go>"], targets=["black", "cat", "<eos>"], count_from=1)


@scene("Values, on a dark slide")
def values_dark():
    """`values=True, theme="dark"`: each state and its gradient as signed numbers."""
    run, labels = spell(nn.RNN(4, 3).double(), "hello")
    return viz.unrolled(run, **labels, count_from=1, values=True, theme="dark")


@scene("For a column of a paper")
def compact():
    """`compact=True`. At a width of 8.5 cm, the text of four steps is above 6 points."""
    run, labels = spell(nn.RNN(4, 3).double(), "hello", window=2)
    return viz.unrolled(run, **labels, count_from=1, compact=True)


@scene("One to many")
def one_to_many():
    """A hand-written loop whose output is its next input."""
    shapes = {"U": (2, 6), "W": (6, 6), "V": (6, 2)}
    u, w, v = (nn.Parameter(0.5 * randn(*shape)).named(name) for name, shape in shapes.items())
    with tr.trace_steps() as run:
        x, h, loss = randn(2), tr.zeros(6, dtype=tr.float64), 0
        for _ in range(4):
            h = tr.tanh(x @ u + h @ w)
            x = h @ v
            loss = loss + F.mse_loss(x, randn(2))
        loss.backward()
    return viz.unrolled(run)


@scene("Many to one")
def max_pooling():
    """Max pooling over time. A step that wins no unit gets a gradient of exactly 0 from the loss."""
    rnn, head = nn.RNN(3, 3).double(), nn.Linear(3, 4).double()
    with tr.trace_steps() as run:
        out, _ = rnn(randn(6, 3))
        F.cross_entropy(head(out.amax(0)), 2).backward()
    return viz.unrolled(run)


@scene("A thousand steps")
def long_run():
    """The middle folds into a gap. The last loss's gradient has all but vanished by the first step."""
    return viz.unrolled(regress(nn.GRU(3, 8, num_layers=3).double(), 1000), steps=[0, 1, -3, -2, -1], loss=-1)


@scene("Before backward")
def forward_only():
    """With no loss and no gradients, the grid shows the outputs."""
    with tr.trace_steps() as run:
        tr.unroll(nn.RNNCell(3, 4).double(), randn(5, 3))
    return viz.unrolled(run, "hello")


@scene("The recurrence, folded")
def folded():
    """`viz.folded`: each layer as one cell with its loop."""
    return viz.folded(regress(nn.LSTM(3, 8, num_layers=2).double(), 6))


@scene("One step, opened up")
def lstm_step():
    """`viz.step`: the four gates, and the cell state's path, which meets no weight."""
    return viz.step(regress(nn.LSTM(3, 8).double(), 4), 2)


@scene("Any graph, op by op")
def graph():
    """`viz.graph`: w is drawn once and used twice, so its gradient is a sum of two."""
    w = tr.tensor(0.9, tr.float64, requires_grad=True).named("w")
    h = tr.tensor(0.5, tr.float64).named("h₀")
    with tr.trace_steps() as run:
        for _ in range(2):
            h = (w * h).tanh().named("h")
        loss = (h**2).named("loss")
        loss.backward()
    return viz.graph(loss, run)


@scene("Vanishing and exploding")
def gradient_norms():
    """`viz.plot_gradient_norms`, for the last loss alone. The RNNs' W_hh is an orthogonal matrix times a gain."""
    lstm = nn.LSTM(4, 16).double()
    lstm.bias_hh_l0.data = np.repeat([0, 3, 0, 0], 16)  # a forget gate that starts nearly open
    layers = {"RNN, gain 0.8": scaled_rnn(0.8), "RNN, gain 2.5": scaled_rnn(2.5), "LSTM": lstm}
    return viz.plot_gradient_norms({name: regress(layer, 50) for name, layer in layers.items()}, loss=-1)


@scene("Which loss reaches which step")
def loss_to_step():
    """`viz.plot_loss_to_step`, with a window of 8: truncation shows as blocks."""
    run, _ = spell(nn.RNN(16, 16).double(), "the rain in spain stays in the pl", window=8)
    return viz.plot_loss_to_step(run)


@scene("The Jacobian")
def singular_values():
    """`viz.plot_singular_values`. σ_max is above 1, yet the gradient vanishes: the bound is only a bound."""
    rnn = scaled_rnn(1.1)
    return viz.plot_singular_values(regress(rnn, 30), rnn.weight_hh_l0)


@scene("What truncation costs")
def truncation_errors():
    """`viz.plot_truncation_errors`. Every cut costs something; a window as long as the run makes none."""
    rnn = scaled_rnn(1.1)
    return viz.plot_truncation_errors(regress(rnn, 64), rnn.weight_hh_l0, [1, 2, 4, 8, 16, 32, 64])


@scene("Gates over time")
def gates():
    """`viz.plot_values`: an LSTM's four gates and its cell state, unit by unit. Its weights are random and large."""
    lstm = nn.LSTM(12, 10).double()
    lstm.weight_ih_l0.data = 8 * lstm.weight_ih_l0.data
    run, labels = spell(lstm, "the rain in spain stays")
    names = "input gate i", "forget gate f", "candidate g", "output gate o", "c"
    return viz.plot_values(run, *names, inputs=labels["inputs"])


@scene("Gradient reach over training")
def gradient_reach():
    """`viz.plot_gradient_reach`. A GRU learns to give its first input back, after 15 steps of noise."""
    gru, log = nn.GRU(1, 8).double(), tr.ReachLog(every=5)
    optimizer = optim.Adam(gru.parameters(), lr=0.02)
    for _ in range(150):
        x = tr.cat([randn(1, 32, 1), 0.1 * randn(15, 32, 1)])
        optimizer.zero_grad()
        with log.watching():
            F.mse_loss(gru(x)[0][-1].sum(-1), x[0, :, 0]).backward()
        optimizer.step()
    return viz.plot_gradient_reach(log)


def pictures():
    for _, function in SCENES:
        tr.manual_seed(1)
        yield function.__name__, function()


def page():
    parts = [f"## {heading}\n\n{inspect.getdoc(f)}\n\n![{heading}]({f.__name__}.png)\n" for heading, f in SCENES]
    return "\n".join(
        ["# Gallery\n\n[`gallery.py`](gallery.py) draws these from real runs, and writes this page.\n", *parts]
    )


def main(folder):
    for name, picture in pictures():
        picture.save(folder / f"{name}.png")
    tr.manual_seed(1)
    hello().save(folder / "walkthrough.gif")
    (folder / "README.md").write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent))
