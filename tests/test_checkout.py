"""The processes that tests start run this checkout, whatever else is installed."""

import subprocess
import sys
from pathlib import Path

import tinygrad_rnn

PACKAGE = Path(__file__).resolve().parents[1] / "tinygrad_rnn"


def test_this_process_and_one_started_elsewhere_import_the_checkout(tmp_path):
    command = [sys.executable, "-c", "import tinygrad_rnn; print(tinygrad_rnn.__path__[0])"]
    found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert Path(found.strip()).resolve() == PACKAGE
    assert Path(tinygrad_rnn.__path__[0]).resolve() == PACKAGE
