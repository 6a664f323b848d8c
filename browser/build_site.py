"""Build a static JupyterLite site, in which the notebooks and the homework run with nothing installed."""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import nbformat
import runtime

EXAMPLES = runtime.ROOT / "examples"
# What JupyterLite's kernel needs. They load before it starts, so that it looks for nothing on the network.
KERNEL_WHEELS = [
    "micropip==0.11.1", "comm==0.2.3", "ipython==9.12.0", "asttokens==3.0.2", "decorator==5.3.2", "executing==2.3.0",
    "ipython-pygments-lexers==1.2.0", "jedi==0.19.2", "matplotlib-inline==0.2.2", "parso==0.8.8",
    "prompt-toolkit==3.0.53", "pure-eval==0.2.4", "stack-data==0.6.3", "traitlets==5.16.1", "wcwidth==0.2.14",
]  # fmt: skip
KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
KERNEL_SETTINGS = {"pyodideUrl": "./runtime/kernel.mjs", "disablePyPIFallback": True}
FOR_PYTEST = ["rnn.py", "checks.py", "test_rnn.py"]  # the homework in a form that needs a terminal
PAGES = runtime.HERE / "site"
# In a notebook, these keys fold a section away, and a student who wants the player's next frame presses them.
FOLDING_KEYS = {
    "ArrowLeft": "notebook:move-cursor-heading-above-or-collapse",
    "ArrowRight": "notebook:move-cursor-heading-below-or-expand",
}
IN_COMMAND_MODE = ".jp-Notebook.jp-mod-commandMode:not(.jp-mod-readWrite) :focus"


def main() -> None:
    """Build in a temporary folder, so that a failure leaves nothing behind."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty folder for the site")
    parser.add_argument(
        "--matplotlib-from", metavar="URL", help="Pyodide's own packages; PyPI has no matplotlib for it"
    )
    flags = parser.parse_args()
    if flags.out.exists() and (not flags.out.is_dir() or any(flags.out.iterdir())):
        parser.error(f"{flags.out} is there already. Remove it, or name a new folder.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            site = build(Path(scratch), flags.matplotlib_from)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"No site was built: {error}. Building downloads packages, so check the network and any URL.")
        shutil.copytree(site, flags.out, dirs_exist_ok=True)
    print(f"Built {flags.out}. Try it with: python -m http.server --bind 127.0.0.1 --directory {flags.out}")


def build(scratch: Path, matplotlib_url: str | None) -> Path:
    """Build the site inside the folder `scratch`, and return its path."""
    site, python = scratch / "site", scratch / "runtime"
    python.mkdir()
    runtime.fetch(python, KERNEL_WHEELS)
    runtime.pip("wheel", "--no-deps", "--wheel-dir", python, runtime.ROOT)
    if matplotlib_url:
        fetch_from_pyodide("matplotlib", matplotlib_url, python)
    runtime.lock_wheels(python)
    for name in ("kernel.mjs", "site_startup.py", "svg_plots.py"):
        shutil.copy(PAGES / name, python)

    copy_contents(EXAMPLES, scratch / "files")
    shortcuts = [
        {"command": command, "keys": [key], "selector": IN_COMMAND_MODE, "disabled": True}
        for key, command in FOLDING_KEYS.items()
    ]
    settings = {
        "appName": "tinygrad_rnn",
        "exposeAppInBrowser": True,  # to classroom.js
        "settingsOverrides": {"@jupyterlab/shortcuts-extension:shortcuts": {"shortcuts": shortcuts}},
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": KERNEL_SETTINGS},
    }
    config = {"jupyter-lite-schema-version": 0, "jupyter-config-data": settings}
    (scratch / "jupyter-lite.json").write_text(json.dumps(config), "utf-8")
    jupyterlite = [sys.executable, "-m", "jupyterlite_core", "build", "--no-sourcemaps", "--output-dir", site]
    built = subprocess.run(jupyterlite, cwd=scratch, capture_output=True, text=True, errors="replace")
    if built.returncode:
        sys.exit(f'{built.stdout}{built.stderr}JupyterLite failed. Is it installed? pip install ".[site]"')
    shutil.move(python, site)
    add_our_pages(site)
    return site


def fetch_from_pyodide(name: str, url: str, folder: Path) -> None:
    """Download a package that Pyodide's own lock file lists, and those that it needs and `folder` lacks."""
    package = json.loads((folder / runtime.LOCK).read_bytes())["packages"][name]
    file_name = package["file_name"]
    if any(folder.glob(f"{file_name.split('-')[0]}-*.whl")):
        return
    with urllib.request.urlopen(f"{url.rstrip('/')}/{file_name}", timeout=60) as response:
        wheel = response.read()
    if hashlib.sha256(wheel).hexdigest() != package["sha256"]:
        sys.exit(f"{file_name} at {url} is not the one that this version of Pyodide lists. Check the URL's version.")
    (folder / file_name).write_bytes(wheel)
    for needed in package["depends"]:
        fetch_from_pyodide(needed, url, folder)


def add_our_pages(site: Path) -> None:
    """The start page takes the place of JupyterLite's redirect, and each app that opens files gets our script."""
    for name in ("index.html", "classroom.js"):
        shutil.copy(PAGES / name, site)
    for app in ("notebooks", "edit", "lab"):
        page = site / app / "index.html"
        script = '<script type="module" src="../classroom.js"></script>'
        page.write_text(page.read_text("utf-8").replace("</head>", f"{script}</head>"), "utf-8")


def copy_contents(examples: Path, folder: Path) -> None:
    """The files that a student sees: the notebooks in `examples`, not yet run, and its homework folder."""
    folder.mkdir()
    for path in examples.glob("*.ipynb"):
        shutil.copy(path, folder)
    if (examples / "homework").is_dir():
        left_out = shutil.ignore_patterns(".*", "__pycache__", "solution*", *FOR_PYTEST)
        shutil.copytree(examples / "homework", folder / "homework", ignore=left_out)
    for path in folder.rglob("*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        notebook.metadata.kernelspec = KERNEL  # or the student is asked to choose one
        notebook.cells = [cell for cell in notebook.cells if "not-in-the-site" not in cell.metadata.get("tags", [])]
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
