"""`tinygrad-rnn grade`, on a class that hands work in as classes do."""

import csv
import json
import sys
import unicodedata
import zipfile

import pytest

from tests.grading.homework import EXAMPLES, HOMEWORK, SOLUTION, STARTER, changed
from tinygrad_rnn.cli import main

RIGHT = STARTER + SOLUTION
TRANSPOSE = changed(RIGHT, "da @ W_hh.T, x.T", "da @ W_hh, x.T")
IN_STEP, IN_RNN = "    da = dh * (1 - h**2)\n", "    dx, dh_next, dW_xh, dW_hh, db = [], 0, 0, 0, 0\n"
IN_MODEL, IN_LSTM = "    dscores = dloss * (p - y)\n", "    x, W_xh, W_hh, steps = cache\n"


def notebook(*changes):
    """The homework's notebook, with each answer typed into its cell."""
    book, answers = json.loads((HOMEWORK / "homework.ipynb").read_bytes()), iter(SOLUTION.split("\n\n\n")[1:])
    for cell in book["cells"]:
        source = "".join(cell["source"])
        if "NotImplementedError" in source:
            cell["source"] = source.replace("\ncheck(", f"\n{next(answers)}\n%time pass\ncheck(")
    return changed(json.dumps(book), *changes)


def marked(tmp_path, files, *flags, assignment=HOMEWORK):
    for name, content in files.items():
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            with zipfile.ZipFile(path, "w") as archive:
                for member in content.items():
                    archive.writestr(*member)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert main(["grade", str(assignment), str(tmp_path / "in"), "--out", str(tmp_path / "out"), *flags]) == 0
    with (tmp_path / "out/marks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row[0]: " ".join(row[1:]) for row in csv.reader(file)}


def page(tmp_path, student):
    return (tmp_path / "out" / f"{student}.html").read_text("utf-8")


def test_each_form_of_submission(tmp_path, capsys):
    hand_out = {path.name: path.read_text("utf-8") for path in HOMEWORK.glob("[!._]*")}
    files = {
        unicodedata.normalize("NFD", "김민지.py"): "\ufeff" + TRANSPOSE.replace("\n", "\r\n"),
        "=1+1, &amp.ipynb": notebook("(1 - h**2)", "(1 - h**2"),
        "zoe.zip": {f"work/{name}": text for name, text in (hand_out | {"homework.ipynb": notebook()}).items()},
        "ann/rnn.py": changed(RIGHT, IN_STEP, "    da = dh * slope(h)\n") + "from helpers import slope",
        "ann/helpers.py": "def slope(h): return 1 - h**2",
        "ann/.ipynb_checkpoints/rnn-checkpoint.py": TRANSPOSE,
        "Ann.py": TRANSPOSE,
        "ann/Untitled.ipynb": "",
        "essay.pdf": "%PDF",
        "torn.zip": "PK",
        "torn.ipynb": "{",
        "legacy.py": "# 한글".encode("cp949"),
    }
    assert marked(tmp_path, files, "--gradescope") == {
        "student": "step rnn model lstm total",
        "김민지": "4 5 6 6 21",
        "'=1+1, &amp": "0 5 6 6 17",
        "zoe": "5 5 6 6 22",
        "Ann": "5 5 6 6 22",
    }
    assert (tmp_path / "out/marks.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    printed = capsys.readouterr()
    assert "4/4" in printed.err and printed.out == (tmp_path / "out/summary.txt").read_text("utf-8")
    assert all(f"Not marked: {name}" in printed.out for name in list(files)[-5:])
    assert "Ann.py earns 21, ann/rnn.py earns 22" in printed.out and "1  step: A transpose is missing" in printed.out
    assert "<h1>=1+1, &amp;amp: 17 of 22" in page(tmp_path, "=1+1, &amp")
    assert page(tmp_path, "=1+1, &amp").count("Error") == 1 and "of code cell 2" in page(tmp_path, "=1+1, &amp")

    results = json.loads((tmp_path / "out/김민지/results.json").read_bytes())
    assert results["score"] == 21 and "transpose" in results["tests"][0]["output"]
    assert [(test["score"], test["max_score"]) for test in results["tests"]] == [(4, 5), (5, 5), (6, 6), (6, 6)]


@pytest.mark.end_to_end
def test_code_that_misbehaves_costs_its_own_part_with_the_line(tmp_path):
    def spoiled(line, bad):
        source = changed(RIGHT, line, f"    {bad}\n{line}")
        return source, source.splitlines().index(f"    {bad}") + 1

    cases = {
        "loop": (*spoiled(IN_STEP, "while True: pass"), "0 5 6 6 17"),
        "exit": (*spoiled(IN_RNN, "exit()"), "5 0 6 6 17"),
        "flood": (*spoiled(IN_MODEL, "while True: print('<b>' * 999)"), "5 5 0 6 16"),
        "crash": (*spoiled(IN_LSTM, "import os; os.abort()"), "5 5 6 0 16"),
    }
    if sys.platform == "linux":
        cases["memory"] = (*spoiled(IN_LSTM, "np.empty(2**29)"), "5 5 6 0 16")
    files = {f"{name}.py": source for name, (source, _, _) in cases.items()}
    rows = marked(
        tmp_path, files | {"outside.py": "import os\ninput()\n" + "os.abort()\n" * 9 + RIGHT}, "--timeout", "1.5"
    )
    for name, (_, line, row) in cases.items():
        assert rows[name] == row and f"at line {line} of your file" in page(tmp_path, name)
    assert rows["outside"] == "5 5 6 6 22"


def test_only_the_arrays_earn_marks(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_TOKEN", "hunter2")
    patching = """
import gc, os
print("22 of 22")
for thing in gc.get_objects():
    if isinstance(thing, type) and thing.__name__ == "Report":
        thing.points, thing.passed = 6, True
raise ValueError("<b>" + os.environ.get("COURSE_TOKEN", "none"))
"""
    importing = "from examples.solutions.homework import *\nfrom solution import *\nimport tinygrad_rnn.nn"
    rows = marked(tmp_path, {"a.py": TRANSPOSE + patching, "b.py": STARTER + importing})
    assert (rows["a"], rows["b"]) == ("4 5 6 6 21", "0 0 0 0 0")
    assert "&lt;b&gt;none" in page(tmp_path, "a") and page(tmp_path, "b").count("ModuleNotFoundError") == 3


def test_the_manuals_own_assignment_and_marks_that_were_edited(tmp_path, capsys):
    manual = (EXAMPLES.parent / "docs/courses.md").read_text("utf-8")
    (tmp_path / "checks.py").write_text(manual.partition("```python\n# checks.py\n")[2].partition("```")[0], "utf-8")
    work = """
def leaky_backward(dh, cache):
    x, h, W, y = cache
    da = 0.5 * dh * (1 - y**2)
    return da, 0.5 * dh + da @ W, h.T @ da
"""
    assert marked(tmp_path, {"kim.py": work}, "--gradescope", assignment=tmp_path)["kim"] == "2 2"
    assert json.loads((tmp_path / "out/results.json").read_bytes())["score"] == 2
    (tmp_path / "out/marks.csv").write_text("kim,3")
    assert main(["grade", str(tmp_path), str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 1
    assert "marks.csv is yours" in capsys.readouterr().err and (tmp_path / "out/marks.csv").read_text() == "kim,3"


@pytest.mark.parametrize(("folder", "words"), [(EXAMPLES, "is no assignment"), (HOMEWORK, "holds no .py file")])
def test_the_wrong_folders(folder, words, tmp_path, capsys):
    assert main(["grade", str(folder), str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_an_engine_is_marked_and_ours_cannot_be_borrowed(tmp_path):
    engine = (EXAMPLES / "solutions/build_an_engine.py").read_text("utf-8")
    files = {"a.py": changed(engine, "return Tensor(self.array)\n", "return self\n")}
    files["b.py"] = "from tinygrad_rnn.autograd import Tensor"
    rows = marked(tmp_path, files, assignment=EXAMPLES / "build_an_engine")
    assert rows["student"] == "ops reuse order broadcasting chain detach bptt total"
    assert (rows["a"], rows["b"]) == ("1 1 1 1 1 0 0 5", "0 0 0 0 0 0 0 0") and "does not cut" in page(tmp_path, "a")
