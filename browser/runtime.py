"""A folder from which Pyodide starts with no network: the interpreter, Graphviz and wheels, all at pinned versions."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
LOCK = "pyodide-lock.json"
PYODIDE_FILES = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", LOCK]

# These two follow from the version of Pyodide in package.json.
PYTHON, PLATFORM = "3.14", "pyemscripten_2026_0_wasm32"
# Wheels are fetched without their dependencies, so each list of them is complete.
LIBRARY_WHEELS = [
    "numpy==2.6.0rc1", "hypothesis==6.177.3", "sortedcontainers==2.4.0", "tqdm==4.70.2", "packaging==26.4",
    "pygments==2.21.1",
]  # fmt: skip


def program(name: str) -> str:
    """The full path of `node` or `npm`. On Windows, npm starts only by its full name."""
    return shutil.which(name) or sys.exit(f"This needs {name}, which comes with Node.js: https://nodejs.org")


def pip(*arguments: str | Path) -> None:
    """Run this Python's pip, quietly."""
    subprocess.run([sys.executable, "-m", "pip", "-qq", *arguments], check=True)


def fetch(folder: Path, wheels: list[str]) -> None:
    """Put Pyodide and Viz.js from npm in `folder`, and from PyPI these wheels and those that the library needs."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(HERE / "package.json", scratch)
        npm_install = [program("npm"), "install", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(npm_install, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        modules = Path(scratch, "node_modules")
        for name in PYODIDE_FILES:
            shutil.copy(modules / "pyodide" / name, folder)
        shutil.copy(modules / "@viz-js/viz/dist/viz.js", folder / "viz.mjs")
    shutil.copy(HERE / "start.mjs", folder)
    for_pyodide = ["--only-binary=:all:", "--python-version", PYTHON, "--platform", PLATFORM]
    pip("download", "--no-deps", "--dest", folder, *for_pyodide, *LIBRARY_WHEELS, *wheels)


def lock_wheels(folder: Path) -> None:
    """Make Pyodide's lock file list the wheels in `folder`, and no others. start.mjs loads all that it lists."""
    lock = json.loads((folder / LOCK).read_bytes())
    lock["packages"] = {}
    for wheel in sorted(folder.glob("*.whl")):
        name, version, *_ = wheel.name.split("-")
        name = name.lower().replace("_", "-")
        lock["packages"][name] = {
            "name": name,
            "version": version,
            "file_name": wheel.name,
            "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
            "package_type": "package",
            "install_dir": "site",
            "depends": [],
            "imports": [],
        }
    (folder / LOCK).write_text(json.dumps(lock), "utf-8")
