"""Runs a lesson as `python lesson.py --small` does, but in this process, to pay for the imports once."""

import contextlib
import io
import re
import runpy
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from matplotlib.figure import Figure
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"
_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?%?"
_REPORT = re.compile(rf"^(.+): ({_NUMBER}) \(baseline, .+: ({_NUMBER})\)$", re.MULTILINE)


class Lesson(NamedTuple):
    printed: str
    scores: dict  # for each line of `common.report`, what was measured: (score, baseline)
    names: dict  # the lesson's global variables


def _save_a_draft(figure, file, savefig=Figure.savefig, **options):
    """Draw all of the figure, but small and with fixed margins. Fitting the margins takes most of a lesson's time."""
    figure.set_layout_engine(None)
    savefig(figure, file, **options | {"dpi": 40})


def run_lesson(name, folder):
    """Run `examples/<name>.py --small` in `folder`, and check that it drew `<name>.png` there."""
    script, output = str(EXAMPLES / f"{name}.py"), io.StringIO()
    with (
        mock.patch.object(sys, "argv", [script, "--small"]),
        mock.patch.object(sys, "path", [str(EXAMPLES), *sys.path]),
        mock.patch.object(Figure, "savefig", _save_a_draft),
        contextlib.chdir(folder),
        contextlib.redirect_stdout(output),
    ):
        names = runpy.run_path(script, run_name="__main__")
    assert imread(Path(folder) / f"{name}.png").std() > 0.02, "the picture is blank"
    printed = output.getvalue()
    scores = {what: (_number(score), _number(baseline)) for what, score, baseline in _REPORT.findall(printed)}
    return Lesson(printed, scores, names)


def _number(text):
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
