"""nn.RNN, nn.GRU and nn.LSTM against PyTorch's: forward plus backward, float32, input and weight gradients.

python benchmarks/layers.py [--threads N] [--avx2]
"""

from statistics import geometric_mean

from timing import SIZES, in_turns, print_machine, print_row

# isort: split

import numpy as np
import torch

import tinygrad_rnn as tr

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def forward_and_backward(library, layer, x, g):
    x, g = library.tensor(x, requires_grad=True), library.tensor(g)

    def once():
        layer.zero_grad()
        x.grad = None
        layer(x)[0].backward(g)
        return x.grad

    return once


def products_alone(gates, steps, batch, inputs, hidden):
    """The matrix products that BPTT needs and nothing else, each as one plain NumPy call."""
    rng, width, rows = np.random.default_rng(0), gates * hidden, steps * batch
    per_step = [(batch, hidden, width), (batch, width, hidden)]
    once = [(rows, inputs, width), (rows, width, inputs), (width, rows, inputs + hidden)]
    operands = [[rng.random(shape, np.float32) for shape in ((m, k), (k, n), (m, n))] for m, k, n in per_step + once]

    def multiply():
        for (a, b, out), repeats in zip(operands, (steps, steps, 1, 1, 1)):
            for _ in range(repeats):
                np.dot(a, b, out)

    return multiply


def main():
    print_machine(np, torch)
    print_row("T, batch, input, hidden", "Layer", "Ours, ms", "PyTorch, ms", "Products, ms", "Ratio", header=True)
    rng, ratios = np.random.default_rng(0), []
    for steps, batch, inputs, hidden in SIZES:
        x, g = (rng.standard_normal((steps, batch, width), np.float32) for width in (inputs, hidden))
        for kind, gates in GATES.items():
            theirs, ours = (getattr(library.nn, kind)(inputs, hidden) for library in (torch, tr))
            ours.load_state_dict(theirs.state_dict())
            runs = forward_and_backward(tr, ours, x, g), forward_and_backward(torch, theirs, x, g)
            np.testing.assert_allclose(runs[0]().numpy(), runs[1]().numpy(), atol=1e-4)
            times = in_turns(*runs, products_alone(gates, steps, batch, inputs, hidden))
            ratios.append(times[0] / times[1])
            size = f"{steps}, {batch}, {inputs}, {hidden}"
            print_row(size, kind, *[f"{1e3 * t:.3g}" for t in times], f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
