"""python examples/store_outputs.py examples/tour.ipynb: run a notebook, and save it with its outputs.

It can then be read without being run. Pictures are kept as small PNGs, which show even in an untrusted notebook.
"""

import base64
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image

from tinygrad_rnn.files import write_atomically


def executed(notebook):
    """The notebook, run by this Python in an empty folder."""
    # With no installed kernels to choose from, "python3" is sys.executable.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), ip="127.0.0.1")
    client = NotebookClient(notebook, km=kernel, timeout=60, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder:
        return client.execute(cwd=folder, cleanup_kc=True)


def shrink(notebook):
    """Keep one small copy of each picture, and nothing about the machine."""
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            beside_a_player = re.search(r'<img src="data:image/png;base64,([^"]*)"', data.get("text/html", ""))
            if png := beside_a_player[1] if beside_a_player else data.get("image/png"):
                output.data = {"image/png": with_few_colours(png), "text/plain": "<picture>"}


def with_few_colours(encoded_png):
    picture, smaller = Image.open(io.BytesIO(base64.b64decode(encoded_png))), io.BytesIO()
    picture.convert("RGB").quantize(256).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])  # the kernel runs this checkout
    for name in sys.argv[1:] or sys.exit(__doc__):
        notebook = executed(nbformat.read(name, as_version=4))
        shrink(notebook)
        write_atomically(Path(name), f"{nbformat.writes(notebook)}\n".encode())
        print(f"Stored {name}")
