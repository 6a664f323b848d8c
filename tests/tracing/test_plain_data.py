"""Pictures are drawn from data that owes nothing to the tape."""

import gc
import pickle
import pickletools
import weakref
from pathlib import Path

import pytest

import tinygrad_rnn as tr
from tests.test_layout import imported
from tests.tracing.runs import classify, randn
from tinygrad_rnn import nn, viz


def test_a_snapshot_pickles_as_plain_data_and_draws_the_same():
    run = classify(nn.LSTM(3, 4, 2).double(), window=2)[0]
    stored = pickle.dumps(run.snapshot(loss=-1))
    modules = {word for _, word, _ in pickletools.genops(stored) if str(word).startswith("tinygrad_rnn")}
    assert modules == {"tinygrad_rnn.tracing.run"}
    assert viz.unrolled(pickle.loads(stored)).source == viz.unrolled(run, loss=-1).source
    assert viz.folded(pickle.loads(pickle.dumps(run.snapshot()))).source == viz.folded(run).source


def test_a_snapshot_lets_the_tape_go():
    with tr.trace_steps() as run:
        tape = weakref.ref(run._analysis.tape)
        nn.GRU(3, 4).double()(randn(4, 3))[0].sum().backward()
    snapshot = run.snapshot()
    del run
    gc.collect()
    assert tape() is None
    assert viz.unrolled(snapshot).source.count('class="cell"') == 4


def test_a_snapshot_cannot_be_asked_for_another_loss():
    with pytest.raises(ValueError, match=r"Trace\.snapshot"):
        viz.unrolled(classify(nn.RNN(3, 4).double())[0].snapshot(), loss=0)


def test_only_the_worked_example_reaches_past_the_traces_data_and_public_face():
    files = [path for path in Path(viz.__file__).parent.rglob("*.py") if path.parent.name != "worked"]
    used = {name for path in files for name in imported(path) if name.startswith("tinygrad_rnn.tracing.")}
    assert {name.rpartition(".")[2] for name in used} == {"analysis", "run", "views"}
