"""The manual runs, links to what exists, and names everything public."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from tinygrad_rnn.cli import main
from tinygrad_rnn.tracing import Trace

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))]
    if page.parent.name[0] != "."
}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_runs(name, tmp_path, monkeypatch):
    code = "\n".join(blocks(name, "python"))
    if "import torch" in code:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", ["README.md", "docs/pictures.md", "docs/walkthrough.md"])
def test_the_picture_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"tinygrad-rnn (.*)", "\n".join(blocks(name, "sh")))
    assert [main(shlex.split(command, comments=True)) for command in commands] == [0] * len(commands)
    named = set(re.findall(r"[\w-]+\.(?:svg|png|html)", " ".join(commands)))
    assert {path.name for path in tmp_path.iterdir()} == named != set()


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]+)?\)", re.sub(r"(?s)```.*?```", "", text_of(name)))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


@pytest.mark.parametrize(
    ("module", "page"),
    [("", "reference"), (".nn", "reference"), (".nn.functional", "reference"), (".nn.utils", "reference"),
     (".nn.init", "reference"), (".cuda", "reference"),
     (".optim", "reference"), (".tracing", "traces"), (".viz", "pictures"), (".testing", "testing"),
     (".lm", "character-model")],
)  # fmt: skip
def test_every_public_name_is_in_the_manual(module, page):
    names = list(importlib.import_module(f"tinygrad_rnn{module}").__all__)
    names += [name for name in vars(Trace) if name[0] != "_"] if module == ".tracing" else []
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text_of(f"docs/{page}.md"), re.DOTALL))))
    assert [name for name in names if name not in words] == []
