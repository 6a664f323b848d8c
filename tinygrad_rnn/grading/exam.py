"""An exercise as a question and its key, each in Markdown and in LaTeX. The two formats share their mathematics."""

from typing import Any

import numpy as np

from .exercise import Backward, Exercise

_LATEX = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\arraycolsep}{3pt}
\allowdisplaybreaks
\begin{document}

%s

\end{document}
"""
_DH, _DW = r"\partial L/\partial h_{%s}", r"\partial L/\partial W"


def papers(run: Exercise) -> dict[str, str]:
    """The text of each file, by its name. A block is a heading, a paragraph, or a list of lines of mathematics."""
    title = "Backpropagation through time"  # without the seed, from which a student could make the key
    documents = {
        "question": [f"# {title}", *_question(run), "## The unrolled network", *_diagram(run, filled=False)],
        "key": [f"# Key: {title}", *_question(run), "## The unrolled network", *_diagram(run, True), *_working(run)],
    }
    texts = {}
    for name, blocks in documents.items():
        texts[f"{name}.md"] = "\n\n".join(map(_markdown, blocks)) + "\n"
        texts[f"{name}.tex"] = _LATEX % "\n\n".join(map(_latex, blocks))
    return texts


def _markdown(block: str | list[str]) -> str:
    return block if isinstance(block, str) else "\n\n".join(f"$$\n{line}\n$$" for line in block)


def _latex(block: str | list[str]) -> str:
    if not isinstance(block, str):
        return "\\begin{gather*}\n" + " \\\\\n".join(block) + "\n\\end{gather*}"
    marks, _, words = block.partition(" ")
    return {"#": rf"\section*{{{words}}}", "##": rf"\subsection*{{{words}}}"}.get(marks, block)


def _question(run: Exercise) -> list[Any]:
    f, loss = r"\max(0, a_t)", r"L_t = \tfrac12 (s_t - y_t)^2"
    if run.tanh:
        f, loss = r"\tanh(a_t)", r"p_t = \operatorname{softmax}(s_t) \qquad L_t = -\ln p_t[y_t]"
    given = {"W": run.W, "u": run.u, "V": run.V, "h_0": run.h0}
    x, y = (", ".join(map(str, numbers)) for numbers in (run.x, run.y))
    return [
        f"A recurrent network with two units runs for the steps $t = 1, \\dots, {run.steps}$.",
        [
            rf"a_t = W h_{{t-1}} + u x_t \qquad h_t = {f} \qquad s_t = V h_t \qquad {loss}",
            r" \qquad ".join(f"{name} = {_shown(value)}" for name, value in given.items()),
            rf"x = ({x}) \qquad y = ({y}) \qquad L = \textstyle\sum_t L_t",
        ],
        "The classes are 1 and 2. Give three decimals." if run.tanh else "Give exact answers. You need no calculator.",
        "(a) Find each state $h_t$.",
        "(b) Find each $L_t$, and the loss $L$.",
        f"(c) Find each ${_DH % 't'}$.",
        f"(d) Find ${_DW}$.",
        f"(e) Truncated BPTT cuts the graph after step {run.cut}: step {run.cut + 1} still reads $h_{run.cut}$, "
        f"but sends no gradient back to it. Find ${_DW}$ under this cut.",
    ]


def _diagram(run: Exercise, filled: bool) -> list[Any]:
    """The steps side by side, as a table of mathematics, which needs no drawing package."""

    def box(value: Any) -> str:
        blank = r"\phantom{%s}" % _shown(np.full(np.shape(value), -8.888 if run.tanh else -88))  # noqa: UP031
        return rf"\boxed{{{_shown(value) if filled else blank}}}"

    def row(label: str, cells: list[str], first: str = "", between: str = "") -> str:
        return " & ".join([label, first, *(f"{between} & {cell}" for cell in cells)])

    rows = [
        row("t", [str(t + 1) for t in range(run.steps)], "0"),
        row("L_t", list(map(box, run.losses))),
        row("", [r"\uparrow V"] * run.steps),
        row("h_t", list(map(box, run.h[1:])), _shown(run.h0), r"\overset{W}{\to}"),
        row("", [r"\uparrow u"] * run.steps),
        row("x_t", list(map(str, run.x))),
        row(_DH % "t", list(map(box, run.full.dh)), between=r"\leftarrow").replace(r"\leftarrow", "", 1),
    ]
    table = rf"\begin{{array}}{{l{'c' * (2 * run.steps + 1)}}} " + r" \\[1ex] ".join(rows) + r" \end{array}"
    return [*([] if filled else ["Write your answers to (a), (b) and (c) in the boxes."]), [table]]


def _working(run: Exercise) -> list[Any]:
    states, losses = [], []
    for t, (x, y, a, s, loss) in enumerate(zip(run.x, run.y, run.a, run.s, run.losses), 1):
        terms = _sum([run.W @ run.h[t - 1], run.u * x], a)
        states.append(rf"a_{t} = W h_{t - 1} + u x_{t} = {terms} \qquad h_{t} = {_shown(run.h[t])}")
        how = rf"L_{t} = \tfrac12 ({_shown(run.ds[t - 1])})^2"
        if run.tanh:
            how = rf"p_{t} = {_shown(run.p[t - 1])} \qquad L_{t} = -\ln {_shown(run.p[t - 1][y - 1])}"
        losses.append(rf"s_{t} = {_shown(s)} \qquad {how} = {_shown(loss)}")
    error, slope = "s_t - y_t", "1 where $a_t > 0$, and 0 elsewhere"
    if run.tanh:
        error, slope = r"p_t - \operatorname{onehot}(y_t)", "$1 - h_t^2$"
    return [
        "## (a) The states",
        *(["The working keeps all digits, and shows three decimals."] if run.tanh else []),
        states,
        "## (b) The loss",
        [*losses, f"L = {_sum(run.losses, sum(run.losses))}"],
        "## (c) The gradient of each state",
        f"A state feeds its own loss and the next step, so start from the last. The slope $f'(a_t)$ is {slope}.",
        [
            rf"{_DH % 't'} = V^\top ({error}) + W^\top \delta_{{t+1}} \qquad "
            rf"\delta_t = f'(a_t) \odot {_DH % 't'} \qquad \delta_{run.steps + 1} = 0",
            *_steps_back(run, run.full, run.steps),
        ],
        "## (d) The gradient of the weight",
        "Every step uses $W$, so their shares add up.",
        _shares(run.full),
        "## (e) Under the cut",
        f"Nothing changes after step {run.cut}. At step {run.cut}, the term from step {run.cut + 1} is 0.",
        [*_steps_back(run, run.truncated, run.cut), *_shares(run.truncated)],
    ]


def _steps_back(run: Exercise, back: Backward, start: int) -> list[str]:
    return [
        rf"{_DH % (t + 1)} = {_sum([back.own[t], back.carried[t]], back.dh[t])} \qquad "
        rf"\delta_{t + 1} = {_shown(run.slopes[t])} \odot {_shown(back.dh[t])} = {_shown(back.da[t])}"
        for t in reversed(range(start))
    ]


def _shares(back: Backward) -> list[str]:
    shares = [rf"\delta_{t + 1} h_{t}^\top = {_shown(share)}" for t, share in enumerate(back.shares)]
    lines = [r" \qquad ".join(shares[start : start + 3]) for start in range(0, len(shares), 3)]
    return [*lines, rf"{_DW} = \textstyle\sum_t \delta_t h_{{t-1}}^\top = {_shown(back.dW)}"]


def _sum(terms: list[Any], total: Any) -> str:
    return f"{' + '.join(map(_shown, terms))} = {_shown(total)}"


def _shown(x: Any) -> str:
    """A number, a column or a matrix, to three decimals at most."""
    if np.size(x) == 1:
        return f"{round(float(np.ravel(x)[0]), 3) + 0:g}"
    rows = [" & ".join(map(_shown, np.ravel(row))) for row in x]
    return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"
