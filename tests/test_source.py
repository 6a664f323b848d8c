"""Nothing that is saved or shown holds a comment, a string or a path from the user's program."""

import base64
import re
import runpy
import zlib

import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import viz

PROGRAM = '''
import tinygrad_rnn as tr
same = lambda x, *_: x
W, h = tr.randn(2, 2, requires_grad=True).named("W_mine"), tr.ones(1, 2)
with tr.trace_steps() as run:
    for t in range(3):
        with tr.step(t):
            a = same(h @ W, "SECRET", b'SECRET', f"{t} SECRET {'SECRET'}", r"C:\\SECRET", "\\" # SECRET")  # SECRET
            b = same(a * 2, """SECRET
            SECRET""") + 1  # it's a SECRET
            h = (b - 100).log()  # SECRET
    h.sum().backward()
'''


def unpacked(page):
    packed = re.findall(r"(?<![A-Za-z0-9+/])eJ[A-Za-z0-9+/=]{200,}", page)
    assert packed
    return page + "".join(zlib.decompress(base64.b64decode(part)).decode("latin1") for part in packed)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_no_view_of_a_run_holds_a_comment_a_string_or_a_folder(tmp_path):
    program = tmp_path / "SECRET" / "mine.py"
    program.parent.mkdir()
    program.write_text(PROGRAM, encoding="utf-8")
    run = runpy.run_path(str(program))["run"]
    frames = viz.walkthrough(run)
    player, findings = unpacked(frames.save(tmp_path / "p.html").read_text("utf-8")), str(run.diagnose())
    figures = [*frames, viz.unrolled(run), viz.step(run, 1)]
    for shown in (player, findings, unpacked(frames._repr_html_()), *(figure.source for figure in figures)):
        assert "SECRET" not in shown
    assert "mine.py:11  h = (b - 100).log()" in findings
    assert "same(h @ W, " in player
    assert "mine" in viz.step(run, 1).source  # the name that the user gave


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("source", "number", "expected"),
    [
        ("    # a remark\nh = f(x[:, -1], key='a')  # b\n", 2, 'p.py:2  h = f(x[:, -1], key="…")'),
        ('s = """\nh = f(x)\n"""\n', 2, None),
        ('\x0c# \u2028 key\nh = f("""a\nb""") + 1\n', 3, "p.py:3  ) + 1"),
        ("h = f('key)\n", 1, None),  # the file has changed since it ran
        ('h = f("""key\n', 1, None),
    ],
)
def test_a_quoted_line_keeps_the_code_alone(tmp_path, source, number, expected):
    """The program makes a NaN on the line of that number, and its file holds `source` when the finding quotes it."""
    (tmp_path / "p.py").write_text(source, encoding="utf-8")
    step = eval(compile("\n" * (number - 1) + "lambda x, h: (h - x).log()", tmp_path / "p.py", "eval"))
    with tr.trace_steps() as run:
        tr.unroll(step, tr.ones(2, 1), tr.zeros(1, requires_grad=True))
    (finding,) = run.diagnose()
    assert expected in finding.message if expected else "p.py" not in finding.message
