import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likeliest as lk

COLUMNS = [4, 1, 4]
TRANSITIONS = np.random.default_rng(0).normal(size=(3, 3))
TIED_CHAIN = lk.Chain(np.zeros(3), TRANSITIONS, columns=COLUMNS)
NAMED_CHAIN = lk.Chain(np.zeros(3), TRANSITIONS, states="abc")


def make_scores(width):
    return np.random.default_rng(width).normal(size=(40, width))


def summarize_results(chain, scores):
    path = lk.decode(chain, scores, forbidden={3: 0})
    return [path.score, *path.states, *lk.posteriors(chain, scores).ravel()]


@pytest.mark.parametrize("width", [5, 6, 29])
@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame]
)
@pytest.mark.parametrize("unused_value", [1e300, np.inf, np.nan])
def test_unused_columns_have_no_effect(width, convert, unused_value):
    scores = make_scores(width)
    expected = summarize_results(NAMED_CHAIN, scores[:, COLUMNS])
    scores[:, np.setdiff1d(range(width), COLUMNS)] = unused_value
    assert summarize_results(TIED_CHAIN, convert(scores)) == expected


@pytest.mark.parametrize("latency", [None, 5])
def test_stream_takes_chunks_of_different_widths(latency):
    scores = make_scores(9)
    stream = lk.Stream(TIED_CHAIN, latency=latency)
    states = np.concatenate(list(stream.follow([scores[:7], scores[7:20, :5], scores[20:]])))
    assert states.tolist() == lk.decode(TIED_CHAIN, scores, latency=latency).states.tolist()


def test_batch_takes_sequences_of_different_widths():
    sequences = [make_scores(9), make_scores(5)]
    expected = [lk.decode(TIED_CHAIN, scores).score for scores in sequences]
    assert lk.decode_many(TIED_CHAIN, sequences).scores.tolist() == pytest.approx(expected)


def test_only_an_entirely_missing_row_is_missing():
    row = list(range(7))
    expected = lk.decode(TIED_CHAIN, [[0] * 7, row]).score
    for missing_row in (None, [np.nan] * 7):
        assert lk.decode(TIED_CHAIN, [missing_row, row]).score == expected
    with pytest.raises(lk.ObservationError, match=r"step 1: .* column 1, or NaN"):
        lk.decode(TIED_CHAIN, [row, [0, np.nan, 0, 0, np.nan, 0, 0]])


@pytest.mark.parametrize("rows", [[[0] * 4], np.zeros((1, 4)), [[0] * 5, [0] * 6]])
def test_narrow_or_ragged_rows_are_rejected(rows):
    with pytest.raises(lk.ObservationError, match="is not a row of 5 log-scores"):
        lk.decode(TIED_CHAIN, rows)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        lambda columns: [row for _, row in pd.DataFrame(columns).iterrows()],
    ],
)
def test_columns_named_after_states_are_selected_by_name(convert):
    scores = make_scores(3)
    columns = {"c": scores[:, 2], "time": np.arange(40.0), "a": scores[:, 0], "b": scores[:, 1]}
    expected = summarize_results(NAMED_CHAIN, scores)
    assert summarize_results(NAMED_CHAIN, convert(columns)) == expected


def test_batch_selects_columns_by_name():
    scores = make_scores(3)
    frame = pd.DataFrame(scores, columns=list("abc"))[list("cab")].assign(key=[0] * 15 + [1] * 25)
    expected = lk.log_likelihood(NAMED_CHAIN, scores, lengths=[15, 25])
    assert lk.log_likelihood(NAMED_CHAIN, frame, by="key") == expected
    assert lk.log_likelihood(NAMED_CHAIN, frame, lengths=[15, 25]) == expected


def test_other_column_names_are_selected_by_position():
    scores = make_scores(3)
    expected = lk.decode(NAMED_CHAIN, scores).score
    assert lk.decode(NAMED_CHAIN, pd.DataFrame(scores, columns=list("ayz"))).score == expected
    permuted_names = lk.Chain(np.zeros(3), TRANSITIONS, states=[2, 0, 1])
    assert lk.decode(permuted_names, pd.DataFrame(scores)).score == expected


def test_partial_match_out_of_position_is_an_error():
    with pytest.raises(lk.ObservationError, match="state 'a' but none for state 'c'"):
        lk.decode(NAMED_CHAIN, pd.DataFrame(make_scores(3), columns=list("baC")))
