"""Fixtures that drive the browsers on PATH: Chromium through Playwright, and Firefox through geckodriver.

Tests that use one skip without it.
"""

import itertools
import json
import re
import shutil
import subprocess
import urllib.request

import pytest


@pytest.fixture(scope="session")
def browser():
    """One headless Chromium for each test process."""
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    with sync_api.sync_playwright() as playwright:
        without_a_gpu = ["--disable-gpu", "--disable-software-rasterizer"]  # to imitate one is slow
        launched = playwright.chromium.launch(executable_path=chromium, args=without_a_gpu)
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
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", note_error)
        page.on("request", note_request)
        page.goto(path.as_uri())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def firefox():
    """`firefox(command, **arguments)` sends a WebDriver command, such as "url", to a headless Firefox.

    Playwright drives only its own build. For the oldest that schools run, put this environment's bin on PATH:
    micromamba create -n firefox -c conda-forge firefox=115 geckodriver
    On Debian, that Firefox also needs the package libdbus-glib-1-2.
    """
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("needs Firefox and geckodriver")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(url, arguments=None, method="POST"):
        request = urllib.request.Request(url, json.dumps(arguments or {}).encode(), method=method)
        request.add_header("Content-Type", "application/json")
        with direct.open(request, timeout=60) as response:
            return json.load(response)["value"]

    with subprocess.Popen(["geckodriver", "--port", "0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = re.search(r"Listening on .*:(\d+)", driver.stdout.readline())[1]
            options = {"moz:firefoxOptions": {"args": ["-headless"], "prefs": {"network.dns.disabled": True}}}
            session = f"http://127.0.0.1:{port}/session"
            session += "/" + send(session, {"capabilities": {"alwaysMatch": options}})["sessionId"]
            yield lambda command, **arguments: send(f"{session}/{command}", arguments)
            send(session, method="DELETE")
        finally:
            driver.terminate()
