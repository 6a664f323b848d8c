"""The gallery is whole, and each caption's claim holds for the picture above it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.viz.dot import edges, nodes
from tests.viz.frames import read_slide

FOLDER = Path(__file__).parents[2] / "viz"
REMEDY = "The gallery is stale. Run: python viz/gallery.py"


@pytest.fixture(scope="module")
def gallery():
    pytest.importorskip("matplotlib")
    return runpy.run_path(FOLDER / "gallery.py")


@pytest.fixture(scope="module")
def pictures(gallery):
    return dict(gallery["pictures"]())


def test_the_page_shows_every_picture_and_no_other_is_stored(gallery, pictures):
    assert {path.stem for path in FOLDER.glob("*.png")} == set(pictures), REMEDY
    assert (FOLDER / "README.md").read_text(encoding="utf-8") == gallery["page"](), REMEDY


def test_the_animation_has_the_walkthroughs_frames(gallery, pictures):
    tr.manual_seed(1)
    with pytest.importorskip("PIL.Image").open(FOLDER / "walkthrough.gif") as gif:
        assert gif.n_frames == len(gallery["hello"]()), REMEDY
    assert "two gradients meet" in read_slide(pictures["walkthrough"]).caption


def gradients(cell):
    return {line.split()[0]: float(line.split()[1]) for line in cell.lines[1:]}


def test_the_grids_show_what_their_captions_say(pictures):
    first = gradients(nodes(pictures["lstm"], "cell")["cell_0_0"])
    assert first["dc"] > first["dh"]
    cells = nodes(pictures["long_run"], "cell")
    assert gradients(cells["cell_2_0"])["dh"] < 1e-20 * gradients(cells["cell_2_999"])["dh"]
    assert sum(edge.head.startswith("stop") for edge in edges(pictures["truncated"], "gradient")) == 2
    assert list(nodes(pictures["encoder_decoder"], "loss")) == ["output_3", "output_4", "output_5"]
    from_the_loss = [edge for edge in edges(pictures["max_pooling"], "gradient") if edge.name.startswith("output")]
    assert sum(edge.attributes["tooltip"].endswith(" 0") for edge in from_the_loss) >= 3  # six steps, three units
    assert not edges(pictures["forward_only"], "gradient")


def test_the_curves_show_what_their_captions_say(pictures):
    def curves(name):
        return [np.asarray(line.get_ydata(), float) for line in pictures[name].figure.axes[0].lines]

    vanishing, exploding, *_ = (curve for curve in curves("gradient_norms") if len(curve) == 50)
    assert vanishing[0] < vanishing[-1] and exploding[0] > exploding[-1]
    reached = ~np.ma.getmaskarray(pictures["loss_to_step"].figure.axes[0].images[0].get_array())
    t, k = np.indices(reached.shape)
    assert reached.diagonal().all() and not reached[t // 8 != k // 8].any()
