import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tinygrad_rnn import lm
from tinygrad_rnn.lm.features import features
from tinygrad_rnn.lm.probing import activations, best_units, signal_names


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("inside quotes", 'a "b\\"#" c', "0011111000"),
     ("inside quotes", "don't, 'tis x's 'y'", "0000000000000000110"),
     ("inside quotes", '# "a"\n“한”', "000000110"),
     ("inside quotes", '"""a\n"b"""c', "11111111100"),
     ("inside a comment", 'a "#" # b\nc', "00000011100"),
     ("inside a comment", "a // b; // c", "000000001111"),
     ("inside a comment", "a /* b */ c", "00111111100"),
     ("inside an if condition", "elif a: # b\nif only", "0000110000000000000"),
     ("inside an if condition", "if (a) {\n", "001111100"),
     ("position in the line", "ab\n\ncde", "1200123"),
     ("indentation", "a\n  b c\n d", "0012222011"),
     ("bracket depth", ')f([1], "(")', "001221111110")],
)  # fmt: skip
def test_the_rules(name, text, expected):
    assert "".join(str(int(x)) for x in features(text)[name]) == expected


def test_a_unit_is_chosen_on_one_half_and_scored_on_the_other():
    rng = np.random.default_rng(0)
    feature, values = rng.integers(0, 2, 2000).astype(float), rng.integers(-50, 50, (2000, 300)).astype(np.int8)
    values[:1000, 7] = 100 * feature[:1000]  # perfect where it is ranked, and noise after
    values[:, 200] = values[:, 200] // 2 - 70 * feature
    values[1000:, 9] = 100 * feature[1000:]  # perfect only where the ranking must not look
    values[:, 0] = 5
    lucky, real, *rest = best_units(values, feature)
    assert (lucky.unit, lucky.ranked) == (7, pytest.approx(1)) and abs(lucky.tested) < 0.1
    assert (real.unit, real.tested) == (200, pytest.approx(np.corrcoef(values[1000:, 200], feature[1000:])[0, 1]))
    assert all(abs(match.tested) < 0.15 for match in rest)


def test_a_feature_that_one_half_lacks_gets_no_score():
    feature = np.r_[np.arange(100) % 2, np.zeros(100)]
    assert best_units(feature[:, None].astype(np.int8), feature) == []


def test_the_columns_are_the_states_that_their_names_say():
    model = lm.CharModel(lm.Vocabulary("abc"), num_layers=2, hidden_size=3).requires_grad_(False)
    _, (h, c) = model(model.vocabulary.encode("abcab"))
    last = dict(zip(signal_names(model), activations(model, "abcab")[-1].reshape(4, 3) / 127))
    for layer in range(2):
        np.testing.assert_allclose(last[f"layer {layer}, h"], h[layer].numpy(), atol=0.004)
        np.testing.assert_allclose(last[f"layer {layer}, tanh(c)"], c[layer].tanh().numpy(), atol=0.004)


AS_A_USER = """<script type="module">
  const all = selector => [...document.querySelectorAll(selector)];
  const shown = () => all("#text span").map(span => [span.title.replace("−", "-"), span.style.backgroundColor]);
  const seen = { text: all("#text")[0].textContent, injected: all("img").length };
  seen.rows = all("tr").map(row => row.innerText);
  all("button")[0].click();
  seen.clicked = shown();
  seen.underlined = all("#text span").map(span => Number(span.classList.contains("marked")));
  all("#signal")[0].selectedIndex = 3;
  all("#unit")[0].value = 2;
  all("#unit")[0].dispatchEvent(new Event("input"));
  seen.chosen = shown();
  document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(seen);
</script>"""


def test_the_page_in_a_browser(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    text = '\n</script><!--<script><img src=x> &lt; {{data}} "한글 😀 \u2028 quoted"\t\\' * 8
    model = lm.CharModel(lm.Vocabulary(text), num_layers=2, hidden_size=4)
    page = lm.cells_page(model, text)
    assert not re.search(r"https?:|href=|src=|url\(", page)
    (tmp_path / "cells.html").write_text(page + AS_A_USER, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "cells.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))

    values, quoted = activations(model, text), features(text)["inside quotes"]
    best = best_units(values, quoted)[0]
    assert seen["text"] == text and not seen["injected"]
    assert seen["rows"][2].replace("−", "-").split("\t")[1:] == [f"{best.ranked:+.2f}", f"{best.tested:+.2f}"]
    assert seen["underlined"] == quoted.tolist()
    for name, unit in [("clicked", best.unit), ("chosen", 3 * 4 + 2)]:
        titles, colours = zip(*seen[name])
        np.testing.assert_allclose(np.array(titles, float), values[:, unit] / 127, atol=0.005)
        assert ["245, 140, 40" in colour for colour in colours] == (values[:, unit] >= 0).tolist()
