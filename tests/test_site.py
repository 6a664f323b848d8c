"""The parts of the site builder that need no network."""

import hashlib
import importlib
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest

import tinygrad_rnn as tr
from browser.site import svg_plots

ROOT = Path(__file__).parents[1]


@pytest.fixture
def builder(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "browser")
    return importlib.import_module("build_site")


def test_students_get_the_notebooks_and_the_homework(builder, tmp_path):
    for name in ["a.ipynb", "lesson.py", "homework/mine.py", "homework/b.ipynb", "homework/solution.ipynb"]:
        path = tmp_path / "examples" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(), path)
    files = tmp_path / "files"
    builder.copy_contents(tmp_path / "examples", files)
    copied = {path.relative_to(files).as_posix() for path in files.rglob("*.*")}
    assert copied == {"a.ipynb", "homework/mine.py", "homework/b.ipynb"}
    assert nbformat.read(files / "homework/b.ipynb", 4).metadata.kernelspec.name == "python"


def test_the_notebooks_come_unrun_and_point_only_to_what_the_site_has(builder, tmp_path):
    builder.copy_contents(ROOT / "examples", tmp_path / "files")
    notebooks = list(tmp_path.rglob("*.*"))
    assert {path.name for path in notebooks} == {"tour.ipynb", "worked_example.ipynb", "homework.ipynb"}
    for path in notebooks:
        cells = nbformat.read(path, 4).cells
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
        assert not re.search(r"pip install|pytest|\.pdf|\.py\b", text)
        assert all((path.parent / link).exists() for link in re.findall(r"\]\((?!https:)(.*?)\)", text))


def halving(steps, window):
    """h_t = h_{t−1} / 2 + w x_t and L_t = h_t, so loss t sends 2^(k − t) to step k of its own chunk."""
    w = tr.ones(1, requires_grad=True)

    def chunk_loss(x, h):
        hs, h = tr.unroll(lambda x, h: h / 2 + w * x, x, h)
        return hs.sum(), h

    with tr.trace_steps() as run:
        list(tr.truncated_bptt(chunk_loss, tr.ones(steps, 1, 1), window=window, state=tr.zeros(1, 1)))
    return run


def test_a_curve_in_the_site_puts_each_norm_where_its_axis_says():
    svg = ElementTree.fromstring(svg_plots.plot_gradient_norms({"<a>": halving(12, 12)}, loss=-1).svg)
    assert "<a>" in svg.itertext()
    for panel in svg.findall("{*}g"):
        ticks = [(float(text.get("y")), float(text.text)) for text in panel.findall("{*}text[@text-anchor='end']")]
        heights, values = np.array(ticks[::-1]).T
        dots = [float(dot.get("cy")) for dot in panel.findall("{*}circle")]
        np.testing.assert_allclose(10 ** np.interp(dots, heights, np.log10(values)), 0.5 ** np.arange(12)[::-1], 0.01)


def test_the_sites_table_of_losses_and_steps_fills_the_right_squares_with_the_right_shades():
    panel = ElementTree.fromstring(svg_plots.plot_loss_to_step(halving(6, 3)).svg).find("{*}g")
    lightness = {}
    for box in panel.findall("{*}rect"):
        x, y, width, height = (float(box.get(name)) for name in ("x", "y", "width", "height"))
        lightness[round(y / height), round(x / width)] = float(re.search(r"([\d.]+)%\)", box.get("fill"))[1])
    assert set(lightness) == {(t, k) for t in range(6) for k in range(t + 1) if t // 3 == k // 3}
    assert lightness[2, 0] - lightness[2, 1] == pytest.approx(lightness[2, 1] - lightness[2, 2], abs=0.2)
    assert lightness[5, 3] == lightness[2, 0] > lightness[2, 2]


def test_a_package_comes_with_what_it_needs_and_is_checked(builder, tmp_path):
    server, folder, packages = tmp_path / "server", tmp_path / "runtime", {}
    server.mkdir()
    folder.mkdir()
    for name, depends in {"plots": ["date-tools", "numpy"], "date-tools": [], "numpy": [], "other": []}.items():
        wheel = server / f"{name.replace('-', '_')}-1-py3-none-any.whl"
        wheel.write_text(name)
        digest = hashlib.sha256(name.encode()).hexdigest()
        packages[name] = {"file_name": wheel.name, "depends": depends, "sha256": digest}
    (folder / "pyodide-lock.json").write_text(json.dumps({"packages": packages}))
    (folder / "numpy-2-py3-none-any.whl").write_text("ours")

    builder.fetch_from_pyodide("plots", server.as_uri(), folder)
    (server / packages["other"]["file_name"]).write_text("changed")
    with pytest.raises(SystemExit, match="not the one"):
        builder.fetch_from_pyodide("other", server.as_uri(), folder)

    builder.runtime.lock_wheels(folder)
    locked = json.loads((folder / "pyodide-lock.json").read_text())["packages"]
    assert {name: entry["version"] for name, entry in locked.items()} == {"plots": "1", "date-tools": "1", "numpy": "2"}
