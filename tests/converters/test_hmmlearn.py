import numpy as np
import pandas as pd
import pytest

import likeliest as lk

hmmlearn = pytest.importorskip("hmmlearn.hmm")

TRANSITIONS = [[0.9, 0.1], [0.2, 0.8]]
GAUSSIAN = lk.Gaussian([[0, 1], [3, 5]], [[1, 2], [0.5, 1]])
TRUE_EMISSIONS = {
    "CategoricalHMM": lk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]),
    "PoissonHMM": lk.Poisson([[1, 9], [5, 3]]),
    "GaussianHMM": GAUSSIAN,
    "GMMHMM": GAUSSIAN,
    "MultinomialHMM": lk.Multinomial([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], 5),
}
LENGTHS = [2000, 7, 993]


def sample_observations(class_name):
    model = lk.HMM([1, 0], TRANSITIONS, TRUE_EMISSIONS[class_name])
    return lk.sample(model, sum(LENGTHS), 0).observations.reshape(sum(LENGTHS), -1)


def fit_peer(class_name, covariance_type, x, lengths=None):
    """Run three iterations, and configure further ones to be maximum likelihood without priors."""
    options = {"covariance_type": covariance_type} if covariance_type else {}
    options |= {"GaussianHMM": {"covars_prior": 0}, "GMMHMM": {"n_mix": 2}}.get(class_name, {})
    peer = getattr(hmmlearn, class_name)(3, n_iter=3, tol=-np.inf, random_state=0, **options)
    peer.fit(x, lengths)
    peer.init_params = ""
    return peer


@pytest.mark.parametrize(
    ("class_name", "covariance_type"),
    [
        ("CategoricalHMM", None),
        ("PoissonHMM", None),
        ("MultinomialHMM", None),
        *(
            (class_name, covariance_type)
            for class_name in ("GaussianHMM", "GMMHMM")
            for covariance_type in ("diag", "spherical", "full", "tied")
        ),
    ],
)
def test_converted_model_scores_decodes_and_fits_as_in_hmmlearn(class_name, covariance_type):
    x = sample_observations(class_name)
    peer = fit_peer(class_name, covariance_type, x, LENGTHS)
    model = lk.from_hmmlearn(peer)
    log_likelihood = lk.log_likelihood(model, x, lengths=LENGTHS)
    assert log_likelihood == pytest.approx(peer.score(x, LENGTHS), rel=1e-10)
    np.testing.assert_allclose(
        lk.posteriors(model, x, lengths=LENGTHS), peer.predict_proba(x, LENGTHS), atol=1e-8
    )
    score, states = peer.decode(x)
    assert lk.decode(model, x).score == pytest.approx(score, rel=1e-10)
    assert lk.decode(model, x, allowed=np.eye(3, dtype=bool)[states]).score == pytest.approx(score)
    if (class_name, covariance_type) == ("GMMHMM", "tied"):
        return

    # hmmlearn computes a mixture's variances about the previous iteration's means.
    is_mixture = class_name == "GMMHMM"
    iterations = peer.n_iter = peer.monitor_.n_iter = 1 if is_mixture else 5
    fit = lk.fit(model, x, iterations, 0, lengths=LENGTHS, start="mle")
    expected = lk.from_hmmlearn(peer.fit(x, LENGTHS))
    np.testing.assert_allclose(fit.history, list(peer.monitor_.history)[-iterations:], rtol=1e-10)
    np.testing.assert_allclose(fit.model.start, expected.start, atol=1e-8)
    np.testing.assert_allclose(fit.model.transitions, expected.transitions, atol=1e-8)
    for name, value in expected.emissions.get_arguments().items():
        if isinstance(value, np.ndarray) and not (is_mixture and name == "variances"):
            np.testing.assert_allclose(getattr(fit.model.emissions, name), value, atol=1e-8)


def test_map_algorithm_is_converted_with_a_warning_that_gives_the_equivalent():
    x = sample_observations("CategoricalHMM")
    peer = fit_peer("CategoricalHMM", None, x)
    peer.algorithm = "map"
    with pytest.warns(UserWarning, match=r'algorithm="map".*posteriors\(model, x\).argmax'):
        model = lk.from_hmmlearn(peer)
    np.testing.assert_array_equal(lk.posteriors(model, x).argmax(axis=1), peer.predict(x))


@pytest.mark.parametrize("method_name", ["_compute_log_likelihood", "_compute_likelihood"])
def test_subclass_with_other_emissions_is_rejected(method_name):
    subclass = type("CustomHMM", (hmmlearn.PoissonHMM,), {method_name: lambda self, x: x})
    with pytest.raises(lk.ModelError, match="CustomHMM is not one of hmmlearn's"):
        lk.from_hmmlearn(subclass())


def test_unfitted_model_is_rejected():
    with pytest.raises(lk.ModelError, match="no startprob_; fit it first"):
        lk.from_hmmlearn(hmmlearn.PoissonHMM())


def test_converted_models_decode_real_series_as_in_hmmlearn(shared):
    prices = pd.read_csv(shared / "data/series/sp500.csv")[["Close", "Volume"]]
    counts = pd.read_csv(shared / "data/series/earthquakes.csv").iloc[:, [-1]].to_numpy()
    returns = 100 * np.diff(np.log(prices.to_numpy()), axis=0)
    for class_name, covariance_type, x in (
        ("GaussianHMM", "full", returns),
        ("GMMHMM", "diag", returns),
        ("PoissonHMM", None, counts),
    ):
        peer = fit_peer(class_name, covariance_type, x)
        score, states = peer.decode(x)
        path = lk.decode(lk.from_hmmlearn(peer), x)
        assert path.score == pytest.approx(score, rel=1e-10)
        assert path.states.tolist() == states.tolist()
