"""The assignment, done as a student would do it: in rnn.py under pytest, and in the notebook."""

import runpy
import shutil
import subprocess
import sys

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from tests.grading.homework import HOMEWORK, SOLUTION, STARTER, changed, defined

ASSIGNMENT = runpy.run_path(HOMEWORK / "checks.py")["ASSIGNMENT"]
check = ASSIGNMENT.check
NOTEBOOK = nbformat.read(HOMEWORK / "homework.ipynb", as_version=4)
SETUP, *CELLS = [TransformerManager().transform_cell(c.source) for c in NOTEBOOK.cells if c.cell_type == "code"]
FULL = {"step": 5, "rnn": 5, "model": 6, "lstm": 6}


def reports(*changes, source=STARTER + SOLUTION):
    names = defined(changed(source, *changes))
    return {part: check(part, names[f"{part}_backward"]) for part in FULL}


def lost(found):
    return {part: FULL[part] - report.points for part, report in found.items() if not report.passed}


def test_pytest_passes_the_right_parts_and_prints_feedback_on_the_wrong_one(tmp_path):
    shutil.copytree(HOMEWORK, tmp_path, dirs_exist_ok=True)
    (tmp_path / "rnn.py").write_text(changed(STARTER + SOLUTION, "dc * f\n", "dc\n"), "utf-8")
    run = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "pytest", "-p", "no:hypothesispytest"], cwd=tmp_path, capture_output=True
    )
    printed = run.stdout.decode()
    assert "1 failed, 3 passed" in printed and "without the forget gate" in printed


def test_the_folder_holds_no_solution():
    assert {path.name for path in HOMEWORK.glob("[!._]*")} == {"checks.py", "homework.ipynb", "rnn.py", "test_rnn.py"}
    assert lost(reports(source=STARTER)) == FULL == ASSIGNMENT.points


def test_the_notebook_needs_no_file_beside_it_and_any_cell_can_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nbformat.validate(NOTEBOOK)
    names = {}

    def shown(cell):
        definitions, _, last_line = cell.rstrip().rpartition("\n")
        exec(definitions, names)
        return str(eval(last_line, names))

    exec(SETUP, names)
    first = [shown(cell) for cell in CELLS]
    assert len(first) == 4 and all("NotImplementedError" in text for text in first)
    exec(SETUP, names)
    assert [shown(cell) for cell in reversed(CELLS)] == first[::-1]
    exec(SOLUTION, names)
    assert {part: check(part, names[f"{part}_backward"]).points for part in FULL} == FULL


def test_the_notebook_installs_the_library_where_it_is_missing(monkeypatch):
    class Shell:
        def run_line_magic(self, *words):
            ran.append(words)

    ran = []
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    names = {"get_ipython": Shell, "input": lambda question: "course.whl"}
    exec(SETUP, names)
    assert [(magic, line.format(**names)) for magic, line in ran] == [("pip", 'install --quiet "course.whl"')]


def test_a_changed_forward_pass_earns_nothing():
    found = reports("np.tanh(x @ W_xh + h_prev @ W_hh + b)", "x @ W_xh + h_prev @ W_hh + b", " * (1 - h**2)", "")
    assert lost(found) == {"step": 5} and "the assignment's values" in found["step"].problem


def test_a_student_may_add_to_the_cache():
    longer = (
        "W_hh, h)\n",
        "W_hh, h, b)\n",
        "W_hh, h = cache",
        "W_hh, h, b = cache",
        "[], 0, 0, 0, 0",
        "[], 0, 0, 0, 0 * caches[0][5]",
    )
    assert lost(reports(*longer)) == {}
    assert lost(reports(*longer, "da @ W_hh.T, x.T", "da @ W_hh, x.T")) == {"step": 1}


@pytest.mark.parametrize("source", [STARTER + SOLUTION, SOLUTION], ids=["with the forward passes", "without"])
def test_one_mistake_costs_once(source):
    found = reports("da @ W_hh.T, x.T", "da @ W_hh, x.T", source=source)
    assert lost(found) == {"step": 1} and "transpose" in found["step"].mistake and "right one" in found["rnn"].note
    found = reports("da @ W_hh.T, x.T", "da @ W_hh, x.T", "dW_hh += dW_hh_t", "dW_hh = dW_hh_t", source=source)
    assert lost(found) == {"step": 1, "rnn": 1} and "overwrites dW_hh" in found["rnn"].mistake


@pytest.mark.parametrize(
    ("part", "old", "new", "words"),
    [
        ("step", "da.sum(axis=0)\n\n\ndef rnn", "da.sum(axis=0).clip(-5, 5)\n\n\ndef rnn", "clipped in db"),
        ("rnn", "dh[:, t] + dh_next, caches", "np.clip(dh[:, t] + dh_next, -5, 5), caches", "not on"),
        ("model", "caches), dW_hy", "caches), dW_hy.clip(-5, 5)", "clipped in dW_hy"),
        ("model", "dscores @ W_hy.T", "(dscores @ W_hy.T).clip(-5, 5)", "not on other inputs"),
        ("rnn", "reversed(range(len(caches)))", "list(reversed(range(len(caches))))[:5]", "only the last 5 steps"),
        ("lstm", "reversed(range(len(steps)))", "list(reversed(range(len(steps))))[:20]", "only the last 20 steps"),
        ("rnn", "reversed(range(len(caches)))", "reversed(range(5))", "On other inputs"),
        ("lstm", "np.zeros_like(x), 0", "np.zeros((2, 5, 3)), 0", "x has the shape (1, 32, 2)"),
        ("step", "(1 - h**2)\n", "(1 - h**2)\n    da = da.round(12)\n", "a dout of about 1e-08"),
        ("lstm", "return dx, dh_next, dc_next,", "return", "one gradient for each input"),
    ],
)
def test_code_that_is_right_only_at_one_size_or_scale_fails(part, old, new, words):
    report = check(part, defined(changed(STARTER + SOLUTION, old, new))[f"{part}_backward"])
    assert not report.passed and words in str(report)
