"""The key, read as a lecturer would read it, against finite differences of the question as it is printed."""

import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tinygrad_rnn.cli import main

MATRIX = r"\\begin\{bmatrix\}(.*?)\\end\{bmatrix\}"
# Seed 7's W, u, V, h0, x and y, without tanh and with it. They must never change.
PINNED = {
    False: [-1, -1, 2, -1, 2, 1, -1, -2, 1, 2, 2, 2, 1, -7, -4, 0],
    True: [-1, 1, -0.5, 1, 0.5, 0.5, -2, -2, 1, 1, 0.5, 1, -2, 1, 2, 2, 1, 1],
}


@cache
def papers(seed, steps, tanh=False):
    with tempfile.TemporaryDirectory() as out:
        assert main(["exercise", f"--seed={seed}", f"--steps={steps}", f"--out={out}", *["--tanh"] * tanh]) == 0
        return texts_in(Path(out))


def texts_in(folder):
    return {path.name: path.read_text("utf-8") for path in folder.glob("[!.]*")}


def array(text):
    return np.array([[float(x) for x in row.split("&")] for row in text.split(r"\\")]).squeeze()


def given(question):
    W, u, V, h0 = (array(re.search(f"{name} = {MATRIX}", question)[1]) for name in ("W", "u", "V", "h_0"))
    x, y = (eval(re.search(rf" ?{name} = (\([-\d, ]+\))", question)[1]) for name in "xy")
    return W, u, V, h0, x, y


def solved(question):
    """States, losses, ∂L/∂h_t, dW and dW under the cut, with no backward pass."""
    (W, u, V, h0, x, y), cut = given(question), int(re.search(r"after step (\d)", question)[1])
    f = np.tanh if "tanh" in question else lambda a: np.maximum(a, 0)

    def loss(h, t):
        return np.log(np.exp(V @ h).sum()) - (V @ h)[y[t] - 1] if f is np.tanh else (V @ h - y[t]) ** 2 / 2

    def states(W, h, steps):
        return [h := f(W @ h + u * x[t]) for t in steps]

    def total(W, h, start, stop=None):
        steps = range(start, stop or len(x))
        return sum(map(loss, states(W, h, steps), steps))

    def slopes(function, at):
        steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
        return np.reshape([(function(at + step) - function(at - step)) / 2e-6 for step in steps], at.shape)

    hs = states(W, h0, range(len(x)))
    dhs = [slopes(lambda h, t=t: loss(h, t) + total(W, h, t + 1), h) for t, h in enumerate(hs)]
    dW, cut_dW = (
        slopes(lambda W: total(W, h0, 0), W),
        slopes(lambda W: total(W, h0, 0, cut) + total(W, hs[cut - 1], cut), W),
    )
    return hs, list(map(loss, hs, range(len(x)))), dhs, [dW, cut_dW]


@pytest.mark.parametrize("tanh", [False, True])
@pytest.mark.parametrize(("seed", "steps"), [(0, 2), (7, 3), (8, 3), (1, 4), (2, 5), (3, 6)])
def test_the_key_is_right(seed, steps, tanh):
    texts = papers(seed, steps, tanh)
    hs, losses, dhs, dWs = solved(texts["question.md"])
    for key in texts["key.md"], texts["key.tex"]:
        boxes = [array(text) for text in re.findall(r"\\boxed\{(?:\\begin\{bmatrix\})?([-\d.& \\]+?)(?:\\end|\})", key)]
        states = [array(text) for text in re.findall(rf"qquad h_[1-9] = {MATRIX}", key)]
        back = [
            array(text)
            for text in re.findall(rf"= {MATRIX} \\qquad \\delta", key.replace("\\\\\n", "\n").replace(" + ", "\n"))
        ]
        weights = [array(text) for text in re.findall(rf"h_\{{t-1\}}\^\\top = {MATRIX}", key)]
        L = float(re.search(r"\nL = .* = ([\d.]+)", key)[1])
        shown = np.concatenate([*boxes, *states, *back[:steps], *weights, L], axis=None)
        right = np.concatenate([*losses, *hs, *dhs, *hs, *dhs[::-1], *dWs, sum(losses)], axis=None)
        np.testing.assert_allclose(shown, right, rtol=0, atol=5.01e-4 if tanh else 1e-6)
    assert abs(np.concatenate([*dhs, *dWs, *losses], axis=None)).min() > 1e-3 and not np.allclose(*dWs)
    assert tanh or (abs(shown).max() < 100 and (2 * shown == np.round(2 * shown)).all() and np.any(hs, axis=1).all())
    assert texts["question.md"].count(r"\boxed") == texts["question.md"].count(r"\boxed{\phantom") == 3 * steps


def test_each_seed_gives_its_own_numbers_for_good():
    assert len({papers(seed, 3)["question.md"] for seed in range(12)}) == 12
    for tanh, numbers in PINNED.items():
        assert np.concatenate(given(papers(7, 3, tanh)["question.md"]), axis=None).tolist() == numbers


@pytest.mark.native
def test_the_command_replaces_only_its_own_unchanged_output(tmp_path, capsys):
    def exercise(seed):
        return main(["exercise", "--seed", str(seed), "--out", str(tmp_path / "exam")])

    assert exercise(1) == exercise(2) == 0
    assert texts_in(tmp_path / "exam") == papers(2, 3)
    (tmp_path / "exam/key.tex").write_text("edited")
    assert exercise(3) == 1 and "key.tex is yours" in capsys.readouterr().err
    assert texts_in(tmp_path / "exam") == papers(2, 3) | {"key.tex": "edited"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("name", ["question.tex", "key.tex"])
def test_the_widest_paper_compiles_and_fits_the_page(name, tmp_path):
    (tmp_path / name).write_text(papers(7, 6, tanh=True)[name], "utf-8")
    run = subprocess.run(["pdflatex", "-interaction=nonstopmode", name], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0 and b"Overfull" not in run.stdout
