"""The player in a browser. What it shows is read off the screen, and compared with NumPy worked by hand."""

import io

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.viz import hello
from tests.viz.frames import find, read, slides
from tinygrad_rnn import nn, viz

pytestmark = pytest.mark.native

WRITTEN = """() => [...document.querySelectorAll('#caption, #stage:not([hidden]) text, #panel, #panel p, #panel text')]
    .map(element => element.id === 'panel' ? ['panel', ''] : [
        element.getAttribute('class'),
        [...element.childNodes].map(part => (part.matches?.('sub, .sub') ? '_' : '') + part.textContent).join(''),
    ])"""
ON_EVERY_FRAME = """() => {
    const press = key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
    press('Home');
    return Array.from({length: Number(document.getElementById('frame').max) + 1}, (_, i) => {
        if (i) press('ArrowRight');
        return (%s)();
    });
}"""


def every_frame(page):
    return list(map(read, page.evaluate(ON_EVERY_FRAME % WRITTEN)))


def go_to(page, start):
    index = [frame.caption.startswith(start) for frame in every_frame(page)].index(True)
    page.fill("#frame", str(index))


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


def test_every_number_is_the_one_worked_by_hand_for_any_loss_and_window(player):
    page = player()
    for window, only in [(4, None), (4, 4), (2, None), (3, 2), (1, None)]:
        page.select_option("#window", label={4: "as run", 1: "1 step"}.get(window, f"{window} steps"))
        page.select_option("#loss", index=only or 0)
        hello.check(every_frame(page), "rnn", window=window, only=only)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_it_opens_with_what_the_slides_show(player, tmp_path, kind):
    frames = viz.walkthrough(hello.traced(kind)[0], **hello.LABELS, loss=-1, window=2, digits=3)
    shown = every_frame(player(html_of(frames, tmp_path)))
    hello.check(shown, kind, window=2, only=4)
    assert [(one.caption, one.board, one.panel) for one in shown] == [
        (one.caption, one.board, one.panel) for one in slides(frames)
    ]


def test_firefox_shows_the_same_numbers_in_colour(firefox, tmp_path):
    firefox("timeouts", implicit=20_000)
    firefox("url", url=hello.walkthrough().save(tmp_path / "player.html").as_uri())
    firefox("element", using="css selector", value="#panel svg")
    frames = firefox("execute/sync", script=f"return ({ON_EVERY_FRAME % WRITTEN})()", args=[])
    hello.check(list(map(read, frames)), "rnn")
    script = "return ['.cell', '.loss', '.number'].map(kind => getComputedStyle(document.querySelector(kind)).fill)"
    fills = firefox("execute/sync", script=script, args=[])
    assert fills == ["rgb(255, 255, 255)", "rgb(253, 241, 211)", "rgb(27, 31, 39)"]


def test_a_browser_that_is_too_old_is_told_so(open_page, hello_html):
    page = open_page(hello_html.replace("<body>", "<body><script>delete window.DecompressionStream</script>"))
    assert "Firefox 113" in page.inner_text("body") and page.is_hidden("#player")


def test_a_truncated_run_can_be_seen_without_its_cut(player, tmp_path):
    page = player(html_of(viz.walkthrough(hello.traced(window=2)[0], **hello.LABELS), tmp_path))
    frames = every_frame(page)
    hello.check(frames, "rnn", window=2)
    assert "This is W_hh.grad." in find(frames, "The sum").words and "with no cut" in frames[-1].text
    page.select_option("#window", label="no cut")
    hello.check(every_frame(page), "rnn")
    assert "would be" in page.inner_text("#panel")
    assert page.is_visible("#board") and not page.locator("#board .detach").count()


def test_one_losss_gradient_fades_along_the_arrows(player):
    page = player()
    page.keyboard.press("End")
    page.click("[data-loss=output_3]")
    assert "part of the gradient that comes from L₄" in page.inner_text("#panel")
    lines = page.locator("#board .gradient polyline[stroke-dasharray]").all()
    drawn = sorted(float(line.get_attribute("stroke-width")) for line in lines)
    at = hello.ByHand(every_frame(page), "rnn", only=4).at
    norms = np.linalg.norm([at[4]["from above"], *(at[t][f"to h{hello.SUB[t - 1]}"] for t in at)], axis=1)
    logs, drawn = np.log10(norms), [width for width in drawn if width != 1]  # the dotted ones carry 0
    assert np.allclose(
        drawn, sorted(np.interp(logs, [min(logs.min(), logs.max() - 1), logs.max()], [0.8, 4.4])), atol=0.001
    )


