"""The tour and the worked example, executed in a real kernel, as a reader would run them."""

import base64
import re
from xml.etree import ElementTree

import nbformat
import pytest

from examples.store_outputs import executed
from tests.examples.running import EXAMPLES


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def stored(name="tour"):
    return nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)


def run_down_and_up(notebook):
    """The code cells, run from the top down. Running each again, from the bottom up, must change no output."""
    down = code_cells(notebook)
    up = [nbformat.v4.new_code_cell(cell.source) for cell in down[::-1]]
    executed(nbformat.v4.new_notebook(cells=down + up))
    for first, again in zip(down, up[::-1]):
        assert results(first) == results(again), first.source
    return down


def results(cell):
    """Without the addresses in objects' reprs."""
    return re.sub(r" at 0x\w+", "", str([output.get("text") or output.data for output in cell.outputs]))


@pytest.fixture(scope="module")
def cells():
    return run_down_and_up(stored())


def shown(cells, *calls):
    """What the cells that end in one of these calls display, by media type."""
    return [cell.outputs[-1].data for cell in cells if cell.source.splitlines()[-1].startswith(calls)]


def printed(cells, stream):
    return "".join(output.text for cell in cells for output in cell.outputs if output.get("name") == stream)


@pytest.mark.end_to_end
def test_it_is_stored_with_an_output_wherever_a_run_gives_one(cells):
    """To mend a failure: python examples/store_outputs.py examples/tour.ipynb"""
    notebook = stored()
    nbformat.validate(notebook)
    assert [cell.execution_count for cell in code_cells(notebook)] == [cell.execution_count for cell in cells]
    assert [len(cell.outputs) for cell in code_cells(notebook)] == [len(cell.outputs) for cell in cells]


def test_its_stored_pictures_are_small_pngs_and_it_names_no_folder():
    pictures = shown(code_cells(stored()), "viz.graph", "viz.unrolled", "viz.step", "viz.plot_", "viz.walkthrough")
    assert [set(picture) for picture in pictures] == [{"image/png", "text/plain"}] * 8
    text = (EXAMPLES / "tour.ipynb").read_text("utf-8")
    assert len(text) < 1_000_000
    assert not re.search(r"ipykernel_\d|site-packages|tinygrad_rnn/\w+/\w+\.py", text)


@pytest.mark.end_to_end
def test_graphs_come_out_inline_as_svg(cells):
    figures = shown(cells, "viz.graph", "viz.unrolled", "viz.step")
    words = ["".join(ElementTree.fromstring(figure["image/svg+xml"]).itertext()) for figure in figures]
    graph, grid, lstm_step, truncated = words
    assert "grad 13" in graph
    assert "forget gate" in lstm_step
    assert "detach" in truncated and "detach" not in grid


@pytest.mark.end_to_end
def test_plots_come_out_inline_as_png(cells):
    plots = shown(cells, "viz.plot_")
    assert len(plots) == 3
    assert all(base64.b64decode(plot["image/png"]).startswith(b"\x89PNG") for plot in plots)


@pytest.mark.end_to_end
def test_it_prints_what_its_text_promises_and_no_warning(cells):
    assert "They add up to the gradient: True" in printed(cells, "stdout")
    assert "careless_softsign is wrong" in printed(cells, "stdout")
    assert "Warning" not in printed(cells, "stderr")


@pytest.mark.end_to_end
def test_the_worked_example_shows_two_players_and_agrees_with_its_arithmetic():
    cells = run_down_and_up(stored("worked_example"))
    assert ["<iframe" in player["text/html"] for player in shown(cells, "viz.walkthrough")] == [True, True]
    assert "This is W_hh.grad: True" in printed(cells, "stdout") and not printed(cells, "stderr")
    assert printed(code_cells(stored("worked_example")), "stdout") == printed(cells, "stdout")


@pytest.mark.parametrize("word", ["aa", "señor <b> mississippi"])
def test_the_worked_example_names_its_word_once_and_works_with_any(word, capsys):
    notebook, names = stored("worked_example"), {}
    assert len(re.findall("hell|ello|helo", "".join(cell.source for cell in notebook.cells))) == 1
    exec("\n".join(cell.source for cell in code_cells(notebook)).replace("hello", word), names)
    assert "This is W_hh.grad: True" in capsys.readouterr().out
    assert (names["labels"]["inputs"], len(names["lstm_run"].states())) == (word[:-1], len(word) - 1)
