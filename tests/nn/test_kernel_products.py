"""Every way of multiplying by a fixed matrix gives x @ matrix."""

import numpy as np
import pytest

from tinygrad_rnn.nn.kernels import layout, products


@pytest.mark.parametrize("pieces", [True, False])
@pytest.mark.parametrize("gates", [(), (2,)])
@pytest.mark.parametrize(
    ("batch", "inner", "width", "way"),
    [
        (1, 7, 5, "multiplier"),
        (3, 7, 5, "multiplier"),
        (64, 200, 100, "multiplier"),  # the width is no multiple of a tile's
        (50, 200, 128, "_in_tiles"),
        (96, 400, 128, "_in_tiles"),  # several tiles down, as well as across
        (32, 700, 512, "_in_slabs"),
        (10, 700, 512, "multiplier"),  # too large for tiles, and the batch does not suit slabs
        (67, 300, 64, "multiplier"),  # a prime batch has no divisor to tile by
    ],
)
def test_product(batch, inner, width, way, gates, pieces, monkeypatch):
    monkeypatch.setattr(products, "_pieces_are_faster", lambda: pieces)
    rng = np.random.default_rng(0)
    matrix, out = rng.random((*gates, inner, width)), np.empty((*gates, batch, width))
    multiply = products.multiplier(matrix, batch)
    assert multiply.__qualname__.startswith(way if pieces else "multiplier")
    for x in rng.random((2, batch, inner + 3))[:, :, 3:]:  # the kernels pass slices of wider rows
        multiply(x, out)
        np.testing.assert_allclose(out, x @ matrix, rtol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1, 1), (10, 64, 64), (8, 64, 64), (3, 200, 100), (4, 0, 3)])
def test_blocks_cover_each_step_once_from_the_last(shape):
    like, steps = np.empty(shape), []
    for span, room in layout.blocks_backward(like, spare=2):
        assert room.shape == (2, *like[span].shape)
        steps += reversed(range(len(like))[span])
    assert steps == list(reversed(range(len(like))))


@pytest.mark.parametrize(
    ("blas", "extension", "kernels", "expected"),
    [
        ("scipy-openblas", "X86_V4", "", True),
        ("scipy-openblas", "AVX512_SKX", "SkylakeX", True),
        ("scipy-openblas", "X86_V4", "Haswell", False),
        ("scipy-openblas", "X86_V3", "", False),
        ("mkl-sdl", "X86_V4", "", False),
        ("accelerate", "X86_V4", "", False),
    ],
)
def test_pieces_are_for_openblas_on_avx512_alone(blas, extension, kernels, expected, monkeypatch):
    config = {
        "Build Dependencies": {"blas": {"name": blas, "openblas configuration": "unknown"}},
        "SIMD Extensions": {"found": [extension]},
    }
    monkeypatch.setattr(np, "show_config", lambda mode: config)
    monkeypatch.setenv("OPENBLAS_CORETYPE", kernels)
    assert products._pieces_are_faster.__wrapped__() == expected