def test_all_of_a_cell_and_of_a_loss_takes_a_click(player):
    page = player()
    page.keyboard.press("End")
    reached = """button => {
        const {x, y, width, height} = button.getBoundingClientRect(), parts = [0.1, 0.3, 0.5, 0.7, 0.9];
        return parts.flatMap(i => parts.map(j => document.elementFromPoint(x + i * width, y + j * height) === button));
    }"""
    assert [all(button.evaluate(reached)) for button in page.locator("#board [role=button]").all()] == [True] * 8
    table = page.locator("#board .table .target").first.bounding_box()
    page.mouse.move(table["x"] + 10, table["y"] + 10)
    assert page.inner_text("#explanation").startswith("h₁, the state after step 1")


def test_the_address_holds_the_view(player):
    page = player()
    page.keyboard.press("ArrowRight")
    page.select_option("#loss", index=2)
    page.select_option("#window", label="2 steps")
    page.click("[data-cell=cell_0_1]")

    def view():
        page.wait_for_selector("#player")
        is_open = "Op by op" in page.inner_text("#panel")
        return page.inner_text("#caption"), page.input_value("#loss"), page.input_value("#window"), is_open

    seen = view()
    assert seen == ("Forward, step 2 of 4: the cell makes h₂", "output_1", "2", True)
    page.reload()
    assert view() == seen
    page.go_back()
    page.wait_for_selector("#open[aria-pressed=false]")
    assert view()[1:] == (*seen[1:3], False)
    page.goto(page.url.partition("#")[0] + "#frame=99&loss=constructor&window=%3C")
    page.wait_for_function("document.getElementById('loss').value === ''")
    assert view()[0].startswith("The sum")


def test_tab_follows_the_picture_and_the_focus_is_kept(player):
    page = player()
    page.keyboard.press("End")
    focused = "Object.values(document.activeElement.dataset)[0] ?? document.activeElement.id"
    order = [page.keyboard.press("Tab") or page.evaluate(focused) for _ in range(8)]
    assert order == [f"output_{t}" for t in range(4)] + [f"cell_0_{t}" for t in range(4)]
    page.focus("[data-loss=output_2]")
    page.keyboard.press("Enter")
    assert (page.evaluate(focused), page.input_value("#loss")) == ("output_2", "output_2")
    page.focus("#panel .target")
    page.keyboard.press("ArrowLeft")
    assert page.evaluate(focused) == "panel"


def test_an_opened_cell_follows_the_frame_and_shows_its_gates_first(player, tmp_path):
    page = player(html_of(viz.walkthrough(hello.traced("lstm")[0], **hello.LABELS), tmp_path))
    frames = every_frame(page)
    at = hello.ByHand(frames, "lstm").at
    page.focus("[data-cell=cell_0_2]")
    page.keyboard.press("Enter")
    for t in 3, 2:
        frame = read(page.evaluate(WRITTEN))
        assert frame.caption.startswith(f"Backward, step {t} of 4")
        assert np.allclose([frame["forget gate f"], frame["df"]], [at[t]["f"], at[t]["df"]], atol=0.0006)
        gate, panel = (page.locator(name).last.bounding_box() for name in ("#panel :text('output gate')", "#panel"))
        assert gate["y"] + 45 < panel["y"] + panel["height"]
        page.fill("#frame", str(frames.index(find(frames, "Backward, step 2 of 4"))))
    page.keyboard.press("Escape")
    assert "Its gates" not in page.inner_text("#panel")


def test_it_explains_a_table_that_has_the_focus_and_plays(player):
    page = player()
    page.clock.install()
    page.focus("#panel .target")
    W_ih = hello.traced()[1]["W_ih"].detach().numpy()
    assert page.inner_text("#explanation").endswith(", ".join(f"{x:.4g}" for x in W_ih.flat).replace("-", "−"))
    page.keyboard.press(" ")
    page.clock.run_for(3700)
    assert page.input_value("#frame") == "2"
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
    go_to(page, "The sum: the gradient of W_hh⁽¹⁾")
    assert "Row 2 of 2" in page.inner_text("#note")
    box = page.locator("#panel .map").nth(3).bounding_box()
    for row, column in [(0, 0), (13, 2), (23, 5)]:
        page.touchscreen.tap(box["x"] + box["width"] * (column + 0.5) / 6, box["y"] + box["height"] * (row + 0.5) / 24)
        text = page.inner_text("#explanation").replace("−", "-")
        assert f"[{row}, {column}]" in text
        assert float(text.rpartition("≈ ")[2]) == pytest.approx(expected[row, column], abs=0.006 * abs(expected).max())


