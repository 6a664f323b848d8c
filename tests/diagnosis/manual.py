"""The manual's page on diagnosis, and its table: for each kind of finding, when it is reported."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "diagnosis.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r'^\| `"([a-z ]+)"` \| (.*?) \|', MANUAL, re.MULTILINE))
