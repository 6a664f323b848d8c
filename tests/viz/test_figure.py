"""Rendering, through the system's Graphviz and through pygraphviz's."""

import shutil
import subprocess
import sys

import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify
from tests.viz.svg import texts
from tinygrad_rnn import nn, viz

AS_TYPED = ["<eos>", "a\\", "\\N", "\\\\n", "&lt;", '"', "h:0", "한글", "]]>", "</FONT>", "{|}"]
SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥", "\0": "⟨U+0000⟩", "\u200b": "⟨U+200B⟩", "\ud800": "⟨U+D800⟩"}


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    if request.param == "pygraphviz":
        pytest.importorskip("pygraphviz")
        monkeypatch.setattr(shutil, "which", lambda _: None)
    elif not shutil.which("dot"):
        pytest.skip("needs the system's dot")


@pytest.fixture
def figure():
    return viz.unrolled(classify(nn.RNN(3, 4).double(), steps=2)[0])


def test_each_format(renderer, figure, tmp_path):
    for suffix, start in {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        assert figure.save(tmp_path / f"그림 1.{suffix}").read_bytes().startswith(start)


def test_labels_are_shown_as_typed(renderer):
    run, *_ = classify(nn.RNN(3, 4).double(), steps=len(AS_TYPED) + len(SIGNS))
    figure = viz.unrolled(run, [*AS_TYPED, *SIGNS], steps=range(len(run.states())), title="a <b> & \\G")
    assert [line.split(" = ")[1][1:-1] for line in texts(figure, "input")] == [*AS_TYPED, *SIGNS.values()]
    assert "a <b> & \\G" in texts(figure, "note")
    total = sum(tr.tensor(1.0, requires_grad=True).named(name) for name in AS_TYPED)
    assert set(AS_TYPED) <= set(texts(viz.graph(total), "weight"))


def test_with_no_graphviz_dot_still_saves_and_nothing_is_lost(figure, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert figure.save(tmp_path / "grid.dot").read_text(encoding="utf-8") == figure.source
    (tmp_path / "grid.svg").write_text("old")
    with pytest.raises(ImportError, match="pip install pygraphviz"):
        figure.save(tmp_path / "grid.svg")
    assert (tmp_path / "grid.svg").read_text() == "old"


def test_an_unknown_suffix_lists_the_known(figure, tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot"):
        figure.save(tmp_path / "grid.jpg")


def test_two_processes_write_the_same_dot(tmp_path):
    for name in "ab":
        flags = f"draw --cell lstm --layers 2 --text abracadabra --window 4 --out {name}.dot".split()
        subprocess.run([sys.executable, "-m", "tinygrad_rnn", *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "a.dot").read_bytes() == (tmp_path / "b.dot").read_bytes()
