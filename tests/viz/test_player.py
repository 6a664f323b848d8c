"""The player in Chromium. What it shows is read off the screen, and compared with NumPy worked by hand."""

import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.viz import hello
from tinygrad_rnn import nn, viz

pytestmark = pytest.mark.native

TABLES = """where => [...document.querySelectorAll(where + ' .table')].map(
    table => [...table.querySelectorAll('text')].map(text => text.textContent))"""
DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")


def html_of(frames, folder):
    return frames.save(folder / "player.html").read_text("utf-8")


@pytest.fixture(scope="module")
def hello_html(tmp_path_factory):
    return html_of(hello.walkthrough(), tmp_path_factory.mktemp("hello"))


@pytest.fixture
def player(open_page, hello_html):
    def opened(html=hello_html, **options):
        page = open_page(html, **options)
        page.wait_for_selector("#player")
        return page

    return opened


def tables_in(page, where):
    """Each label, with its numbers and the size of their last digit."""
    for texts in page.evaluate(TABLES, where):
        is_a_number = [bool(re.fullmatch(r"−?[\d.]+", text)) for text in texts]
        words = " ".join(text for text, number in zip(texts, is_a_number) if not number)
        label, _, power = words.partition("×10")
        scale = 10.0 ** int(power.rstrip(")").translate(DIGITS) or 0)
        numbers = [float(text.translate(DIGITS)) for text, number in zip(texts, is_a_number) if number]
        has_three_decimals = any(re.fullmatch(r"−?\.\d{3}", text) for text in texts)
        yield label.removesuffix(" ("), scale * np.array(numbers), 0.001 if has_three_decimals else scale / 100


def assert_shows(page, where, expected):
    shown = list(tables_in(page, where))
    assert {label for label, _, _ in shown} == set(expected)
    for label, numbers, last_digit in shown:
        assert np.abs(numbers - expected[label].ravel()).max() <= 0.5001 * last_digit, label


def step_through(page, frames):
    page.keyboard.press("Home")
    for caption, panels, board in frames:
        assert page.inner_text("#caption").startswith(caption)
        assert_shows(page, "#panels", panels)
        assert_shows(page, "#board", board)
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#caption").startswith("The sum")


def test_every_number_is_the_one_worked_by_hand_for_any_loss_and_window(player):
    page = player()
    for window, only in [(4, None), (4, 4), (2, None), (3, 2), (1, None)]:
        page.select_option("#window", label={4: "as run", 1: "1 step"}.get(window, f"{window} steps"))
        page.select_option("#loss", index=only or 0)
        step_through(page, hello.by_hand(window, only)[0])


def test_a_truncated_run_can_be_seen_without_its_cut(player, tmp_path):
    page = player(html_of(hello.walkthrough(window=2), tmp_path))
    step_through(page, hello.by_hand(2)[0])
    assert "This is W.grad." in page.inner_text("#panels")
    page.select_option("#window", label="no cut")
    step_through(page, hello.by_hand(4)[0])
    assert "would be" in page.inner_text("#panels")
    assert not page.locator("#board .detach").count()


def test_one_losss_gradient_fades_along_the_arrows(player):
    page = player()
    page.keyboard.press("End")
    page.click("[data-loss=output_3]")
    assert "This is W.grad" not in page.inner_text("#panels")
    lines = page.locator("#board .gradient polyline[stroke-dasharray]").all()
    drawn = sorted(float(line.get_attribute("stroke-width")) for line in lines)
    frames = [panels for caption, panels, _ in hello.by_hand(only=4)[0] if caption.startswith("Backward")]
    sent = [x for panels in frames for label, x in panels.items() if label.startswith(("to h", "from above"))]
    norms = np.linalg.norm(sent, axis=1)
    widths = [1 + 4 * max(0, 1 + np.log10(norm / norms.max()) / 3) if norm else 1 for norm in norms]
    assert np.allclose(drawn, sorted(widths))


def test_probabilities_and_losses_are_shown_with_the_target_marked(player):
    page = player()
    for p, target in zip(hello.by_hand()[1], hello.TARGETS):
        texts = page.locator("#panels .panel").nth(1).locator("text").all_text_contents()
        names = [name + "✓" * (k == target) for k, name in enumerate("helo")]
        assert texts[:8] == [text for name, x in zip(names, p) for text in (f"{x:.2f}", name)]
        assert float(texts[-1]) == pytest.approx(-np.log(p[target]), abs=0.005)
        page.click("#next")


def test_the_address_holds_the_view(player):
    page = player()
    page.keyboard.press("ArrowRight")
    page.select_option("#loss", index=2)
    page.select_option("#window", label="2 steps")
    page.click("[data-cell=cell_0_1]", position={"x": 20, "y": 70})

    def view():
        page.wait_for_selector("#player")
        return (
            page.inner_text("#caption"),
            page.input_value("#loss"),
            page.input_value("#window"),
            page.is_visible("#opened"),
        )

    seen = view()
    assert seen == ("Forward, step 2 of 4: the cell makes h₂ (L₂ alone)", "output_1", "2", True)
    page.reload()
    assert view() == seen
    page.go_back()
    page.wait_for_selector("#opened", state="hidden")
    assert view() == (*seen[:3], False)
    page.goto(page.url.partition("#")[0] + "#frame=99&loss=constructor&window=x&cell=%3C")
    page.wait_for_function("document.getElementById('loss').value === ''")
    assert view()[0].startswith("The sum")


