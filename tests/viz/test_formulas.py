"""Each formula on a frame, worked out in NumPy from the numbers on that frame and the opening one, and no others."""

import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.viz import hello
from tests.viz.frames import decimals, find, slides
from tinygrad_rnn import nn, viz

FUNCTIONS = {
    "σ": hello.sigmoid,
    "tanh": np.tanh,
    "diag": np.diagflat,
    "I": np.eye(2),
    "stack": lambda *parts: np.vstack(parts),
}


def worked_out(formula, known):
    """Vectors are columns, and a space between two factors is a matrix product."""
    names = sorted(known, key=len, reverse=True)
    label = rf"(?<![a-z])(?:{'|'.join(map(re.escape, names))})(?![a-z′])"
    text = re.sub(label, lambda match: f"v{names.index(match[0])}", formula)
    for pattern, python in [
        (r"\[0;", "[0 * I;"), (r"\[([^\[\]]*;[^\[\]]*)\]", r"stack(\1)"), (";", ","), ("[⊙·]", "*"), ("−", "-"),
        ("²", "**2"), ("ᵀ", ".T"), (r"(?<=[\w)\]]) (?=[\w(])", " @ "),
    ]:  # fmt: skip
        text = re.sub(pattern, python, text)
    return eval(text, FUNCTIONS | {f"v{i}": known[name] for i, name in enumerate(names)})


def on(frame, shapes):
    return {label: x.reshape(shapes.get(label, (-1, 1))) for label, x in frame.tables() if label}


def equations(frame):
    """Those in labels, headings and notes. A note that wraps is joined up again."""
    notes = re.sub(r"\n(?!∂\S+ = |\S+ = |to |From |Rounded|The |This |Back |norm\n)", " ", "\n".join(frame.words))
    texts = [*(part[0] for part in frame.panel if not isinstance(part, str)), *notes.splitlines()]
    found = (re.fullmatch(r"(?:This step’s .*: )?(?:(\S+) = |(to \S+): )(.*)", text) for text in texts)
    return [(match[1] or match[2], match[3]) for match in found if match and not re.match("[xL]|k$", match[0])]


def hand_written(cell, shapes):
    weights = {name: nn.Parameter(tr.randn(*shape, dtype=tr.float64)).named(name) for name, shape in shapes.items()}
    with tr.trace_steps() as run:
        xs, start = tr.randn(3, 2, dtype=tr.float64), tr.randn(2, dtype=tr.float64)
        (tr.unroll(lambda x, h: cell(x, h, **weights), xs, start)[0] ** 2).sum().backward()
    return run, weights


def minimal_gated_unit(x, h, W, U):
    f = (U @ tr.cat([x, h])).sigmoid()
    return (1 - f) * h + f * (W @ (f * h) - x).tanh()


RUNS = {
    "rnn": lambda: hello.traced("rnn"),
    "gru": lambda: hello.traced("gru"),
    "lstm": lambda: hello.traced("lstm", units=2),
    "gated by hand": lambda: hand_written(minimal_gated_unit, {"W": (2, 2), "U": (2, 4)}),
    "leaky": lambda: hand_written(lambda x, h, W: 0.5 * h - (2 * (W @ h) + x).tanh(), {"W": (2, 2)}),
    "twice": lambda: hand_written(lambda x, h, W: (W @ (W @ h) + x * h).sigmoid(), {"W": (2, 2)}),
}


@pytest.mark.parametrize("kind", RUNS)
def test_each_formula_gives_the_number_beside_it(kind):
    run, weights = RUNS[kind]()
    frames = slides(viz.walkthrough(run, digits=6))
    shapes = {name: tuple(weight.shape) for name, weight in weights.items() if weight.ndim == 2}
    given = {name: x for frame in frames if "is given" in frame.caption for name, x in on(frame, shapes).items()}
    checked = []
    for frame in (frame for frame in frames if re.match(r"(Forward|Backward), step \d of|The chain", frame.caption)):
        known, blocks = given | on(frame, shapes), {}
        for name, formula in equations(frame):
            result = worked_out(formula, known | blocks)
            if name.startswith("∂") and name not in known:
                blocks[name] = result
            else:
                assert np.allclose(result.ravel(), known[name].ravel(), atol=2e-5), (frame.caption, name)
                checked.append(name)
        if blocks:  # an LSTM's, in the order that they are written
            c_h, h_h, c_c, h_c = blocks.values()
            [name] = [name for name in known if name.startswith("∂(")]
            assert np.allclose(np.block([[h_h, h_c], [c_h, c_c]]).ravel(), known[name].ravel(), atol=2e-5)
            checked.append(name)
    steps = len(run.states())
    assert sum(name.startswith("∂") for name in checked) == steps - 1
    assert sum(name.startswith("to h") for name in checked) == steps
    assert sum(name.startswith(("dW", "dU")) for name in checked) == (0 if kind == "twice" else steps)


