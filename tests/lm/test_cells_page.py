"""The hidden-units page, used in Chromium as a student would use it."""

import json
import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.lm.tiny import TINY
from tinygrad_rnn import lm
from tinygrad_rnn.lm import page as pages

pytestmark = pytest.mark.native

UNITS = 128
WORDS = ['"YES" ', "no ", "maybe\n", '"OH" ', "so "]
TEXT = "".join(np.random.default_rng(0).choice(WORDS, 70))
QUOTED = [TEXT.count('"', 0, t + 1) % 2 for t in range(len(TEXT))]
QUOTES_UNIT = 20


@pytest.fixture(scope="module")
def model():
    """An untrained LSTM, with one unit wired to rise on capitals. The text has those only inside quotes."""
    tr.manual_seed(0)
    model = lm.CharModel(lm.Vocabulary(TEXT), hidden_size=UNITS, embedding_size=0).requires_grad_(False)
    weights = {name: weight.numpy().copy() for name, weight in model.state_dict().items()}
    capitals = np.array([character.isupper() for character in model.vocabulary.characters])
    weights["rnn.weight_ih_l0"][2 * UNITS + QUOTES_UNIT] = np.where(capitals, 3, -3)  # the candidate g
    weights["rnn.bias_ih_l0"][UNITS + QUOTES_UNIT] = -9  # the forget gate is shut
    model.load_state_dict(weights)
    return model


@pytest.fixture(scope="module")
def html(model):
    return lm.cells_page(model, TEXT)


@pytest.fixture(scope="module")
def states(model):
    """(2, characters, units): h and tanh(c), from the LSTM's equations."""
    weights = {name.removeprefix("rnn."): weight.numpy() for name, weight in model.state_dict().items()}
    h = c = np.zeros(UNITS)
    found = []
    for token in model.vocabulary.encode(TEXT):
        gates = weights["weight_ih_l0"][:, token] + weights["weight_hh_l0"] @ h
        gates = (gates + weights["bias_ih_l0"] + weights["bias_hh_l0"]).reshape(4, UNITS)
        i, f, _, o = 1 / (1 + np.exp(-gates))
        c = f * c + i * np.tanh(gates[2])
        h = o * np.tanh(c)
        found.append([h, np.tanh(c)])
    return np.swapaxes(found, 0, 1)


def number(text):
    return float(text.replace("−", "-"))


def of_each_character(page, expression):
    script = f"spans => JSON.stringify(spans.map(span => {expression}))"  # one string crosses faster than a list
    return json.loads(page.eval_on_selector_all("#text span", script))


def underlined(page):
    return of_each_character(page, "Number(getComputedStyle(span).textDecorationLine === 'underline')")


def assert_shows(page, states, state, unit):
    """The controls name this unit, and the numbers and the colours are its own."""
    expected = states[state, :, unit]
    assert page.input_value("#state") == ["layer 0, h", "layer 0, tanh(c)"][state]
    assert page.input_value("#unit") == str(unit)
    printed = np.array([number(title) for title in of_each_character(page, "span.title")])
    np.testing.assert_allclose(printed, expected, atol=0.005001, rtol=0)  # the last digit is right

    furthest = abs(printed).max()
    assert (number(page.inner_text("#lowest")), number(page.inner_text("#highest"))) == (-furthest, furthest)
    painted = []
    for colour in of_each_character(page, "getComputedStyle(span).backgroundColor"):
        red, _, blue, opacity = [*map(float, re.findall(r"[\d.]+", colour)), 1][:4]
        painted.append(opacity if red > blue else -opacity)
    np.testing.assert_allclose(painted, printed / furthest, atol=0.005)


def pick_quotes_unit(page):
    page.get_by_role("button", name=f"layer 0, tanh(c), unit {QUOTES_UNIT}", exact=True).first.click()


def test_a_unit_out_of_range_is_held_to_the_range_shown(open_page, html, states):
    page = open_page(html)
    page.select_option("#state", index=0)
    assert page.inner_text("#range") == "0–127"
    for typed, unit in [("200", 127), ("5", 5), ("128", 127), ("-3", 0), ("1e9", 127)]:
        page.fill("#unit", typed)
        assert_shows(page, states, 0, unit)
    page.select_option("#state", index=1)
    assert_shows(page, states, 1, 127)
    page.fill("#unit", "")
    page.locator("#unit").blur()
    assert_shows(page, states, 1, 127)


