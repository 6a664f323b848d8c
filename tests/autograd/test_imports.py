"""The library stands on NumPy alone."""

import subprocess
import sys


def test_importing_loads_no_dependency_but_numpy():
    script = (
        "import sys; before = set(sys.modules); import tinygrad_rnn; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name for name in loaded.split() if not name.startswith("_")} == {"numpy", "tinygrad_rnn"}


def test_tracing_is_not_loaded_until_it_is_asked_for():
    code = "import sys, tinygrad_rnn.grading.worker; sys.exit('tinygrad_rnn.tracing' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