MEASURE = """() => {
    const page = document.documentElement, box = id => document.getElementById(id).getBoundingClientRect();
    const panel = document.getElementById('panel');
    const sizes = [...document.querySelectorAll('text, h1, p, button, select, label, footer')]
        .filter(element => element.getClientRects().length)
        .map(element => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().d ?? 1));
    return {
        page: [page.scrollWidth, page.scrollHeight], smallest: Math.min(...sizes), button: box('next').top,
        spill: Math.max(panel.scrollHeight - panel.clientHeight, panel.scrollWidth - panel.clientWidth),
        filled: Math.min(box('panel').width, box('board').width || Infinity) / innerWidth,
    };
}"""


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (1280, 1024), (1920, 1080), (360, 740)])
def test_every_frame_fills_the_screen_and_can_be_read(player, hello_html, lstm, width, height):
    for html in [hello_html] if width > 1024 else [hello_html, lstm[0]]:
        page = player(html, width=width, height=height, color_scheme="dark")
        frames = page.evaluate(ON_EVERY_FRAME % MEASURE)
        assert len({frame["button"] for frame in frames}) == 1
        assert all(frame["page"][0] == width and frame["filled"] > 0.95 for frame in frames)
        assert min(frame["smallest"] for frame in frames) >= (12 if width == 360 else height / 45 - 0.05)
        assert width == 360 or all(frame["page"][1] == height and frame["spill"] <= 1 for frame in frames)
    page.fill("#frame", "3")
    cell = pytest.importorskip("PIL.Image").open(io.BytesIO(page.locator("#board .cell").first.screenshot()))
    assert np.median(cell.convert("L")) < 70


def test_users_text_stays_text(player, tmp_path):
    labels = ["</script>", "<b>&amp;", "안녕", "{{data}}"]
    page = player(html_of(hello.walkthrough(inputs=labels, classes=labels), tmp_path))
    page.keyboard.press("End")
    texts = page.locator("svg text").all_text_contents()
    assert all(any(f"‘{label}’" in text for text in texts) for label in labels)
    assert "−log p₁[‘<b>&amp;’]" in find(every_frame(page), "Forward, step 1:").text


def test_several_show_in_a_notebook_and_a_picture_stands_in_without_scripts(open_page):
    notebook = '<meta charset="utf-8">' + hello.walkthrough()._repr_html_() + hello.walkthrough(window=2)._repr_html_()
    page = open_page(notebook, width=934)
    page.wait_for_selector("img", state="detached")
    page.wait_for_function("[...document.querySelectorAll('iframe')].every(frame => frame.offsetHeight > 500)")
    first, second = page.frames[1:]
    assert second.is_visible("#keys")
    second.click("#caption")
    page.keyboard.press("ArrowRight")
    assert first.inner_text("#caption").startswith("What is given") and first.is_visible("#keys")
    assert second.inner_text("#caption").startswith("Forward, step 1") and not second.is_visible("#keys")
    assert second.evaluate("document.documentElement.scrollHeight <= innerHeight + 1")

    still = open_page(notebook, width=934, java_script_enabled=False)
    assert [image.bounding_box()["width"] > 800 for image in still.locator("img").all()] == [True, True]
    assert still.locator("iframe").first.bounding_box()["height"] == 0


def test_decks_that_share_their_frames_show_what_each_would_alone(player, tmp_path):
    """To the last loss of six, windows of 2 and of 4 are the same."""
    with tr.trace_steps() as run:
        nn.RNN(1, 1, num_layers=2)(tr.randn(6, 1))[0].sum().backward()
    page = player(html_of(viz.walkthrough(run, loss=-1), tmp_path))
    for window in 2, 3, 4:
        page.select_option("#window", label=f"{window} steps")
        alone = slides(viz.walkthrough(run, loss=-1, window=window))
        assert [(one.caption, one.panel) for one in every_frame(page)] == [(one.caption, one.panel) for one in alone]