def test_reload_back_and_the_address_give_the_same_view(open_page, html, states):
    page = open_page(html)
    pick_quotes_unit(page)
    page.fill("#unit", "")
    page.locator("#unit").press_sequentially("105")
    page.select_option("#state", index=0)
    address = page.url

    page.reload()
    assert_shows(page, states, 0, 105)
    page.goto("about:blank")
    page.go_back()
    assert_shows(page, states, 0, 105)
    page.go_back()
    assert_shows(page, states, 1, 105)
    page.go_back()  # three digits were one choice
    assert_shows(page, states, 1, QUOTES_UNIT)

    page.goto("about:blank")
    page.goto(address)
    assert_shows(page, states, 0, 105)
    assert underlined(page) == QUOTED
    page.goto(address.split("#")[0] + "#state=9&unit=x&underline=y")
    assert_shows(page, states, 1, 0)


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (360, 640)])
def test_the_coloured_text_is_in_view_and_nothing_overflows(open_page, html, width, height):
    page = open_page(html, width, height)

    def assert_in_view():
        assert 0 <= page.locator("#text span").first.bounding_box()["y"] < height - 150

    assert_in_view()
    page.locator("#scores button").last.click()
    assert_in_view()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_tap_and_the_keys_give_a_characters_value(open_page, html, states):
    page = open_page(html, 360, 640, has_touch=True)
    pick_quotes_unit(page)

    def assert_reads(t):
        name = {" ": "a space", "\n": "a line end"}.get(TEXT[t], f"“{TEXT[t]}”")
        value = f"{states[1, t, QUOTES_UNIT]:+.2f}".replace("-", "−")
        assert page.inner_text("#value") == f"After {name}, unit {QUOTES_UNIT} is {value}"
        assert np.flatnonzero(of_each_character(page, "span.matches('.current')")).tolist() == [t]

    page.locator("#text span").nth(2).tap()
    assert_reads(2)
    first_end = TEXT.index("\n")
    second_end = TEXT.index("\n", first_end + 1)
    moves = [("ArrowRight", 3), ("ArrowDown", first_end + 4), ("End", second_end), ("Home", first_end + 1)]
    moves += [("ArrowLeft", first_end), ("Home", 0), ("ArrowDown", first_end + 1), ("ArrowUp", 0), ("ArrowLeft", 0)]
    for key, t in moves:
        page.keyboard.press(key)
        assert_reads(t)
    page.locator("#text span").nth(9).hover()
    assert_reads(9)


def test_it_opens_on_the_best_unit_whose_underlines_stay_for_the_next(open_page, html, states):
    page = open_page(html)
    half = len(TEXT) // 2
    row = page.locator("tr", has=page.locator("[aria-pressed=true]")).first.inner_text()
    name, *scores, strength = row.split("\t")
    assert name.endswith(f"unit {QUOTES_UNIT}")
    values = states[int("tanh" in name), :, QUOTES_UNIT]
    expected = [np.corrcoef(values[part], QUOTED[part])[0, 1] for part in (slice(half), slice(half, None))]
    assert list(map(number, scores)) == pytest.approx(expected, abs=0.005)
    assert strength == ["weak", "moderate", "strong"][np.digitize(abs(expected[1]), [0.6, 0.8])]

    pick_quotes_unit(page)
    for button, unit in [("Next unit", 21), ("Next unit", 22), ("Previous unit", 21)]:
        page.get_by_role("button", name=button).click()
        assert_shows(page, states, 1, unit)
        assert underlined(page) == QUOTED
    page.select_option("#underline", "nothing")
    assert not any(underlined(page))
    for near, end, button in [("1", "0", "previous"), ("126", "127", "next")]:
        page.fill("#unit", near)
        page.focus(f"#{button}")
        for _ in range(2):
            page.keyboard.press("Enter")
        assert page.is_disabled(f"#{button}") and page.input_value("#unit") == end
        assert page.evaluate("document.activeElement.id") == button


def test_a_clicked_character_and_the_place_in_the_text_outlast_the_pointer_and_a_reload(open_page, model):
    page = open_page(lm.cells_page(model, "no\n" * 100 + TEXT))
    page.locator("#text span").nth(200).click()
    page.locator("#text span").nth(190).hover()
    page.click("#next")
    page.evaluate("document.getElementById('text').scrollTop = 300")
    page.wait_for_function("history.state.scrollTop === 300")
    for _ in range(2):
        assert np.flatnonzero(of_each_character(page, "span.matches('.current')")).tolist() == [200]
        assert page.evaluate("document.getElementById('text').scrollTop") == 300
        page.reload()


