import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import likeliest as lk

ROWS = [[1.0, 2.0], [None, None], [3.0, None]]


def make_vector_containers(rows):
    array = np.array(rows, float)
    masked = np.ma.masked_array(np.nan_to_num(array, nan=99), np.isnan(array))
    frame = pd.DataFrame(array, columns=["a", "b"])
    yield from (rows, list(map(tuple, rows)), array, np.array(rows, object), masked, list(masked))
    yield from (frame, frame.astype("Float64"), frame.astype("Float64").to_numpy())
    yield pl.DataFrame(rows, ["a", "b"], orient="row")


def record_calls(observations):
    """Decode with a function that scores 0, and return the arrays that it receives."""
    calls = []

    def score_observations(values):
        calls.append(values)
        return np.zeros((len(values), 1))

    assert lk.decode(lk.HMM([1], [[1]], score_observations), observations).score == 0
    return calls


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        ([1, None, pd.NA, np.nan, 2], [1, 2]),
        (np.ma.masked_array([1, 9, 2], [0, 1, 0]), [1, 2]),
        (["a", None, np.nan, "b"], ["a", "b"]),
        (np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None)), ["a", "b"]),
        (pl.Series(["a", None, "b"]), ["a", "b"]),
        (np.array([1, "NaT", 2], "timedelta64[ns]"), [1, 2]),
        ([{"a": 1}, None], [{"a": 1}]),
        ([[1], None, [None], [2]], [[1], [2]]),
        ([["a", "b"], [None, np.nan]], [["a", "b"]]),
        ([[1], [None, None], [2, 3], []], [[1], [2, 3], []]),
    ],
)
def test_function_receives_only_present_steps(observations, expected):
    (values,) = record_calls(observations)
    assert values.tolist() == expected


def test_function_is_not_called_if_every_step_is_missing():
    assert record_calls([None, np.nan]) == []


def test_function_receives_the_same_array_from_every_container():
    for container in make_vector_containers(ROWS[:2]):
        (values,) = record_calls(container)
        np.testing.assert_array_equal(values, np.array(ROWS[:1]), strict=True)


def test_partly_missing_vector_is_rejected_by_default():
    other_containers = [[["a", "b"], None, ["a", np.nan]], [[1], None, [1, None]]]
    for container in [*make_vector_containers(ROWS), *other_containers]:
        with pytest.raises(lk.ObservationError, match=r"step 2: .* partly missing.* missing_mask"):
            record_calls(container)


def test_function_with_missing_mask_scores_the_present_components():
    def score_observations(values, missing_mask):
        np.testing.assert_array_equal(missing_mask, np.isnan(values))
        return np.where(missing_mask, 0, stats.norm.logpdf(values)).sum(axis=1, keepdims=True)

    expected = lk.decode(lk.HMM([1], [[1]], lk.Gaussian([[0, 0]], 1)), ROWS).score
    for container in make_vector_containers(ROWS):
        path = lk.decode(lk.HMM([1], [[1]], score_observations), container)
        assert path.score == pytest.approx(expected)


def test_function_result_of_wrong_shape_is_rejected():
    with pytest.raises(lk.ModelError, match=r"shape \(2,\) for 2 observations"):
        lk.decode(lk.HMM([1], [[1]], np.negative), [1.0, 2.0])


def test_scipy_distribution_does_not_share_the_callers_array():
    mean = np.zeros(2)
    model = lk.HMM([1], [[1]], [stats.multivariate_normal(mean)])
    expected = lk.decode(model, ROWS).score
    mean += 1
    assert lk.decode(model, ROWS).score == expected
