import pickle

import numpy as np
import pandas as pd
import pytest

import likeliest as lk

pytest.importorskip("sklearn")
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from likeliest.sklearn import CRFEstimator, HMMEstimator

MODEL = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([[0, 100], [4, 140]], [1, 4]))
ROWS, STATES = lk.sample(MODEL, 360, seed=0)
LABELS = np.array(["rest", "run"])[STATES]
SEQUENCES = np.split(ROWS, [50, 120, 180, 250, 300])
SEQUENCE_LABELS = np.split(LABELS, [50, 120, 180, 250, 300])


@pytest.mark.parametrize(
    "estimator", [HMMEstimator(["rest", "run"], {"x": "gamma"}, by="key"), CRFEstimator(l1=0.5)]
)
def test_clone_keeps_the_parameters_and_is_not_fitted(estimator):
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        clone(estimator).predict(ROWS)


@pytest.mark.parametrize(("x", "cv"), [(SEQUENCES, 3), (ROWS, TimeSeriesSplit(2))])
def test_grid_search_selects_the_number_of_states(x, cv):
    search = GridSearchCV(HMMEstimator(restarts=2), {"states": [1, 2]}, cv=cv, error_score="raise")
    assert search.fit(x).best_params_ == {"states": 2}
    expected = lk.log_likelihood(search.best_estimator_.model_, x) / len(ROWS)
    assert search.score(x) == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [HMMEstimator(), CRFEstimator()])
def test_pipeline_labels_scaled_rows(estimator):
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(ROWS, LABELS)
    pipeline = pickle.loads(pickle.dumps(pipeline))
    assert pipeline.predict(ROWS).tolist() == LABELS.tolist()
    assert (
        pipeline.classes_[pipeline.predict_proba(ROWS).argmax(axis=1)].tolist() == LABELS.tolist()
    )
    assert pipeline.score(ROWS, ["unknown", None, *LABELS[2:]]) == 358 / 359


@pytest.mark.parametrize("estimator", [HMMEstimator(by="key"), CRFEstimator(by="key")])
def test_interleaved_groups_keep_their_row_order(estimator):
    frame = pd.DataFrame(StandardScaler().fit_transform(ROWS), columns=["x", "y"])
    frame["key"] = np.arange(len(frame)) % 4
    assert clone(estimator).fit(frame, LABELS).predict(frame).tolist() == LABELS.tolist()
    scores = cross_val_score(estimator, frame, LABELS, groups=frame["key"], cv=GroupKFold(2))
    assert scores.tolist() == [1, 1]


def extract_features(sequences):
    return [[{"level": str(row[1] > 120)} for row in rows] for rows in sequences]


def test_grid_search_tunes_a_pipeline_of_sequences():
    pipeline = make_pipeline(FunctionTransformer(extract_features), CRFEstimator(l2=0.01))
    search = GridSearchCV(pipeline, {"crfestimator__l1": [1e4, 0.1]}, cv=2, error_score="raise")
    search.fit(SEQUENCES, SEQUENCE_LABELS)
    assert search.best_params_ == {"crfestimator__l1": 0.1}
    assert list(map(list, search.predict(SEQUENCES))) == list(map(list, SEQUENCE_LABELS))
    assert [len(item) for item in search.predict_proba(SEQUENCES)] == list(map(len, SEQUENCES))


@pytest.mark.parametrize("options", [{"covariates": ["hour"]}, {"durations": "poisson"}])
def test_covariates_and_durations_are_parameters(options):
    frame = pd.DataFrame({"level": ROWS[:, 1], "hour": np.arange(len(ROWS)) % 24, "key": 0})
    estimator = clone(HMMEstimator(2, by="key", restarts=1, **options))
    assert estimator.fit_predict(frame).tolist() == STATES.tolist()
    assert estimator.score(frame) == pytest.approx(estimator.result_.log_likelihood / len(frame))
