"""`python -m pytest` prints feedback on each part of rnn.py that is not right yet. Add `-k step` for one part."""

import pytest
import rnn
from checks import ASSIGNMENT, check


@pytest.mark.parametrize("part", ASSIGNMENT.parts)
def test_backward(part):
    report = check(part, getattr(rnn, f"{part}_backward"))
    if not report.passed:
        pytest.fail(str(report), pytrace=False)
