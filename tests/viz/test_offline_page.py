import pytest

from tinygrad_rnn.viz.page import offline_page

TEMPLATE = """<!doctype html>
<meta charset="utf-8">
<link rel="stylesheet" href="look.css">
<pre id="shown"></pre>
<script type="application/json" id="data">{{data}}</script>
<script type="module" src="show.js"></script>"""


@pytest.fixture
def template(tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    (folder / "look.css").write_text("pre { color: rgb(1, 2, 3); }")
    (folder / "show.js").write_text("shown.textContent = JSON.parse(data.textContent); // {{data}}")
    (folder / "page.html").write_text(TEMPLATE)
    return folder / "page.html"


def test_the_page_needs_no_other_file_and_text_stays_text(template, open_page):
    text = '</script><!--<script><img src=x> &lt; {{data}} \\1 "한글 😀 \u2028" <link rel="stylesheet" href="look.css">'
    page = open_page(offline_page(template, text))
    assert page.text_content("#shown") == text
    assert page.evaluate("getComputedStyle(shown).color") == "rgb(1, 2, 3)"


def test_a_number_that_json_cannot_hold_is_refused(template):
    with pytest.raises(ValueError, match="JSON"):
        offline_page(template, [float("nan")])
