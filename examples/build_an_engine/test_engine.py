"""`python -m pytest` prints the report on engine.py, stage by stage, until every stage passes."""

import pytest
from engine import Tensor

from tinygrad_rnn import testing


def test_every_stage():
    report = testing.check_engine(Tensor)
    if not report.passed:
        pytest.fail(str(report), pytrace=False)
