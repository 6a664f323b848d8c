"""The recorded path, which users' own cells take: the same loop in each library, forward plus backward.

python benchmarks/loops.py [--threads N]        (needs: pip install mygrad autograd)
"""

from statistics import geometric_mean

from timing import SIZES, in_turns, print_machine, print_row

# isort: split

import autograd
import autograd.numpy
import mygrad
import numpy as np
import torch

import tinygrad_rnn as tr


def hand_written_loss(library, xs, h, u, w, b):
    outputs = []
    for x in xs:
        h = library.tanh(x @ u + h @ w + b)
        outputs.append(h)
    return library.stack(outputs).sum()


def hand_written(library, x, h0, weights):
    """Each step's input is its own leaf, so that no library pays for indexing."""
    if library is autograd:
        gradient = autograd.grad(lambda both: hand_written_loss(autograd.numpy, both[0], h0, *both[1]))
        return lambda: gradient((list(x), weights))[1][1]
    options = {} if library is mygrad else {"requires_grad": True}
    xs, parameters = ([library.tensor(a, **options) for a in arrays] for arrays in (x, weights))
    h = h0 if library is mygrad else library.tensor(h0)

    def once():
        for leaf in xs + parameters if library is not mygrad else []:  # MyGrad clears its own
            leaf.grad = None
        hand_written_loss(library, xs, h, *parameters).backward()
        return parameters[1].grad

    return once


def cell_loop(library, cell, x):
    xs = [library.tensor(x_t, requires_grad=True) for x_t in x]

    def once():
        for leaf in [*xs, *cell.parameters()]:
            leaf.grad = None
        state, outputs = None, []
        for x_t in xs:
            state = cell(x_t, state)
            outputs.append(state[0])
        library.stack(outputs).sum().backward()
        return cell.weight_hh.grad

    return once


def ratios_to_first(*runs):
    expected, *others = (np.array(run().tolist()) for run in runs)
    for other in others:
        assert np.linalg.norm(other - expected) < 1e-4 * np.linalg.norm(expected)
    first, *rest = in_turns(*runs)
    return [time / first for time in rest]


def main():
    print_machine(np, torch, mygrad)
    print_row("T, batch, input, hidden", "LSTMCell loop", "tanh loop", "MyGrad", "HIPS autograd", header=True)
    rng, table = np.random.default_rng(0), []
    for steps, batch, inputs, hidden in SIZES[:3]:
        x, h0 = rng.standard_normal((steps, batch, inputs), np.float32), np.zeros((batch, hidden), np.float32)
        shapes = (inputs, hidden), (hidden, hidden), (hidden,)
        weights = [rng.uniform(-1, 1, shape).astype(np.float32) / hidden**0.5 for shape in shapes]
        theirs, ours = torch.nn.LSTMCell(inputs, hidden), tr.nn.LSTMCell(inputs, hidden)
        ours.load_state_dict(theirs.state_dict())
        row = ratios_to_first(cell_loop(torch, theirs, x), cell_loop(tr, ours, x))
        row += ratios_to_first(*[hand_written(lib, x, h0, weights) for lib in (torch, tr, mygrad, autograd)])
        table.append(row)
        print_row(f"{steps}, {batch}, {inputs}, {hidden}", *[f"{ratio:.2f}" for ratio in row])
    print_row("Geometric mean", *[f"{geometric_mean(column):.2f}" for column in zip(*table)])


if __name__ == "__main__":
    main()
