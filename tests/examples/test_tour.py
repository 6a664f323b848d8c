"""The tour, executed in a real kernel, as a reader would run it."""

import base64
from xml.etree import ElementTree

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from tests.examples.running import EXAMPLES


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def stored():
    return nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    # With no installed kernels to choose from, "python3" is sys.executable.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), ip="127.0.0.1")
    client = NotebookClient(stored(), km=kernel, timeout=60)
    return code_cells(client.execute(cwd=tmp_path_factory.mktemp("tour"), cleanup_kc=True))


def shown(cells, *calls):
    """What the cells that end in one of these calls display, by media type."""
    return [cell.outputs[-1].data for cell in cells if cell.source.splitlines()[-1].startswith(calls)]


def printed(cells, stream):
    return "".join(output.text for cell in cells for output in cell.outputs if output.get("name") == stream)


def test_it_is_stored_without_outputs():
    notebook = stored()
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))


def test_graphs_come_out_inline_as_svg(cells):
    figures = shown(cells, "viz.graph", "viz.unrolled", "viz.step")
    words = ["".join(ElementTree.fromstring(figure["image/svg+xml"]).itertext()) for figure in figures]
    graph, grid, lstm_step, truncated = words
    assert "grad 13" in graph
    assert "forget gate" in lstm_step
    assert "detach" in truncated and "detach" not in grid


def test_plots_come_out_inline_as_png(cells):
    plots = shown(cells, "viz.plot_")
    assert len(plots) == 3
    assert all(base64.b64decode(plot["image/png"]).startswith(b"\x89PNG") for plot in plots)


def test_it_prints_what_its_text_promises_and_no_warning(cells):
    assert "They add up to the gradient: True" in printed(cells, "stdout")
    assert "careless_softsign is wrong" in printed(cells, "stdout")
    assert "Warning" not in printed(cells, "stderr")
