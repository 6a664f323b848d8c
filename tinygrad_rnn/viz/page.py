"""A web page as one file, which works offline."""

import json
import re
from pathlib import Path

_PLACEHOLDER = re.compile(
    r'<link rel="stylesheet" href="(?P<style>[^"]+)">'
    r'|<script(?P<attributes>[^>]*) src="(?P<script>[^"]+)"></script>'
    r"|\{\{data\}\}"
)


def offline_page(template: Path, data: object) -> str:
    """The HTML of `template`, with its style sheets and scripts copied in, and `data` as JSON in place of {{data}}.

    The template names its files by relative path, as any page does, and gives the data an element of its own:

        <link rel="stylesheet" href="../viz/page.css">
        <script type="application/json" id="data">{{data}}</script>
        <script src="page.js"></script>

    `data` may hold any text. NaN and infinity are refused, because JSON has no way to write them.
    """

    def read(name: str) -> str:
        return (template.parent / name).read_text("utf-8")

    def filled(placeholder: re.Match[str]) -> str:
        if placeholder["style"]:
            return f"<style>\n{read(placeholder['style'])}</style>"
        if placeholder["script"]:
            return f"<script{placeholder['attributes']}>\n{read(placeholder['script'])}</script>"
        # With no "<" in it, nothing in a user's text can end the script element.
        return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")

    # One pass, so that what was copied in is never searched for placeholders.
    return _PLACEHOLDER.sub(filled, read(template.name))
