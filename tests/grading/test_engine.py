"""`check_engine` passes right engines, and names the mistake that was planted in a wrong one, and no other."""

import contextlib
import io
import runpy
import sys
import types

import pytest

from tests.grading.homework import EXAMPLES, changed, defined
from tinygrad_rnn import Tensor, autograd, testing

FOLDER = EXAMPLES / "build_an_engine"
SOLUTION = (EXAMPLES / "solutions/build_an_engine.py").read_text("utf-8")
ORDER, SUMMED = "reversed(topological_order(self))", "x.grad = share if x.grad is None else x.grad + share"
IN_PLACE = """share if share.shape == x.array.shape else unbroadcast(share, x.array.shape)
                        x.grad = share if x.grad is None else x.grad.__iadd__(share)"""
WALKS = """
def recursive(tensor, order, visited):
    if tensor not in visited:
        visited.add(tensor)
        for x in tensor.inputs:
            recursive(x, order, visited)
        order.append(tensor)
    return order

def from_the_loss(loss, end):
    order, waiting = {}, [loss]
    while waiting:
        if (tensor := waiting.pop(end)) not in order:
            order[tensor] = None
            waiting += tensor.inputs
    return order

def path_by_path(loss):
    waiting = [(loss, np.ones(()))]
    while waiting:
        tensor, g = waiting.pop()
        tensor.grad = g if tensor.grad is None or tensor is loss else tensor.grad + g
        shares = zip(tensor.inputs, tensor.vjp(g) if tensor.vjp else ())
        waiting += [(x, unbroadcast(share, x.array.shape)) for x, share in shares]
    return []
"""


def checked(*changes):
    return testing.check_engine(defined(changed(SOLUTION + WALKS, *changes))["Tensor"])


def test_right_engines_pass():
    ours = map(testing.check_engine, [autograd.Tensor, Tensor])
    for report in *ours, checked("dtype=float", "dtype=np.float32"):
        assert report.passed and report.mistake is None and str(report).count(": passed") == 7


@pytest.mark.parametrize(
    ("words", "failed", "old", "new"),
    [
        ("= for +=", "reuse order bptt", SUMMED, "x.grad = share"),
        ("= for +=", "reuse", "(g * y,)", "(setattr(self, 'grad', None) or g * y,)"),
        ("start from the loss", "ops reuse order broadcasting chain detach bptt", ORDER, "topological_order(self)"),
        ("before all of it has arrived", "order bptt", ORDER, "from_the_loss(self, -1)"),
        ("before all of it has arrived", "order bptt", ORDER, "from_the_loss(self, 0)"),
        ("no visited set", "order bptt", "visited.add(tensor)", "pass"),
        ("no visited set", "order", ORDER, "path_by_path(self)"),
        ("recursion", "chain", ORDER, "reversed(recursive(self, [], set()))"),
        ("not unbroadcast", "broadcasting bptt", "share = unbroadcast(share, x.array.shape)", "pass"),
        ("not unbroadcast", "broadcasting bptt", "share = unbroadcast(share, x.array.shape)",
         "share = np.zeros_like(x.array).__iadd__(share)"),
        ("transpose", "ops bptt", "g @ b.T", "g @ b"),
        ("transpose", "ops bptt", "a.T @ g", "g.T @ a"),
        ("does not cut", "detach bptt", "return Tensor(self.array)\n", "return self\n"),
        (None, "ops bptt", "1 - y**2", "1 - y"),
        (None, "ops", "np.log(self.array)", "np.log2(self.array)"),
        (None, "ops bptt", "g @ b.T", "2 * g @ b.T"),
        (None, "broadcasting bptt", "grad = grad.sum(", "grad = grad.mean("),
        (None, "detach", "return Tensor(self.array)\n", "self.vjp = None; return Tensor(self.array)\n"),
        (None, "reuse order chain", f"unbroadcast(share, x.array.shape)\n{' ' * 24}{SUMMED}", IN_PLACE),
        ("= for +=", "order bptt", "if x.grad is None else", "if x.grad is None or x.inputs else"),
    ],
)  # fmt: skip
def test_a_planted_mistake(words, failed, old, new):
    report = checked(old, new)
    assert " ".join(name for name, stage in report.stages.items() if not stage.passed) == failed
    named = {stage.mistake for stage in report.stages.values()} - {None}
    assert not report and (named == {report.mistake} and words in report.mistake if words else not named)


def test_the_skeleton_says_where_to_start():
    report = testing.check_engine(runpy.run_path(FOLDER / "engine.py")["Tensor"])
    assert not any(stage.passed for stage in report.stages.values()) and report.mistake is None
    assert "write sum" in report.stages["ops"].problem


def test_the_solution_learns_the_two_ones_task(monkeypatch):
    monkeypatch.setitem(sys.modules, "engine", types.SimpleNamespace(**defined(SOLUTION)))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(FOLDER / "two_ones.py")
    first, *_, last = printed.getvalue().splitlines()
    assert "100%" in last and "100%" not in first
