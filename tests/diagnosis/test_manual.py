"""The manual states the thresholds that the code has, and shows what its example prints."""

import re

import pytest

from tests.diagnosis.manual import MANUAL, ROWS
from tinygrad_rnn.diagnosis import (
    LIKELIEST_FIRST,
    activations,
    growth,
    inputs,
    saturation,
    targets,
    truncation,
    units,
    updates,
)

THRESHOLDS = {
    "learning rate": [updates.LARGE_RATE, updates.SMALL_RATE],
    "out of range": [targets.FITTED],
    "equal units": [units.ALIKE],
    "small inputs": [inputs.SMALL],
    "exploding": [growth.EXPLODED],
    "saturated": [
        activations.FLAT, saturation.LAYER_SHARE, saturation.LAYER_SHARE_WITH_LARGE_INPUTS, saturation.LARGE_INPUT,
        saturation.STUCK, saturation.STUCK_SHARE,
    ],
    "large targets": [targets.LARGE_TARGET, targets.OUTPUT_SHARE],
    "dead": [units.SHARE_IN_A_CELL, units.SHARE_ELSEWHERE, units.OFF, units.FEWEST_SAMPLES],
    "truncated": [truncation.LARGE_ANGLE],
    "vanishing": [growth.VANISHED, growth.REACHED],
}  # fmt: skip


def test_the_kinds_are_in_order():
    assert list(ROWS) == LIKELIEST_FIRST


@pytest.mark.parametrize("kind", THRESHOLDS)
def test_the_thresholds(kind):
    numbers = re.findall(r"(\d+(?:\.\d+)?)(%?)", ROWS[kind].replace(",", ""))
    assert [float(digits) / (100 if percent else 1) for digits, percent in numbers] == pytest.approx(THRESHOLDS[kind])


def test_the_example_prints_what_is_shown(capsys):
    code, shown = (re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1] for language in ("python", "text"))
    exec(code, {})
    assert capsys.readouterr().out == shown
