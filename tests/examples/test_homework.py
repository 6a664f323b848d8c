"""The assignment, done as a student would do it: in rnn.py under pytest, and in the notebook."""

import runpy
import shutil
import subprocess
import sys

import nbformat

from tests.examples.running import EXAMPLES

HOMEWORK = EXAMPLES / "homework"
SOLUTION = (HOMEWORK / "solution.py").read_text("utf-8")


def test_pytest_passes_the_right_parts_and_prints_feedback_on_the_wrong_one(tmp_path):
    shutil.copytree(HOMEWORK, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "rnn.py").open("a", encoding="utf-8") as starter:
        starter.write(SOLUTION.replace("dc * f\n", "dc\n"))
    run = subprocess.run([sys.executable, "-X", "utf8", "-m", "pytest"], cwd=tmp_path, capture_output=True)
    printed = run.stdout.decode()
    assert "1 failed, 3 passed" in printed and "without the forget gate" in printed


def test_the_notebook_runs_as_it_comes_and_the_solution_passes_its_checks(monkeypatch):
    monkeypatch.syspath_prepend(HOMEWORK)
    notebook = nbformat.read(HOMEWORK / "homework.ipynb", as_version=4)
    nbformat.validate(notebook)
    setup, *parts = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    names, solved = {}, runpy.run_path(HOMEWORK / "solution.py")
    exec(setup, names)
    assert len(parts) == 4
    for source in parts:
        definition, _, last_line = source.rpartition("\n")
        exec(definition, names)
        assert "NotImplementedError" in eval(last_line, names).problem
        report = eval(last_line, names | solved)
        assert report.passed and report.model
