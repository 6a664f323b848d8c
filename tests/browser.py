"""Fixtures that drive the Chromium on PATH through Playwright. Tests that use them skip without either."""

import itertools
import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    """One headless Chromium for each test process."""
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    with sync_api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """`open_page(html, width=1024, height=768, **options)` saves the HTML, opens it offline and returns the Page.

    The options are those of Playwright's `new_context`, such as `color_scheme="dark"` and `has_touch=True`.
    The test fails if the page throws, logs an error or asks the network for anything.
    """
    contexts, problems, numbers = [], [], itertools.count()

    def note_error(message):
        if message.type == "error":
            problems.append(message.text)

    def note_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            problems.append(f"asked for {request.url}")

    def opened(html, width=1024, height=768, **options):
        path = tmp_path / f"page-{next(numbers)}.html"
        path.write_text(html, "utf-8")
        context = browser.new_context(viewport={"width": width, "height": height}, offline=True, **options)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", note_error)
        page.on("request", note_request)
        page.goto(path.as_uri())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not problems