def test_a_gate_that_the_loss_also_reads_gets_no_formula_for_its_gradient():
    W, h, loss = nn.Parameter(tr.randn(2, 2)).named("W"), tr.randn(2), 0
    with tr.trace_steps() as run:
        for x in tr.randn(2, 2):
            gate = (W @ h).sigmoid().named("gate")
            h = gate * h + x
            loss = loss + gate.sum()
        (loss + h.sum()).backward()
    text = "\n".join(frame.text for frame in slides(viz.walkthrough(run)))
    assert "\ndgate\n" in text and "dgate =" not in text


def rows_of(frame):
    """A grid's tables, by the name of their row."""
    return {name: [np.array(decimals(texts), float) for _, texts in tables] for name, tables in frame.rows.items()}


@pytest.mark.parametrize(("units", "window"), [(3, None), (4, None), (2, 2)])
def test_each_loss_is_followed_back_on_one_frame(units, window):
    frames = slides(viz.walkthrough(hello.traced(units=units)[0], window=window))
    rows, W = rows_of(find(frames, "The terms", "Each loss by itself")), frames[0]["W_hh"].reshape(units, units)
    assert "step k sends W_hhᵀ daₖ back to hₖ₋₁" in " ".join(find(frames, "The terms").words)
    for t in range(1, 5):
        dh, row = find(frames, f"Backward, step {t}:")[f"to h{hello.SUB[t]}"], rows[f"L{hello.SUB[t]}"]
        assert len(row) == (t - 1) % (window or 4) + 1
        for pair, slope in zip(row[::-1], rows["1 − hₖ²"][t - 1 :: -1]):
            assert np.allclose(pair[::2], dh, atol=0.003) and np.allclose(pair[1::2], pair[::2] * slope, atol=0.003)
            dh = W.T @ pair[1::2]


@pytest.mark.parametrize(
    ("kind", "units", "window"), [("rnn", 3, 4), ("rnn", 3, 2), ("rnn", 4, 4), ("gru", 3, 4), ("lstm", 3, 4)]
)
def test_each_term_is_the_product_of_two_numbers_on_its_frame_and_the_columns_add_up(kind, units, window):
    frames = slides(viz.walkthrough(hello.traced(kind, units=units)[0], **hello.LABELS, window=window))
    by_hand, frame = hello.ByHand(frames, kind, window), find(frames, "The terms", "Σₜ Σₖ")
    element = re.search(r"row (\d+) and column (\d+)", " ".join(frame.words))
    assert bool(element) == ((kind, units) != ("rnn", 3))
    pick, rows, columns = (int(element[1]) - 1, int(element[2]) - 1) if element else ..., rows_of(frame), [0] * 4
    for t in range(1, 5):
        name, steps = f"L{hello.SUB[t]}", range(t - 1 - (t - 1) % window, t)
        for k, da, term in zip(steps, rows[f"{name} da"], rows[name], strict=True):
            assert np.allclose(term, np.outer(da, rows["hₖ₋₁"][k]).ravel(), atol=0.002)
            assert np.abs(term - by_hand.terms[t]["W_hh"][k + 1][pick].ravel()).max() < 0.001
            columns[k] = columns[k] + term
    assert np.allclose(columns, rows["Σ"], atol=1e-9)
    assert element or np.array_equal(rows["Σ"], [find(frames, "The sum")[f"dW_hh,{k}"] for k in range(1, 5)])
