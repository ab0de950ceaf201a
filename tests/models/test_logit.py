"""Transitions that depend on covariates: decoding, posteriors, containers and storage."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import log_softmax
from scipy.stats import norm

import likeliest as lk
from likeliest.forward_backward import covariates as covariate_pass
from tests.reference.path_enumeration import check_against_enumeration

LEVELS = ["field", "forest", "river"]


def make_model(random, state_count=3, scale=1.0, end=None):
    intercepts = random.normal(0, scale, (state_count, state_count))
    intercepts[0, 1:2] = -np.inf
    logit = lk.LogitTransitions(
        intercepts,
        random.normal(0, scale, (3, state_count, state_count)),
        ["depth", "habitat"],
        levels={"habitat": LEVELS},
    )
    emissions = lk.Gaussian(np.arange(state_count) * scale, np.ones(state_count))
    return lk.HMM(random.dirichlet(np.ones(state_count)), logit, emissions, end)


def make_frame(random, step_count):
    return pd.DataFrame(
        {
            "habitat": random.choice(LEVELS, step_count),
            "speed": random.normal(1, 2, step_count),
            "depth": random.normal(size=step_count),
        }
    )


def compute_log_matrices(model, frame):
    terms = np.column_stack([frame.depth, *(frame.habitat == level for level in LEVELS[1:])])
    logit = model.transitions
    return log_softmax(logit.intercepts + np.tensordot(terms, logit.coefficients, 1), axis=-1)


@pytest.fixture
def model():
    return make_model(np.random.default_rng(0))


@pytest.fixture
def frame():
    return make_frame(np.random.default_rng(1), 60)


@pytest.mark.parametrize("seed", range(18))
def test_results_equal_enumeration(seed):
    random = np.random.default_rng(seed)
    state_count = 1 + seed % 3
    scale = 300.0 if seed >= 12 else 1.0  # These scores need log space.
    end = random.random(state_count) if seed % 2 else np.ones(state_count)
    model = make_model(random, state_count, scale, end)
    frame = make_frame(random, int(random.integers(1, 7)))
    log_matrices = compute_log_matrices(model, frame)
    scores = norm.logpdf(frame.speed.to_numpy()[:, None], model.emissions.means.ravel())
    allowed = random.random(scores.shape) < 0.9

    def score_path(path):
        steps = np.arange(len(path))
        total = np.log(model.start[path[0]] * end[path[-1]] * allowed[steps, path].all())
        return (
            total + scores[steps, path].sum() + log_matrices[steps[1:], path[:-1], path[1:]].sum()
        )

    check_against_enumeration(model, frame, score_path, allowed=allowed)


def test_compute_matrices_is_the_softmax(model, frame):
    expected = np.exp(compute_log_matrices(model, frame))
    np.testing.assert_allclose(model.transitions.compute_matrices(frame), expected, atol=1e-14)
    assert model.transitions.term_names == ("depth", "habitat=forest", "habitat=river")


def test_every_container_gives_the_same_path(model, frame):
    expected = lk.decode(model, frame)
    speed = frame.speed.to_numpy()
    columns = frame[["depth", "habitat"]]
    named_model = lk.HMM(model.start, model.transitions, model.emissions, feature_names="speed")
    paths = [
        lk.decode(model, pl.from_pandas(frame)),
        lk.decode(model, frame, covariates=["habitat", "depth"]),
        lk.decode(model, frame.rename(columns={"depth": "z"}), covariates=["z", "habitat"]),
        lk.decode(model, speed, covariates=frame),
        lk.decode(model, speed, covariates=columns.to_numpy()),
        lk.decode(model, speed.tolist(), covariates=columns.to_numpy().tolist()),
        lk.decode(model, speed, covariates=columns.to_dict("list")),
        lk.decode(named_model, frame.to_dict("records")),
    ]
    for path in paths:
        assert (path.states.tolist(), path.score) == (expected.states.tolist(), expected.score)


def test_each_sequence_of_a_batch_has_its_own_covariates(model, frame, monkeypatch):
    monkeypatch.setattr(covariate_pass, "_RANGE_ENTRIES", 100)
    keys = np.random.default_rng(2).choice(3, len(frame), p=[0.7, 0.25, 0.05])
    parts = [frame[keys == key] for key in dict.fromkeys(keys)]
    speeds = [part.speed.to_numpy() for part in parts]
    lengths = list(map(len, parts))
    rows = [part[["depth", "habitat"]].to_numpy() for part in parts]
    padded_speeds = np.zeros((3, max(lengths)))
    padded_rows = np.full((3, max(lengths), 2), None)
    for index, length in enumerate(lengths):
        padded_speeds[index, :length] = speeds[index]
        padded_rows[index, :length] = rows[index]
    varying_models = [
        lk.HMM(
            model.start, lk.Varying(np.exp(compute_log_matrices(model, part)[1:])), model.emissions
        )
        for part in parts
    ]
    expected_states = [
        lk.decode(*pair).states.tolist() for pair in zip(varying_models, speeds, strict=True)
    ]
    expected_totals = list(map(lk.log_likelihood, varying_models, speeds, strict=True))
    for observations, options in [
        (parts, {}),
        (frame.assign(key=keys), {"by": "key"}),
        (frame.speed, {"by": keys, "covariates": frame}),
        (speeds, {"covariates": rows}),
        (np.concatenate(speeds), {"lengths": lengths, "covariates": np.concatenate(rows)}),
        (padded_speeds, {"lengths": lengths, "covariates": padded_rows}),
    ]:
        paths = lk.decode_many(model, observations, **options)
        assert [path.states.tolist() for path in paths] == expected_states
        totals = lk.log_likelihood(model, observations, per_sequence=True, **options)
        np.testing.assert_allclose(totals, expected_totals, rtol=1e-12)
    expected = np.concatenate(list(map(lk.posteriors, varying_models, speeds, strict=True)))
    np.testing.assert_allclose(lk.posteriors(model, parts), expected, atol=1e-12)


@pytest.mark.parametrize("latency", [None, 3])
def test_stream_resumes_from_a_checkpoint(model, frame, latency, tmp_path):
    expected = lk.decode(model, frame, latency=latency)
    stream = lk.Stream(model, latency=latency)
    states = [stream.push(frame[:1]), stream.push([]), stream.push(frame[1:20])]
    lk.save(stream, tmp_path / "stream.ckpt")
    stream = lk.load(tmp_path / "stream.ckpt")
    states += [stream.push(frame.speed[20:], covariates=frame[20:]), stream.finish()]
    assert np.concatenate(states).tolist() == expected.states.tolist()
    assert stream.score == pytest.approx(expected.score, rel=1e-14)


def test_model_survives_a_file_and_a_pickle(model, frame, tmp_path):
    lk.save(model, tmp_path / "model.json")
    assert '"likeliest": 2' in (tmp_path / "model.json").read_text()
    for restored in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert restored.transitions.levels == {"habitat": tuple(LEVELS)}
        assert lk.log_likelihood(restored, frame) == lk.log_likelihood(model, frame)


def test_sample_follows_the_covariate_of_the_target_step():
    logit = lk.LogitTransitions([[0, -50], [-50, 0]], [[0, 100], [100, 0]])
    model = lk.HMM([1, 0], logit, lk.Poisson([1, 2]))
    switches = np.random.default_rng(0).integers(0, 2, 100)
    expected = (switches.cumsum() - switches[0]) % 2
    assert lk.sample(model, 100, 0, covariates=switches).states.tolist() == expected.tolist()


@pytest.mark.parametrize("function", [lk.decode_many, lk.log_likelihood, lk.fit])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("depth", np.nan, "the covariate 'depth' is missing"),
        ("depth", np.inf, "the covariate 'depth' is inf"),
        ("habitat", None, "the covariate 'habitat' is missing"),
        ("habitat", "lake", "in the covariate 'habitat', 'lake' is not one of the levels"),
    ],
)
def test_invalid_covariate_is_located(model, frame, function, column, value, message):
    frame.loc[[0, 20], "depth"] = np.nan  # No transition leads into a first step.
    frame.loc[25, column] = value
    with pytest.raises(lk.ObservationError, match=f"sequence 1, step 5: {message}"):
        function(model, frame, lengths=[20, 40])


def test_absent_and_unexpected_covariates_are_rejected(model, frame):
    speed = frame.speed.to_numpy()
    for function in (lk.decode, lk.posteriors, lk.fit):
        with pytest.raises(ValueError, match=r"pass covariates= with the shape \(steps, 2\)"):
            function(model, speed)
        with pytest.raises(ValueError, match="a row for each of 60 steps, but it has 59"):
            function(model, speed, covariates=frame[1:])
        with pytest.raises(lk.InputError, match="has 1 columns, but the model takes 2"):
            function(model, speed, covariates=speed)
        with pytest.raises(lk.InputError, match="names the column 'depth'"):
            function(model, frame.drop(columns="depth"))
        with pytest.raises(ValueError, match="the model's transitions take none"):
            function(lk.HMM([1], [[1]], lk.Gaussian([0], [1])), speed, covariates=speed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"intercepts": [[0, np.nan], [0, 0]]}, r"intercepts\[0, 1\] is nan"),
        ({"intercepts": [[0, 0], [-np.inf, -np.inf]]}, "row 1 of intercepts"),
        ({"coefficients": np.zeros((1, 3, 3))}, r"coefficients has shape \(3, 3\)"),
        ({"covariate_names": ["a", "b"]}, "coefficients has 1 terms"),
        ({"levels": {"b": "xy"}}, "levels has 'b'"),
        ({"levels": {0: "x"}}, "at least 2 levels"),
    ],
)
def test_invalid_parameters_are_rejected(changes, message):
    arguments = {"intercepts": np.zeros((2, 2)), "coefficients": np.zeros((2, 2))}
    with pytest.raises(lk.ModelError, match=message):
        lk.LogitTransitions(**arguments | changes)