def test_a_large_screen_and_a_printer_get_all_they_can_show(open_page, model):
    page = open_page(lm.cells_page(model, ("no " * 26 + "so\n") * 30), 1920, 1080)
    box, first, last = (
        page.locator(name).bounding_box() for name in ("#text", "#text > * >> nth=0", "#text > * >> nth=79")
    )
    assert first["y"] == last["y"] and last["x"] - first["x"] > 0.85 * box["width"]
    page.emulate_media(media="print")
    assert page.eval_on_selector("#text", "text => text.scrollHeight === text.clientHeight")
    assert set(of_each_character(page, "getComputedStyle(span).printColorAdjust")) == {"exact"}


def test_a_weak_model_opens_on_a_unit_that_varies_and_claims_nothing(open_page):
    text = "".join(np.random.default_rng(0).choice(list("abcdefg\n"), 1500))
    model = lm.CharModel(lm.Vocabulary(text), "rnn", hidden_size=3, embedding_size=0)
    weights = {name: np.zeros(weight.shape, np.float32) for name, weight in model.state_dict().items()}
    weights["rnn.bias_ih_l0"][0] = 5  # unit 0 is stuck at 1
    weights["rnn.weight_ih_l0"][2, 1:3] = [1, -1]  # unit 2 answers a and b
    model.load_state_dict(weights)
    page = open_page(lm.cells_page(model, text))

    assert page.input_value("#unit") == "2" and page.is_hidden("#flat")
    groups = [group.strip() for group in page.locator("#scores tbody").all_inner_texts()]
    assert "position in the line\nNo unit tracks mainly this." in groups
    assert "inside quotes\nToo rare in this text to score." in groups
    assert not re.search(r"\d\.\d\d", "".join(groups))
    page.fill("#unit", "0")
    assert page.is_visible("#flat")
    assert page.locator("dt").all_inner_texts() == ["h", "Colour", "r", "Match", "Underline"]  # an RNN has no c


def test_the_page_explains_itself_in_the_dark_too(open_page, html, states):
    page = open_page(html, color_scheme="dark")
    assert page.locator("dt").all_inner_texts() == ["h", "tanh(c)", "Colour", "r", "Match", "Underline"]
    assert "at least 0.3 from zero" in page.inner_text("#help")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
    pick_quotes_unit(page)
    assert_shows(page, states, 1, QUOTES_UNIT)


def test_a_users_text_stays_text(open_page):
    text = '\n</script><!--<script><img src=x> &lt; {{data}} "한글 😀 \u2028 quoted"\t\\' * 2 + "x" * 200
    page = open_page(lm.cells_page(lm.CharModel(lm.Vocabulary(text), num_layers=2, hidden_size=4), text), 360, 640)
    assert page.text_content("#text") == text and page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_long_text_shows_a_lively_stretch_of_its_second_half(open_page, model, monkeypatch):
    monkeypatch.setattr(pages, "SHOWN", 100)
    text = TEXT + "so " * 300 + TEXT + "so " * 100
    page = open_page(lm.cells_page(model, text))
    first, last = re.search(r"characters ([\d,]+) to ([\d,]+)", page.inner_text("#about")).groups()
    start, stop = int(first.replace(",", "")) - 1, int(last.replace(",", ""))
    assert start >= len(text) // 2 and stop - start == 100
    assert page.text_content("#text") == text[start:stop] and '"' in text[start:stop]

    page.select_option("#underline", "inside quotes")
    assert underlined(page) == [text.count('"', 0, t + 1) % 2 for t in range(start, stop)]
    page.select_option("#state", index=0)
    page.fill("#unit", "7")
    h, _ = model.rnn(tr.tensor(np.eye(len(model.vocabulary), dtype=np.float32)[model.vocabulary.encode(text)]))
    printed = [number(title) for title in of_each_character(page, "span.title")]
    np.testing.assert_allclose(printed, h.numpy()[start:stop, 7], atol=0.005001)


def test_a_feature_of_large_numbers_has_no_more_say_in_what_is_shown():
    labels = {name: np.zeros(1000) for name in ("position", "quotes", "comment")}
    labels["position"][500:750:2] = 80
    labels["quotes"][750::2] = labels["comment"][750::2] = 1
    assert pages._stretch_to_show(labels, 1000, 250) == slice(750, 1000)


def test_the_library_code_on_a_page_is_held_out_and_starts_at_a_class(tmp_path, monkeypatch):
    source = "class Seen: pass\n" * 20 + '"""\nclass New: pass\n'
    monkeypatch.setattr(pages, "library_source", lambda: source)
    lm.train(source, tmp_path / "m", quiet=True, **TINY)
    assert pages.held_out_source(tmp_path / "m") == "class New: pass\n"
