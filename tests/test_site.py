"""The parts of the site builder that need no network."""

import hashlib
import importlib
import json
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def builder(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "browser")
    return importlib.import_module("build_site")


def test_students_get_the_notebooks_and_the_homework(builder, tmp_path):
    for name in ["a.ipynb", "lesson.py", "homework/rnn.py", "homework/b.ipynb", "homework/__pycache__/rnn.pyc"]:
        path = tmp_path / "examples" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(), path)
    files = tmp_path / "files"
    builder.copy_contents(tmp_path / "examples", files, has_matplotlib=True)
    copied = {path.relative_to(files).as_posix() for path in files.rglob("*.*")}
    assert copied == {"a.ipynb", "homework/rnn.py", "homework/b.ipynb"}
    assert nbformat.read(files / "homework/b.ipynb", 4).metadata.kernelspec.name == "python"


@pytest.mark.parametrize(("has_matplotlib", "live", "stored"), [(True, 3, 0), (False, 0, 3)])
def test_without_matplotlib_the_tours_plots_are_stored_pictures(builder, has_matplotlib, live, stored, tmp_path):
    builder.copy_contents(ROOT / "examples", tmp_path / "files", has_matplotlib)
    tour = nbformat.read(tmp_path / "files/tour.ipynb", 4)
    nbformat.validate(tour)
    assert sum(cell.cell_type == "code" and "viz.plot_" in cell.source for cell in tour.cells) == live
    assert sum("(data:image/png;base64,iVBOR" in cell.source for cell in tour.cells) == stored


def test_students_get_the_assignment_without_its_solution(builder, tmp_path):
    builder.copy_contents(ROOT / "examples", tmp_path / "files", has_matplotlib=False)
    copied = {path.name for path in (tmp_path / "files/homework").iterdir()}
    assert copied == {"checks.py", "homework.ipynb", "rnn.py", "test_rnn.py"}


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
