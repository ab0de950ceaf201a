import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import likeliest as lk
from likeliest.filtering import offline
from tests.reference import filtering as reference_filtering
from tests.reference import viterbi as reference

STICKY = [[0.9, 0.1], [0.2, 0.8]]
GAUSSIAN_HMM = lk.HMM([0.5, 0.5], STICKY, lk.Gaussian([0, 3], [1, 4]))


@pytest.mark.parametrize("kind", reference.KINDS)
def test_results_agree_with_enumeration(kind):
    for seed in range(25):
        step_count = 1 + seed % 5
        problem = reference.make_problem(seed, kind, step_count)
        steps = range(step_count)
        expected = [reference_filtering.enumerate_marginals(problem, t, t + 1) for t in steps]
        totals = np.array([total for _, total in expected])
        if totals[-1] == -np.inf:
            with pytest.raises(lk.ImpossibleError) as raised:
                lk.filter_states(problem.model, problem.observations)
            assert raised.value.step == problem.find_infeasible_step()
            continue
        result = lk.filter_states(problem.model, problem.observations)
        np.testing.assert_allclose(result.probabilities, [row for row, _ in expected], atol=1e-12)
        np.testing.assert_allclose(result.log_likelihoods.cumsum(), totals, atol=1e-11)


@pytest.mark.parametrize("scale", [1, 60, 400, 1e5])
@pytest.mark.parametrize(("state_count", "density"), [(3, 0.6), (11, 1), (70, 1), (200, 0.02)])
def test_scores_of_any_range_agree_with_log_space(state_count, density, scale):
    rng = np.random.default_rng(state_count)
    is_allowed = (rng.random((state_count,) * 2) < density) | np.eye(state_count, dtype=bool)
    transitions = np.where(is_allowed, rng.normal(size=is_allowed.shape) * scale**0.5, -np.inf)
    scores = rng.normal(size=(60, state_count)) * scale * (rng.random((60, 1)) < 0.5)
    chain = lk.Chain(np.zeros(state_count), transitions)
    result = lk.filter_states(chain, scores, predictive=True)
    expected = reference_filtering.run_log_space(transitions, scores)
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(result, name), values, rtol=1e-8, atol=1e-11)
    assert result.predictive_means is None


def test_a_state_that_underflowed_can_recover():
    chain = lk.Chain([0, 0], sparse.coo_array(([0.0, 0.0], ([0, 1], [0, 1]))))
    result = lk.filter_states(chain, [[0, -5000], [0, 0], [-5000, 0], [0, -np.log(3)]])
    np.testing.assert_allclose(result.probabilities, [[1, 0], [1, 0], [0.5, 0.5], [0.75, 0.25]])


def test_later_observations_change_no_bit():
    x = np.random.default_rng(0).normal(1, 3, 70_000)
    complete = lk.filter_states(GAUSSIAN_HMM, x)
    for stop in (0, 1, 7, 40_000):
        prefix = lk.filter_states(GAUSSIAN_HMM, x[:stop])
        np.testing.assert_array_equal(prefix.probabilities, complete.probabilities[:stop])
        np.testing.assert_array_equal(prefix.log_likelihoods, complete.log_likelihoods[:stop])
    assert complete.log_likelihoods.sum() == pytest.approx(lk.log_likelihood(GAUSSIAN_HMM, x))


@pytest.mark.parametrize("emissions", [GAUSSIAN_HMM.emissions, "autoregressive"])
def test_a_batch_equals_its_sequences(monkeypatch, emissions):
    monkeypatch.setattr(offline, "_BLOCK_ENTRIES", 16)
    if emissions == "autoregressive":
        emissions = lk.Autoregressive(
            intercepts=[0, 1], coefficients=[[0.5], [0.2]], variances=[1, 2]
        )
    model = lk.HMM([0.3, 0.7], STICKY, emissions)
    rng = np.random.default_rng(1)
    sequences = [rng.normal(size=length) for length in (3, 0, 1, 30, 2, 2, 5, 0)]
    result = lk.filter_states(model, sequences, 2, predictive=True)
    parts = [lk.filter_states(model, sequence, predictive=True) for sequence in sequences]
    for name in ("probabilities", "log_likelihoods", "predictive_means", "pseudo_residuals"):
        expected = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_allclose(getattr(result, name), expected, rtol=1e-13)


