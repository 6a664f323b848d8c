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


def skipping_tests(start):
    """`start`, which Pyodide cannot do, made to skip a test that calls it. Any other caller gets its error."""

    def checked(*arguments, **options):
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
        packages = (module.partition(".")[0] for module in modules)
        if next(package for package in packages if package not in sys.stdlib_module_names) == "tests":
            pytest.skip("Pyodide has no threads or processes")
        return start(*arguments, **options)

    return checked


def pytest_configure():
    sys.meta_path.append(SkipOnImport())
    threading.Thread.start = skipping_tests(threading.Thread.start)
    subprocess.Popen.__init__ = skipping_tests(subprocess.Popen.__init__)
