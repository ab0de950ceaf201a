import math

import pytest

from likeliest.decoding.compensated_sum import CompensatedSum, ScoreOverflowError


def test_terms_that_rounding_would_drop_are_kept():
    terms = [1e16, *[0.1] * 1000, -1e16]
    running_sum = CompensatedSum()
    for term in terms:
        running_sum.add(term)
    assert running_sum.total == 0
    assert running_sum.value == pytest.approx(math.fsum(terms), rel=1e-12)


def test_an_overflow_leaves_the_sum_unchanged():
    running_sum = CompensatedSum(1e308, 1.0)
    with pytest.raises(ScoreOverflowError):
        running_sum.add(1e308, 2.0)
    assert (running_sum.total, running_sum.compensation) == (1e308, 1.0)
