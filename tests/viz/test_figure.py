"""Rendering, through the system's Graphviz and pygraphviz's, or under Pyodide through Viz.js."""

import errno
import os
import shutil
import struct
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify
from tests.viz.svg import SVG, elements, texts
from tinygrad_rnn import nn, viz

AS_TYPED = ["<eos>", "a\\", "\\N", "\\\\n", "&lt;", '"', "h:0", "한글", "]]>", "</FONT>", "{|}"]
SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥", "\0": "⟨U+0000⟩", "\u200b": "⟨U+200B⟩", "\ud800": "⟨U+D800⟩"}


@pytest.fixture(params=["Viz.js"] if sys.platform == "emscripten" else ["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    if request.param == "pygraphviz":
        pytest.importorskip("pygraphviz")
        monkeypatch.setattr(shutil, "which", lambda _: None)
    elif request.param == "dot" and not shutil.which("dot"):
        pytest.skip("needs the system's dot")


@pytest.fixture
def figure():
    return viz.unrolled(classify(nn.RNN(3, 4).double(), steps=2)[0])


@pytest.mark.native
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


@pytest.mark.native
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


@pytest.mark.native
def test_two_processes_write_the_same_dot(tmp_path):
    for name in "ab":
        flags = f"draw --cell lstm --layers 2 --text abracadabra --window 4 --out {name}.dot".split()
        subprocess.run([sys.executable, "-m", "tinygrad_rnn", *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "a.dot").read_bytes() == (tmp_path / "b.dot").read_bytes()


def test_names_are_attributes_and_no_hover_shows_them(renderer, figure, tmp_path):
    svg = ElementTree.parse(figure.save(tmp_path / "grid.svg"))
    assert list(svg.iter(f"{SVG}title")) == []
    assert [name for name, _ in elements(figure, "cell")] == ["cell_0_0", "cell_0_1"]
    assert "cell_0_1->cell_0_0" in [name for name, _ in elements(figure, "gradient")]


@pytest.mark.native
def test_a_pointer_near_a_gradients_arrow_gets_its_tooltip(renderer, open_page):
    with tr.trace_steps() as run:
        tr.nn.RNN(2, 2)(tr.randn(2, 2))[1].sum().backward()
    page = open_page(viz.unrolled(run)._repr_svg_())
    line = page.locator('.gradient[data-name="cell_0_1->cell_0_0"] path').last.bounding_box()
    near = [line["x"] + line["width"] / 2, line["y"] + line["height"] / 2 - 6]
    title = page.evaluate("at => document.elementFromPoint(...at).closest('a').getAttribute('xlink:title')", near)
    assert title.startswith("Norm of the gradient that comes back this way: ")


def box(inches):
    return viz.Figure(f'digraph {{ layout=nop2; a [pos="0,0" shape=box width={inches}] }}')


def png_width(png):
    return struct.unpack(">I", png[16:20])[0]


@pytest.mark.native
def test_a_wide_figure_shrinks_to_its_window_and_a_narrow_one_keeps_its_size(renderer, open_page, tmp_path):
    page = open_page(box(30)._repr_svg_() + box(2)._repr_svg_())
    assert [round(svg.bounding_box()["width"]) for svg in page.locator("svg").all()] == [1024 - 16, 203]
    page.goto(box(30).save(tmp_path / "wide.svg").as_uri())
    assert page.evaluate("document.documentElement.getBoundingClientRect().width") == 1024


@pytest.mark.native
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_untrusted_notebook_gets_a_png_of_modest_size(renderer):
    assert png_width(box(400)._repr_png_()) == pytest.approx(12 * 110, abs=2)
    assert png_width(box(2)._repr_png_()) == pytest.approx(152 / 72 * 110, abs=2)


@pytest.mark.native
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_png_that_was_shrunk_says_so(renderer, tmp_path):
    box(290).save(tmp_path / "fits.png")
    for inches in (300, 777):
        with pytest.warns(UserWarning, match=r"shrunk.*\.svg") as caught:
            box(inches).save(tmp_path / "wide.png")
        assert caught[0].filename == __file__


@pytest.fixture
def dot_without_neato(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("the stand-in for dot is a shell script")
    dot = tmp_path / "dot"
    dot.write_text("#!/bin/sh\necho 'Error: Layout type: \"nop2\" not recognized. Use one of: dot' >&2\nexit 1\n")
    dot.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.native
def test_a_dot_without_neato_gives_way_to_pygraphviz(dot_without_neato, figure):
    pytest.importorskip("pygraphviz")
    assert len(elements(figure, "cell")) == 2


@pytest.mark.native
def test_a_dot_without_neato_names_what_to_install(dot_without_neato, figure, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(OSError, match=r"nop2.*pip install pygraphviz.*libgvplugin-neato-layout8"):
        figure.save(tmp_path / "grid.svg")


@pytest.mark.parametrize("kind", ["Figure", pytest.param("Plot", marks=pytest.mark.native)])
def test_a_full_disk_leaves_the_old_picture(kind, renderer, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    (tmp_path / "old.svg").write_text("old")
    with pytest.raises(OSError, match="No space left"):
        (box(1) if kind == "Figure" else viz.Plot()).save(tmp_path / "old.svg")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.svg", "old")]


@pytest.mark.native
@pytest.mark.parametrize(
    ("name", "saved", "start"), [("x", "x.png", b"\x89PNG"), ("x.", "x.png", b"\x89PNG"), ("x.PDF", "x.PDF", b"%PDF")]
)
def test_a_plot_returns_the_path_that_it_wrote(name, saved, start, tmp_path):
    assert [viz.Plot(size=(1, 1)).save(tmp_path / name)] == list(tmp_path.iterdir()) == [tmp_path / saved]
    assert (tmp_path / saved).read_bytes().startswith(start)
