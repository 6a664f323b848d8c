"""Random recurrent layers, and one way to run them forward and backward in either library."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st

import tinygrad_rnn as tr

KINDS = {"tanh": ("RNN", {}), "relu": ("RNN", {"nonlinearity": "relu"}), "LSTM": ("LSTM", {}), "GRU": ("GRU", {})}
PATHS = {"fused": nullcontext, "cells": tr.trace_steps}

every_kind = pytest.mark.parametrize("kind", KINDS)
every_path = pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)


def build(kind, *sizes, library=tr, **options):
    name, own = KINDS[kind]
    return getattr(library.nn, name)(*sizes, **own, **options)


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def state_of(tensors):
    return None if not tensors else tensors[0] if len(tensors) == 1 else tuple(tensors)


@dataclass
class Case:
    kind: str
    steps: int
    batch: int | None  # None for an input with no batch axis
    inputs: int
    hidden: int
    options: dict
    lengths: list | None = None
    given_state: bool = True
    seed: int = 0

    def layer(self, library=tr):
        tr.manual_seed(self.seed)
        return build(self.kind, self.inputs, self.hidden, library=library, **self.options).double()

    def results(self, layer, call=None, library=tr):
        """Outputs, last states and every gradient, under a random upstream gradient."""
        rng = np.random.default_rng(self.seed)
        batch = () if self.batch is None else (self.batch,)
        axes = (*batch, self.steps) if layer.batch_first else (self.steps, *batch)
        state_shape = (layer.num_layers * (1 + layer.bidirectional), *batch, self.hidden)
        shapes = [(*axes, self.inputs)] + [state_shape] * self.given_state * (1 + (self.kind == "LSTM"))
        x, *given = leaves = [library.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]
        layer.zero_grad()
        out, last = call(x, state_of(given)) if call else layer(x, state_of(given), lengths=self.lengths)
        values = dict(zip(["output", "h_n", "c_n"], [out, *parts(last)]))
        sum((y * library.tensor(rng.normal(size=y.shape))).sum() for y in values.values()).backward()
        grads = {f"d{name}": p.grad for name, p in [*zip(["x", "h_0", "c_0"], leaves), *layer.named_parameters()]}
        return {name: y.detach().numpy() for name, y in (values | grads).items() if y is not None}


@st.composite
def cases(draw, kind, **more_options):
    steps, batch = draw(st.sampled_from([5, 3, 2, 1])), draw(st.sampled_from([3, 2, 1, None]))
    flags = dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())
    options = draw(st.fixed_dictionaries({"num_layers": st.integers(1, 3), **flags, **more_options}))
    lengths = draw(st.none() | st.lists(st.integers(1, steps), min_size=batch or 1, max_size=batch or 1))
    inputs, hidden = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    return Case(kind, steps, batch, inputs, hidden, options, lengths, draw(st.booleans()), draw(st.integers(0, 999)))


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], 0, 1e-9, equal_nan=False, err_msg=name, strict=True)
