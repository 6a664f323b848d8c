import hashlib
import json
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "viz"


def test_the_gallery_is_what_the_code_draws_today():
    pytest.importorskip("matplotlib")
    gallery = runpy.run_path(FOLDER / "gallery.py")
    today = {
        name: {
            "content": gallery["fingerprint"](picture),
            "file": hashlib.sha256((FOLDER / f"{name}.png").read_bytes()).hexdigest()[:16],
        }
        for name, picture in gallery["pictures"]()
    }
    advice = "The gallery is stale. Run: python viz/gallery.py"
    assert today == json.loads((FOLDER / "fingerprints.json").read_text()), advice
    assert {path.stem for path in FOLDER.glob("*.png")} == set(today), advice
    assert (FOLDER / "README.md").read_text(encoding="utf-8") == gallery["page"](), advice