def test_it_works_by_keyboard_and_plays(player):
    page = player()
    page.clock.install()
    page.focus("[data-cell=cell_0_2]")
    page.keyboard.press("Enter")
    assert "h = tr.tanh(u @ tr.tensor(x) + w @ h)" in page.inner_text("#opened")
    frames = hello.by_hand()[0]
    opened = {label: numbers for label, numbers, _ in tables_in(page, "#opened")}
    assert np.allclose(opened["h₃ = tanh(a₃)"], frames[2][2]["h₃"], atol=0.005)
    assert np.allclose(opened["da₃"], frames[6][1]["da₃"], atol=0.005)
    page.keyboard.press("Escape")
    assert page.is_hidden("#opened")

    page.focus("#board .table")
    assert page.inner_text("#explanation").endswith(
        ", ".join(f"{x:#.4g}" for x in frames[0][2]["h₁"]).replace("-", "−")
    )
    page.keyboard.press(" ")
    page.clock.run_for(3700)
    assert page.inner_text("#caption").startswith("Forward, step 3")
    page.clock.run_for(60_000)
    assert page.inner_text("#play") == "Play" and page.inner_text("#caption").startswith("The sum")


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    tr.manual_seed(0)
    layer, x = nn.LSTM(3, 6, num_layers=2, dtype=tr.float64), tr.randn(3, 2, 3, dtype=tr.float64)
    with tr.trace_steps() as run:
        (layer(x)[0] ** 2).sum().backward()
    return html_of(viz.walkthrough(run, row=1), tmp_path_factory.mktemp("lstm")), layer, x


def test_a_tap_on_a_heat_map_gives_that_element(player, lstm, torch):
    html, layer, x = lstm
    twin = torch.nn.LSTM(3, 6, 2).double()
    twin.load_state_dict({name: torch.tensor(p.detach().numpy()) for name, p in layer.named_parameters()})
    first, state = twin(torch.tensor(x.numpy()[:2]))
    last, _ = twin(torch.tensor(x.numpy()[2:]), tuple(part.detach() for part in state))
    ((first**2).sum() + (last**2).sum()).backward()
    expected = twin.weight_hh_l0.grad.numpy()

    page = player(html, has_touch=True)
    page.select_option("#window", label="2 steps")
    page.keyboard.press("End")
    assert "row 2 of 2" in page.inner_text("#note")
    box = page.locator("#panels .table .target").last.bounding_box()
    for row, column in [(0, 0), (13, 2), (23, 5)]:
        page.touchscreen.tap(box["x"] + box["width"] * (column + 0.5) / 6, box["y"] + box["height"] * (row + 0.5) / 24)
        text = page.inner_text("#explanation").translate(DIGITS).replace("×10", "e")
        assert f"[{row}, {column}]" in text
        assert float(text.rpartition("= ")[2]) == pytest.approx(expected[row, column], abs=0.006 * abs(expected).max())


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (1280, 720), (360, 740)])
def test_it_fits_the_screen_and_nothing_moves(player, lstm, width, height):
    page = player(lstm[0], width=width, height=height, color_scheme="dark")
    measure = """() => {
        const page = document.documentElement, top = id => document.getElementById(id).getBoundingClientRect().top;
        const spill = [...document.querySelectorAll('#panels .panel')].map(p => p.scrollHeight - p.clientHeight);
        return [page.scrollWidth, page.scrollHeight, Math.max(...spill), top('board'), top('next')];
    }"""
    places = set()
    for _ in range(15):
        page_width, page_height, spill, *tops = page.evaluate(measure)
        assert page_width <= width and spill <= 1 and (page_height <= height or width == 360)
        places.add(tuple(tops))
        page.keyboard.press("ArrowRight")
    assert len(places) == 1
    paper = page.evaluate("getComputedStyle(document.querySelector('#board .cell')).fill")
    assert max(map(int, re.findall(r"\d+", paper))) < 40


def test_users_text_stays_text(player, tmp_path):
    labels = ["</script>", "<b>&amp;", "안녕", "{{data}}"]
    page = player(html_of(hello.walkthrough(inputs=labels, classes=labels), tmp_path))
    texts = page.locator("svg text").all_text_contents()
    assert all(any(f"‘{label}’" in text for text in texts) for label in labels)
    assert "<b>&amp;✓" in texts and "안녕" in texts


def test_several_show_in_a_notebook_and_a_picture_stands_in_without_scripts(open_page):
    notebook = '<meta charset="utf-8">' + hello.walkthrough()._repr_html_() + hello.walkthrough(2)._repr_html_()
    page = open_page(notebook, width=934)
    page.wait_for_selector("img", state="detached")
    page.wait_for_function("[...document.querySelectorAll('iframe')].every(frame => frame.offsetHeight > 500)")
    first, second = page.frames[1:]
    second.click("#next")
    assert first.inner_text("#caption").startswith("Forward, step 1")
    assert second.inner_text("#caption").startswith("Forward, step 2")
    assert second.evaluate("document.documentElement.scrollHeight <= innerHeight + 1")

    still = open_page(notebook, width=934, java_script_enabled=False)
    assert [image.bounding_box()["width"] > 800 for image in still.locator("img").all()] == [True, True]
    assert still.locator("iframe").first.bounding_box()["height"] == 0
