"""Traced runs, and their grids as plain sets."""

from itertools import pairwise

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn


def randn(*shape, **options):
    return tr.randn(*shape, dtype=tr.float64, **options)


def classify(layer, steps=4, batch=2, window=None, **options):
    """The ordinary case: one Linear and one cross_entropy on the stacked outputs."""
    head = nn.Linear(layer.hidden_size * (1 + layer.bidirectional), 5).double()
    x, y = randn(steps, batch, layer.input_size), tr.randint(5, (steps, batch))

    def chunk_loss(x, y, state):
        out, state = layer(x, state, **options)
        return F.cross_entropy(head(out).flatten(0, 1), y.flatten(), reduction="sum"), state

    with tr.trace_steps() as run:
        list(tr.truncated_bptt(chunk_loss, x, y, window=window or steps))
    return run, head, x, y


def links(run):
    """((row, step), (row, step)) for each link, with "out" as the outputs' row."""

    def place(name):
        *_, row, column = ["out", *name.split("_")[1:]]
        return row if row == "out" else int(row), int(column)

    return {(place(link.source), place(link.target)) for link in run.snapshot().links}


def column(name):
    return int(name.rpartition("_")[2])


def along(row, steps):
    return {((row, a), (row, b)) for a, b in pairwise(steps)}


def upward(row, to, steps):
    return {((row, t), (to, t)) for t in steps}


def weight(*shape):
    return nn.Parameter(0.6 * randn(*shape))


def kept(tensor, among):
    tensor.retain_grad()
    among.append(tensor)
    return tensor


def values(tensors):
    return np.array([tensor.detach().numpy() for tensor in tensors])


def grads(tensors):
    return np.array([tensor.grad.numpy() for tensor in tensors])
