"""What the tests of this folder share."""

import numpy as np
import torch

from tinygrad_rnn import pytorch


def randn(*shape, **options):
    return torch.randn(shape, dtype=torch.float64, **options)


def numbers(tensors):
    return np.array([tensor.detach().numpy() for tensor in tensors])


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def links(run):
    """(source, target, passage) of each link of the grid."""
    return {(link.source, link.target, link.passage) for link in run.snapshot().links}


def chain(steps, cut_before=()):
    """The links from each step of one layer to the next."""
    return {(f"cell_0_{t - 1}", f"cell_0_{t}", "cut" if t in cut_before else "open") for t in range(1, steps)}


def assert_states(run, hs, **which):
    """`hs` kept their gradients in PyTorch's own backward pass."""
    np.testing.assert_array_equal(run.states(**which), numbers(hs))
    assert_close(run.state_grads(**which), numbers(h.grad for h in hs))


def kept(h, hs):
    h.retain_grad()
    hs.append(h)
    return h


def traced_cell_loop(after, steps=4, width=3):
    """An RNNCell in a loop, and then the loss `after(states)`. Returns the run, the states and the loss."""
    cell, h, hs = torch.nn.RNNCell(2, width).double(), None, []
    with pytorch.trace_steps(cell) as run:
        for x in randn(steps, 2, 2):
            h = kept(cell(x, h), hs)
        loss = after(hs)
        loss.backward()
    return run, hs, loss
