"""What is one sequence and what is a batch, which columns are meant, and how states are named."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk

TRANSITIONS = [[0.8, 0.2], [0.3, 0.7]]
SCALAR = lk.HMM([0.6, 0.4], TRANSITIONS, lk.Gaussian([0, 3], [1, 2]), states=["low", "high"])
VECTOR = lk.HMM([0.6, 0.4], TRANSITIONS, lk.Gaussian([[0, 1], [3, -1]], [[1, 2], [2, 1]]))
LETTERS = lk.HMM([0.6, 0.4], TRANSITIONS, lk.Categorical([[0.9, 0.1], [0.2, 0.8]], "ab"))
CRF = lk.CRF([0, 1], [[1, 0], [0, 2]], {"f": {0: 1.0}, "g": {1: 0.5}})
FIRST_FIX = (["p", "q"], [0.0, -1.0], None)
SECOND_FIX = (["p"], [-0.5], [[-1.0], [0.0]])


def sample_frame(step_count=200):
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(0, 2, step_count // 10), 10)
    return pd.DataFrame({"speed": rng.normal(4 * states), "depth": rng.normal(4 - 4 * states)})


@pytest.mark.parametrize(
    ("model", "sequences"),
    [
        (SCALAR, [[0, 1], [2, 3]]),
        (SCALAR, [[0, 1], [], [2]]),
        (SCALAR, [np.array([0.0]), np.array([3.0])]),
        (VECTOR, [[[0, 1]], [None, [2, 3]]]),
        (VECTOR, np.arange(8.0).reshape(2, 2, 2)),
        (LETTERS, ["ab", "bba"]),
        (LETTERS, [["a", "b"], ["b", "b"]]),
        (LETTERS, [b"ab", b"b"]),
        (CRF, [[["f"], ["g"]], [[], ["g"]]]),
        (CRF, [[{"f": 2.0}], [{"g": 1.0}]]),
        (lk.Lattice(), [[FIRST_FIX, SECOND_FIX], [FIRST_FIX, SECOND_FIX]]),
        (lk.Lattice(), [[lk.Candidates(*FIRST_FIX)], [lk.Candidates(*FIRST_FIX)]]),
    ],
)
def test_a_batch_sums_its_sequences(model, sequences):
    expected = sum(lk.log_likelihood(model, sequence) for sequence in sequences)
    assert lk.log_likelihood(model, sequences) == pytest.approx(expected)
    assert len(lk.posteriors(model, sequences)) == sum(map(len, sequences))


@pytest.mark.parametrize(
    ("model", "sequence"),
    [
        (SCALAR, [[0], [3], [None]]),
        (VECTOR, [[0, 1], [2, 3]]),
        (VECTOR, [None, np.array([2.0, 3.0])]),
        (LETTERS, ["a", "b", "b"]),
        (LETTERS, [["a"], ["b"]]),
        (CRF, [[], ["f", "g"], ["g"]]),
        (CRF, [{"f": 1.0}, {}]),
        (lk.Lattice(), [FIRST_FIX, SECOND_FIX]),
        (lk.Lattice(), [list(FIRST_FIX), list(SECOND_FIX)]),
    ],
)
def test_a_list_of_observations_is_one_sequence(model, sequence):
    expected = lk.log_likelihood(model, sequence, lengths=[len(sequence)])
    assert lk.log_likelihood(model, sequence) == expected
    assert len(lk.decode(model, sequence)) == len(sequence)


def test_lists_of_equal_length_without_a_model():
    values = np.random.default_rng(0).normal(size=60)

    def fit_values(container, **keywords):
        return lk.fit_hmm(container, 2, restarts=1, iterations=2, **keywords).log_likelihood

    assert fit_values(values[:, None].tolist()) == fit_values(values)
    assert fit_values(values.reshape(3, 20).tolist()) == fit_values(values, lengths=[20] * 3)
    assert fit_values(values.reshape(3, 20), lengths=[20] * 3) == fit_values(
        values, lengths=[20] * 3
    )
    with pytest.raises(lk.InputError, match=r"np.array\(rows\).*lengths=\[3\] \* 20"):
        fit_values(values.reshape(20, 3).tolist())


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda: lk.decode(VECTOR, np.zeros((3, 2, 2))), lk.ObservationError, "decode_many"),
        (lambda: lk.decode(SCALAR, [[0, 1], [2]]), lk.ObservationError, "decode_many"),
        (lambda: lk.decode(VECTOR, [sample_frame()] * 2), lk.ObservationError, "decode_many"),
        (lambda: lk.decode_many(VECTOR, sample_frame()), TypeError, "by= or lengths="),
        (lambda: lk.fit(SCALAR, np.zeros((3, 5))), lk.ObservationError, "is not a number"),
        (lambda: lk.posteriors(LETTERS, ["a", "ab"]), lk.InputError, r"\[words\]"),
        (lambda: lk.fit_hmm(["up", "down"], 2, "categorical"), lk.InputError, r"\[words\]"),
        (lambda: lk.fit_hmm([0.0, 1, 2], range(2, 5)), ValueError, "state counts to compare"),
        (lambda: lk.posteriors(SCALAR, [0, 1], lengths=[2], by=[0, 0]), ValueError, "only one"),
        (lambda: lk.posteriors(SCALAR, [0, 1], by=["a", None]), lk.InputError, "row 1"),
        (lambda: lk.posteriors(VECTOR, sample_frame(), by="id"), lk.InputError, "column 'id'"),
        (lambda: lk.decode(SCALAR, np.array(["1.5"], object)), lk.ObservationError, "'1.5'"),
        (lambda: lk.decode(SCALAR, np.array([5], "M8[ns]")), lk.ObservationError, "1970"),
        (lambda: lk.fit_hmm([0.0, 1], labels=[[0, 1], [1, 0]]), ValueError, "single label"),
    ],
)
def test_ambiguous_or_invalid_input_is_rejected(call, error_type, message):
    with pytest.raises(error_type, match=message):
        call()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_date_column_is_not_a_measurement(library):
    days = [datetime.datetime(2024, 1, day) for day in range(1, 9)]
    frame = library.DataFrame({"day": days, "level": np.arange(8.0)})
    if library is pl:
        frame = frame.cast({"day": pl.Date})
    with pytest.raises(lk.ObservationError, match="column 'day' holds dates"):
        lk.fit_hmm(frame, 2)
    with pytest.raises(lk.ObservationError, match="step 0"):
        lk.decode(SCALAR, frame["day"])


def test_a_fitted_model_selects_its_columns_by_name(tmp_path):
    frame = sample_frame()
    model = lk.fit_hmm(frame, 2, restarts=1).model
    assert model.feature_names == lk.fit(VECTOR, frame).model.feature_names == ("speed", "depth")
    lk.save(model, tmp_path / "model.json")
    expected = lk.decode(model, frame.to_numpy()).score
    reordered = frame.assign(note="text")[["note", "depth", "speed"]]
    containers = [
        reordered,
        pl.from_pandas(reordered),
        reordered.to_dict("records"),
        list(reordered.itertuples()),
        [row for _, row in reordered.iterrows()],
        pd.DataFrame(frame.to_numpy()),
    ]
    for copy in (model, lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert [lk.decode(copy, rows).score for rows in containers] == [expected] * len(containers)
    with pytest.raises(lk.InputError, match="column 'depth'"):
        lk.decode(model, frame.rename(columns={"depth": "height"}))


def test_the_frames_of_a_batch_are_matched_by_name():
    frame = sample_frame()
    expected = lk.log_likelihood(VECTOR, [frame, frame])
    assert lk.log_likelihood(VECTOR, [frame, frame[["depth", "speed"]]]) == expected
    with pytest.raises(lk.InputError, match="sequence 1: its columns"):
        lk.log_likelihood(VECTOR, [frame, frame.rename(columns={"depth": "height"})])


def test_interleaved_keys_keep_the_order_of_rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(1.5, 2, 30), "id": rng.choice(["a", "b", "c"], 30)})
    mask = np.ones((30, 2), bool)
    mask[7, 0] = False
    expected = np.empty((30, 2))
    for _, rows in frame.groupby("id"):
        expected[rows.index] = lk.posteriors(SCALAR, rows["x"], allowed=mask[rows.index])
    for allowed in (mask, {7: "high"}):
        np.testing.assert_allclose(lk.posteriors(SCALAR, frame, by="id", allowed=allowed), expected)
    labelled = frame.assign(state=np.where(frame["x"] > 1.5, "high", "low"))
    groups = [rows for _, rows in labelled.groupby("id", sort=False)]
    expected_fit = lk.fit_hmm([rows["x"] for rows in groups], labels=[r["state"] for r in groups])
    actual_fit = lk.fit_hmm(labelled, by="id", labels="state")
    assert actual_fit.log_likelihood == expected_fit.log_likelihood
    assert actual_fit.model.feature_names == ("x",)


def test_constraints_for_each_sequence_of_a_batch():
    sequences = [[0, 1], [2, 0, 1], [3]]
    entries = [np.array([[True, False], [False, False]]), {1: "low"}, None]
    parts = [lk.posteriors(SCALAR, x, forbidden=e) for x, e in zip(sequences, entries, strict=True)]
    actual = lk.posteriors(SCALAR, sequences, forbidden=entries)
    np.testing.assert_allclose(actual, np.concatenate(parts))
    assert actual[0, 0] == actual[3, 0] == 0


def test_confidence_takes_constraints_and_any_form_of_path():
    values = [0, 0.2, 0.4, 1.5]
    path = lk.decode(SCALAR, values, allowed={2: "high"})
    expected = lk.posteriors(SCALAR, values, allowed={2: "high"})[range(4), path.states]
    assert expected[2] == pytest.approx(1)
    for form in (path, path.states, path.labels, pd.Series(path.labels)):
        actual = lk.confidence(SCALAR, values, form, allowed={2: "high"})
        np.testing.assert_allclose(actual, expected)


def test_an_integer_is_a_name_before_it_is_an_index():
    model = lk.HMM([0.5, 0.5], TRANSITIONS, SCALAR.emissions, states=[1, 2])
    assert lk.decode(model, [9, 9], allowed={0: 1}).labels == [1, 2]
    with pytest.raises(lk.ObservationError, match="step 0: in allowed, 0 is not a state"):
        lk.decode(model, [9, 9], allowed={0: 0})
    with pytest.raises(ValueError, match="pass the Path"):
        lk.confidence(model, [9, 9], [1, 1])
    assert lk.decode(SCALAR, [9, 9], allowed={0: 0}).labels == ["low", "high"]


@pytest.mark.parametrize("function", [lk.decode, lk.posteriors, lk.fit, lk.explain, lk.sample])
def test_a_fit_passed_as_a_model_says_to_use_its_model(function):
    with pytest.raises(TypeError, match=r"\.model"):
        function(lk.fit(SCALAR, [0.0, 3.0], iterations=1), 2)


def test_a_crf_reads_a_frame_and_its_rows_as_named_features():
    crf = lk.CRF([0, 0], np.zeros((2, 2)), {"word:b": {1: 2.0}, "length": {0: 0.5}})
    frame = pd.DataFrame({"word": ["a", "b"], "length": [1.0, 3.0]})
    for container in (frame.to_dict("records"), frame, [row for _, row in frame.iterrows()]):
        assert lk.decode(crf, container).score == 2.5
