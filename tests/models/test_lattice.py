import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likeliest as lk

FIRST_STEP = ([17, 42], [-1.0, -1.5], None)
MOVES = [[-4.0, -6.0], [-0.25, -3.0]]
SECOND_STEP = ([42, 8], [-0.5, -0.4], MOVES)
RECORDS = [lk.Candidates(*step)._asdict() for step in (FIRST_STEP, SECOND_STEP)]
REORDERED_COLUMNS = {
    name: [record[name] for record in RECORDS] for name in ("moves", "states", "scores")
}


def decode_to_tuple(observations):
    path = lk.decode(lk.Lattice(), observations)
    return path.labels, path.score


@pytest.mark.parametrize(
    "observations",
    [
        RECORDS,
        pd.DataFrame(REORDERED_COLUMNS),
        pl.DataFrame(REORDERED_COLUMNS),
        pa.table(REORDERED_COLUMNS),
        [FIRST_STEP, (pa.array([42, 8]), pl.Series([-0.5, -0.4]), pd.DataFrame(MOVES))],
        [(*FIRST_STEP[:2], pd.NA), SECOND_STEP],
        [(*FIRST_STEP[:2], np.nan), SECOND_STEP],
    ],
)
def test_containers_give_the_same_path(observations):
    assert decode_to_tuple(observations) == ([42, 42], -2.25)


@pytest.mark.parametrize(
    "scores",
    [
        None,
        np.nan,
        pd.NA,
        [None, None],
        [np.nan, pd.NA],
        np.ma.masked_array([-99.0, 99.0], True),
        pd.array([None, None], "Float64"),
        pa.array([None, None], pa.float64()),
    ],
)
def test_missing_scores_are_zero(scores):
    assert decode_to_tuple([FIRST_STEP, ([42, 8], scores, MOVES)]) == ([42, 42], -1.75)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (([42, 8], np.ma.masked_array([0, 99], [False, True]), MOVES), "NaN for only some"),
        (([42, 8], [0, pd.NA], MOVES), "NaN for only some"),
        (([42, 8], [0, np.inf], MOVES), r"scores has \+inf"),
        (([42, 8], None, np.ma.masked_less(MOVES, -5)), r"moves has \+inf or NaN"),
        (([42, 8], None, list(np.ma.masked_less(MOVES, -5))), r"moves has \+inf or NaN"),
        (([42, 8], None, [[0, pd.NA], [0, 0]]), r"moves has \+inf or NaN"),
        (([42, 8], [0], MOVES), r"2 candidates, but scores has shape \(1,\)"),
        (([42], None, MOVES), r"shape \(2, 1\), not \(2, 2\)"),
        (([42], None, None), r"shape \(2, 1\), not None"),
        ((range(2**15 + 1),), "more than the limit"),
        (7, r"expected \(states, scores, moves\), not 7"),
    ],
)
def test_invalid_step_is_located(step, message):
    with pytest.raises(lk.ObservationError, match=f"step 1: .*{message}"):
        lk.decode(lk.Lattice(), [FIRST_STEP, step])


def test_first_step_takes_no_moves():
    with pytest.raises(lk.ObservationError, match=r"step 0: .*moves must be None"):
        lk.decode(lk.Lattice(), [SECOND_STEP])


@pytest.mark.parametrize(
    ("state", "dtype"), [(2**31 - 1, np.int32), (2**31, np.int64), (2**63, object), ("a", object)]
)
def test_states_have_the_narrowest_dtype(state, dtype):
    states = lk.decode(lk.Lattice(), [([state], None, None)]).states
    assert (states.tolist(), states.dtype) == ([state], dtype)