def test_grouped_rows_keep_their_order_and_errors_name_the_sequence():
    frame = pd.DataFrame({"key": list("abab"), "x": [0.0, 3.0, 1.0, 4.0]})
    result = lk.filter_states(GAUSSIAN_HMM, frame, by="key")
    expected = lk.filter_states(GAUSSIAN_HMM, [3.0, 4.0])
    np.testing.assert_array_equal(result.probabilities[1::2], expected.probabilities)
    with pytest.raises(lk.ImpossibleError, match="sequence 1, step 1"):
        lk.filter_states(GAUSSIAN_HMM, frame, by="key", forbidden={3: [0, 1]})


def test_a_missing_value_scores_zero_and_has_no_residual():
    result = lk.filter_states(GAUSSIAN_HMM, [0.5, None], predictive=True)
    assert result.anomaly_scores[1] == pytest.approx(0, abs=1e-15)
    np.testing.assert_allclose(result.probabilities[1], result.probabilities[0] @ STICKY)
    assert np.isnan(result.pseudo_residuals).tolist() == [False, True]


def test_means_and_residuals_follow_their_definitions():
    x = np.array([0.3, 2.0, 7.0, -1.0, 1e6])
    result = lk.filter_states(GAUSSIAN_HMM, x, predictive=True)
    predicted = np.vstack([[0.5, 0.5], result.probabilities[:-1] @ STICKY])
    np.testing.assert_allclose(result.predictive_means, predicted @ [0, 3])
    cumulative = (predicted * stats.norm([0, 3], [1, 2]).cdf(x[:, None])).sum(axis=1)
    np.testing.assert_allclose(result.pseudo_residuals[:4], stats.norm.ppf(cumulative[:4]))
    assert result.pseudo_residuals[4] == pytest.approx(8.2, abs=0.02)


def test_a_count_takes_the_midpoint_and_states_may_share_emissions():
    model = lk.HMM([0.25, 0.75], STICKY, lk.Poisson([2]), columns=[0, 0])
    result = lk.filter_states(model, [0, 3], predictive=True)
    midpoints = stats.poisson(2).cdf([0, 3]) - stats.poisson(2).pmf([0, 3]) / 2
    np.testing.assert_allclose(result.pseudo_residuals, stats.norm.ppf(midpoints))
    np.testing.assert_allclose(result.predictive_means, 2)


def test_the_mean_of_angles_is_circular():
    model = lk.HMM([0.5, 0.5], STICKY, lk.VonMises([3.0, -3.0], [5, 5]))
    (mean,) = lk.filter_states(model, [3.1], predictive=True).predictive_means
    assert abs(mean) == pytest.approx(np.pi)


def test_residuals_of_a_sample_are_standard_normal():
    x = lk.sample(GAUSSIAN_HMM, 20_000, seed=0).observations
    residuals = lk.filter_states(GAUSSIAN_HMM, x, predictive=True).pseudo_residuals
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) < 0.03


def test_machine_temperatures_agree_with_hmmlearn(shared):
    hmm = pytest.importorskip("hmmlearn.hmm")
    path = shared / "data/series/machine_temperature_system_failure.csv"
    x = pd.read_csv(path)["value"].to_numpy()
    peer = hmm.GaussianHMM(3, random_state=0, n_iter=3).fit(x[:, None])
    result = lk.filter_states(lk.from_hmmlearn(peer), x)
    for stop in (1, 100, 4000, len(x)):
        log_likelihood, posteriors = peer.score_samples(x[:stop, None])
        np.testing.assert_allclose(result.probabilities[stop - 1], posteriors[-1], atol=1e-9)
        assert result.log_likelihoods[:stop].sum() == pytest.approx(log_likelihood, rel=1e-10)
