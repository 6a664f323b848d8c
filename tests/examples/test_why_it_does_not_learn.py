"""Lesson 18 at its small size. Its findings come before any training, so they are those of the full run."""

import numpy as np
import pytest

from tests.examples.running import run_lesson


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return run_lesson("18_why_it_does_not_learn", tmp_path_factory.mktemp("lesson"))


def test_each_piece_of_advice_removes_its_finding(lesson):
    raw, standardised, opened = (run.diagnose() for run in lesson.names["runs"].values())
    assert [(finding.kind, finding.cause) for finding in raw] == [("saturated", "input scale"), ("large targets", None)]
    assert [finding.kind for finding in standardised] == ["vanishing"] and "add 4 to" in standardised[0].advice
    assert f"reaches only {standardised[0].numbers['reach']} steps back" in lesson.names["__doc__"]
    assert opened == [] and "Nothing was found" in lesson.printed


def test_it_learns_only_once_the_readings_are_standardised(lesson):
    names = lesson.names
    train = names["trained"]
    train.__globals__["UPDATES"] = 50
    raw, standardised = (train(names["Forecaster"](*scale))[0][-1] for scale in [(), (names["mean"], names["std"])])
    assert standardised < np.mean(np.diff(names["training"]) ** 2) < raw / 100
