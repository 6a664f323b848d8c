"""A pytest plugin for browser/run_tests.py: a test that itself asks for what Pyodide lacks is skipped.

If the library asks for a thread or a process, the test fails, as the library would in a browser.
"""

import subprocess
import sys
import threading
import traceback

import pytest

NOT_THERE = {"matplotlib", "PIL", "sklearn", "playwright", "nbformat", "nbclient"}


class SkipOnImport:
    def find_spec(self, name, path, target=None):
        if name in NOT_THERE:
            pytest.skip(f"these tests have no {name} under Pyodide", allow_module_level=True)


def skip_unless_the_library_asked(*_, **__):
    callers = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())]
    assert not any(name.startswith("tinygrad_rnn") for name in callers), "the library needs a thread or a process"
    pytest.skip("Pyodide has no threads or processes")


def pytest_configure():
    sys.meta_path.append(SkipOnImport())
    threading.Thread.start = subprocess.Popen.__init__ = skip_unless_the_library_asked
