"""SITE=_site python -m pytest browser: a built site, used in Chromium as a new student would use it."""

import json
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser import browser  # noqa: F401

PATIENCE = 180_000  # milliseconds; Python starts slowly on a busy machine
expect.set_options(timeout=PATIENCE)


class Handler(SimpleHTTPRequestHandler):
    unreachable = None  # a part of a file's name

    def do_GET(self):
        if not (self.unreachable and self.unreachable in self.path):
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    """The site is served from a folder, and not from the server's root, as most hosts serve it."""
    site = Path(os.environ["SITE"]).resolve()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture
def page(browser, address):  # noqa: F811
    """The start page, in a browser with empty storage. The test fails if it asks another server for anything."""
    context, asked = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(PATIENCE)
    context.on("request", lambda request: asked.append(request.url))
    page = context.new_page()
    page.goto(address)
    yield page
    context.close()
    assert [url for url in asked if url.startswith("http") and urlsplit(url)[1] != urlsplit(address)[1]] == []


def start(page, name):
    page.get_by_role("link", name=name).click()
    wait_until_open(page)


def wait_until_open(page):
    page.locator(".jp-RenderedMarkdown h1").wait_for()
    page.wait_for_function("Boolean(jupyterapp.shell.currentWidget.sessionContext.session?.kernel)")


def run(page, index, code=None):
    """Run a code cell with Shift+Enter, after replacing its code if any is given. Returns its output area."""
    cell = page.locator(".jp-CodeCell").nth(index)
    cell.scroll_into_view_if_needed()
    cell.locator(".cm-content").click()
    if code:
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(code)
    page.keyboard.press("Shift+Enter")
    return cell.locator(".jp-OutputArea")


def run_all(page):
    """Returns the notebook, as JSON, once every cell has run without an error."""
    page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session?.kernel?.status === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
    notebook = page.evaluate("jupyterapp.shell.currentWidget.context.model.toJSON()")
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert [out for cell in cells for out in cell["outputs"] if "evalue" in out or out.get("name") == "stderr"] == []
    assert all(cell["execution_count"] for cell in cells)
    return cells


def downloaded(page, address, folder, name):
    """The file as the list of files gives it, in another tab."""
    files = page.context.new_page()
    files.goto(f"{address}tree/index.html")
    files.locator(".jp-DirListing-item", has_text=folder).dblclick()
    files.locator(".jp-DirListing-item", has_text=name).click(button="right")
    with files.expect_download() as download:
        files.locator(".lm-Menu-itemLabel", has_text="Download").first.click()
    return Path(download.value.path()).read_text("utf-8")


def test_the_tour_starts_unrun_and_all_of_it_works(page):
    start(page, "The tour")
    assert page.locator(".jp-OutputArea-output").count() == 0
    cells = run_all(page)
    plots = [cell["outputs"][0]["data"]["image/svg+xml"] for cell in cells if "viz.plot_" in cell["source"]]
    assert len(plots) == 3 and "σ = 3.0" in plots[0]
    assert "They add up to the gradient: True" in json.dumps(cells)

    with page.expect_popup() as opened:
        page.get_by_role("link", name="the homework").click()
    expect(opened.value.locator(".jp-Notebook")).to_contain_text("by hand")


def test_the_player_takes_the_arrow_keys_and_saved_files_open(page, address):
    start(page, "The worked example")
    assert "This is W_hh.grad: True" in json.dumps(run_all(page))
    run(page, 1)
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").nth(1)).to_have_text("[5]:")
    for key in ("ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowLeft"):  # as yet the notebook has the keys
        page.keyboard.press(key)
    assert not page.evaluate("jupyterapp.shell.currentWidget.content.widgets.some(cell => cell.headingCollapsed)")
    player = page.frame_locator("iframe").first
    player.locator("#caption").click()
    page.keyboard.press("ArrowRight")
    expect(player.locator("#frame")).to_have_value("1")

    remedies = {"viz.walkthrough(run).save('a.pdf')": "as .html", "viz.plot_values(run)": "do it on your own computer"}
    for code, remedy in remedies.items():
        expect(run(page, 2, f"print('trying', {len(code)}); {code}")).to_contain_text(f"trying {len(code)}")
        expect(page.locator(".jp-CodeCell").nth(2)).to_contain_text(remedy)
    expect(run(page, 2, "viz.unrolled(run).save('grid.svg')")).to_contain_text("grid.svg")
    files = page.context.new_page()
    files.goto(f"{address}tree/index.html")
    with files.expect_popup() as opened:
        files.locator(".jp-DirListing-item", has_text="grid.svg").dblclick()
    opened.value.wait_for_function("[...document.images].some(image => image.naturalWidth > 500)")


def test_homework_outlasts_an_endless_loop_and_a_reload_and_downloads_as_it_stands(page, address):
    start(page, "The homework")
    run(page, 0)
    expect(run(page, 1)).to_contain_text("write step_backward")
    expect(run(page, 2, "print('loop', 6 * 7, flush=True)\nwhile True: pass")).to_contain_text("loop 42")
    page.locator("[data-command='notebook:interrupt-kernel']").click()
    page.locator("#notice").get_by_role("button", name="Restart").click()
    expect(run(page, 2, "print('my answer is', 6 * 9)")).to_contain_text("my answer is 54")

    page.wait_for_timeout(1000)  # as long as a hand takes to reach the key
    page.reload()
    expect(page.locator(".jp-Notebook")).to_contain_text("my answer is 54")
    page.locator(".lm-MenuBar-itemLabel", has_text="File").click()
    with page.expect_download() as download:
        page.locator(".lm-Menu-item[data-command='docmanager:download']").click()
    assert "6 * 9" in Path(download.value.path()).read_text("utf-8")
    assert "6 * 9" in downloaded(page, address, "homework", "homework.ipynb")


@pytest.mark.parametrize("name", ["numpy", "viz.mjs", "pyodide.asm.wasm", "pyodide_kernel"])
def test_a_failed_download_is_named_and_a_reload_mends_it(page, monkeypatch, name):
    monkeypatch.setattr(Handler, "unreachable", name)
    start(page, "The worked example")
    expect(page.locator("#notice")).to_contain_text("Check your network")
    if name == "numpy":
        monkeypatch.undo()
        with page.expect_navigation():
            page.get_by_role("button", name="Reload").click()
        wait_until_open(page)
        expect(run(page, 0, "import numpy; print('got', numpy.ones(7).sum())")).to_contain_text("got 7.0")


def test_on_a_phone_the_notebook_has_the_width_of_the_screen(page):
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    start(page, "The worked example")
    assert page.locator(".jp-CodeCell .jp-Editor").first.bounding_box()["width"] > 280
