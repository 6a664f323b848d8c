"""Lesson 18 at its small size. Its findings come before any training, so they are those of the full run."""

import numpy as np
import pytest

from tests.examples.running import run_lesson


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return run_lesson("18_why_it_does_not_learn", tmp_path_factory.mktemp("lesson"))


def test_standardising_removes_the_findings_and_open_gates_lengthen_the_reach(lesson):
    raw, standardised, opened = (run.diagnose() for run in lesson.names["runs"].values())
    assert [(finding.kind, finding.cause) for finding in raw] == [("saturated", "input scale"), ("large targets", None)]
    assert standardised == opened == [] and "Nothing was found" in lesson.printed
    assert "reaches 11 of 47 steps" in str(standardised) and "reaches only 11 steps" in lesson.names["__doc__"]
    assert "reaches 47 of 47 steps" in str(opened)


def test_it_learns_only_once_the_readings_are_standardised(lesson):
    names = lesson.names
    train = names["trained"]
    train.__globals__["UPDATES"] = 50
    raw, standardised = (train(names["Forecaster"](*scale))[0][-1] for scale in [(), (names["mean"], names["std"])])
    assert standardised < np.mean(np.diff(names["training"]) ** 2) < raw / 100
