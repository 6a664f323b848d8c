"""python browser/run_tests.py [PYTEST'S ARGUMENTS]: the core tests, under Pyodide in Node.

A new test under one of the paths in CORE joins by itself. It is skipped if it starts a thread or a process,
or imports matplotlib or torch. Mark it `native` if it cannot run there for another reason.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import runtime

CORE = [
    "tests/autograd", "tests/nn", "tests/tracing", "tests/viz", "tests/testing", "tests/grading",
    "tests/test_bptt.py",
    "tests/test_creation.py", "tests/test_files.py", "tests/test_mistakes.py", "tests/test_optim.py",
]  # fmt: skip
PYTEST_WHEELS = ["pytest==9.2.0", "pluggy==1.7.0", "iniconfig==2.3.1"]
# Pyodide cannot redirect file descriptors or catch a crash, and the checkout should stay as it is.
OPTIONS = ["--capture=sys", "-p", "no:faulthandler", "-p", "no:cacheprovider"]
SKIPPING = ["-p", "tests.under_pyodide", "-m", "not native"]


def main() -> int:
    """Returns pytest's exit code."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runtime.fetch(folder, PYTEST_WHEELS)
        runtime.lock_wheels(folder)
        script = shutil.copy(runtime.HERE / "pytest.mjs", folder)
        default_paths = ["-o", f"testpaths={' '.join(CORE)}"]
        command = [runtime.program("node"), script, *OPTIONS, *SKIPPING, *default_paths, *sys.argv[1:]]
        return subprocess.run(command, cwd=runtime.ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
