"""The `demo` and `draw` commands."""

import re
import sys
from xml.etree import ElementTree

import pytest

from tinygrad_rnn.autograd import ops
from tinygrad_rnn.cli import main
from tinygrad_rnn.testing import GradientError


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_learns_checks_and_draws(capsys, tmp_path):
    assert main(["demo", "--out", "demo.dot"]) == 0
    first, *_, last = map(float, re.findall(r"([\d.]+) nats", capsys.readouterr().out))
    assert last < first / 5
    assert (tmp_path / "demo.dot").read_text(encoding="utf-8").count('class="cell"') == 2 * 6
    assert "<title>BPTT, step by step</title>" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_without_graphviz_the_demo_still_writes_the_player(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr("tinygrad_rnn.demo.PASSES", 1)
    assert main(["demo"]) != 0
    assert "needs Graphviz" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["demo.html"]


def test_the_demo_leaves_alone_a_page_that_it_was_not_told_to_write(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("tinygrad_rnn.demo.PASSES", 1)
    for name in ("report.html", "report.dot"):
        (tmp_path / name).write_text("mine")
    assert main(["demo", "--out", "report.dot"]) == 0
    assert "open report-2.html" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir() if path.read_bytes() == b"mine"] == ["report.html"]


def test_without_a_name_draw_replaces_only_its_own_unchanged_picture(capsys, tmp_path):
    def drawn(steps):
        assert main(["draw", "--steps", str(steps)]) == 0
        return capsys.readouterr().out.split()[-1]

    picture = tmp_path / "grid.svg"
    assert drawn(1) == drawn(2) == "grid.svg"
    assert len(ElementTree.parse(picture).findall(".//*[@class='node cell']")) == 2
    edited = picture.read_bytes().replace(b"<svg", b"<svg id='mine'")
    picture.write_bytes(edited)
    assert drawn(1) == "grid-2.svg" and picture.read_bytes() == edited


def test_the_demos_check_can_fail(monkeypatch):
    def add(a, b):
        return a + b, lambda g: (g, 1.05 * g)

    monkeypatch.setattr(ops, "add", add)
    monkeypatch.setattr("tinygrad_rnn.demo.PASSES", 1)
    with pytest.raises(GradientError):
        main(["demo", "--out", "demo.dot"])


@pytest.mark.parametrize(
    ("flags", "cells"),
    [("", 6), ("--cell GRU --layers 3 --steps 4", 12), ("--steps 1", 1), ("--text hello --window 1", 4),
     ("--cell lstm --bidirectional --steps 3", 6), ("--steps 50 --show 0 -1 --loss -1", 2)],
)  # fmt: skip
def test_draw(flags, cells, tmp_path):
    assert main(["draw", *flags.split(), "--out", "grid.dot"]) == 0
    assert (tmp_path / "grid.dot").read_text(encoding="utf-8").count('class="cell"') == cells


def test_draw_writes_the_player(open_page, tmp_path):
    assert main(["draw", "--text", "hello", "--window", "2", "--out", "grid.html"]) == 0
    page = open_page((tmp_path / "grid.html").read_text(encoding="utf-8"))
    page.wait_for_selector("#player")
    assert page.locator("#ticks .loss").count() == 2  # one for each chunk
    page.fill("#frame", "2")
    page.click("[data-cell=cell_0_0]")
    assert re.search(r"demo\.py:\d+\s+out, state = self\.rnn\(", page.inner_text("#panel"))


@pytest.mark.parametrize(
    "flags",
    ["--steps 0", "--steps 1000000", "--layers x", "--window -1", "--text a", "--out grid.jpg", "--out no/grid.svg",
     "--show 9", "--loss 9", "--bidirectional --window 2", "--cell elman"],
)  # fmt: skip
def test_bad_flags_get_one_line(flags, capsys, tmp_path):
    try:
        code = main(["draw", *flags.split()])
    except SystemExit as stop:
        code = stop.code
    assert code != 0
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())
