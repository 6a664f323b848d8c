"""The manual runs, links to what exists, and matches the package."""

import re
import runpy
import shlex
import textwrap
from pathlib import Path

import pytest

from tinygrad_rnn.cli import main

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "tinygrad_rnn"
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("*/*.md"))]
    if page.parent.name[0] != "."
}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text_of(name), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


def leads_somewhere(page, path, anchor):
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(PAGES[name]))
    assert [link for link in links if not leads_somewhere(PAGES[name], *link)] == []


def test_the_readme_links_to_every_page():
    assert [name for name in PAGES if f"]({name}" not in text_of("README.md")] == ["README.md"]


def test_the_pages_that_the_package_names_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    assert set() < set(re.findall(r"docs/[\w-]+\.md", source)) <= set(PAGES)


def test_the_reference_is_current():
    pytest.importorskip("torch")
    page = runpy.run_path(ROOT / "docs" / "make_reference.py")["page"]()
    assert text_of("docs/reference.md") == page, "Run: python docs/make_reference.py"


def test_the_table_of_parts_matches_the_package():
    listed = re.findall(r"`(\w+)(?:\.py|/)`", "".join(re.findall(r"(?m)^\| `.*? \|", text_of("docs/contributing.md"))))
    files = PACKAGE.rglob("[!_]*.py")
    assert sorted(listed) == sorted({path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in files})
