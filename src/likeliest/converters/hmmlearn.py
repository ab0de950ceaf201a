"""Conversion of hmmlearn's models. hmmlearn itself is not imported."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from likeliest.errors import ModelError
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.categorical import Categorical
from likeliest.models.emissions.gaussian import Gaussian
from likeliest.models.emissions.gaussian_mixture import GaussianMixture
from likeliest.models.emissions.multinomial import Multinomial
from likeliest.models.emissions.poisson import Poisson
from likeliest.models.emissions.tied_gaussian import TiedGaussian
from likeliest.models.markov import HMM


def _convert_categorical(model: Any) -> Emissions:
    return Categorical(model.emissionprob_)


def _convert_gaussian(model: Any) -> Emissions:
    means = np.asarray(model.means_)
    # The public ``covars_`` has the wrong shape for a fitted spherical model.
    covariances = np.asarray(model._covars_)
    if model.covariance_type == "spherical":
        covariances = covariances.reshape(len(means), -1)[:, 0]
    elif model.covariance_type == "tied":
        return TiedGaussian(means, covariances)
    return Gaussian(means, covariances)


def _convert_mixture(model: Any) -> Emissions:
    covariances = np.asarray(model.covars_)
    if model.covariance_type == "tied":
        covariances = np.repeat(covariances[:, None], model.n_mix, axis=1)
    return GaussianMixture(model.weights_, model.means_, covariances)


def _convert_multinomial(model: Any) -> Emissions:
    # After a fit, ``n_trials`` may hold the total of each training row.
    totals = np.unique(model.n_trials).tolist()
    is_constant = len(totals) == 1 and totals[0] is not None
    return Multinomial(model.emissionprob_, int(totals[0]) if is_constant else None)


def _convert_poisson(model: Any) -> Emissions:
    rates = np.asarray(model.lambdas_)
    return Poisson(rates[:, 0] if rates.shape[1] == 1 else rates)


_EMISSION_CONVERTERS: dict[str, Callable[[Any], Emissions]] = {
    "CategoricalHMM": _convert_categorical,
    "GaussianHMM": _convert_gaussian,
    "GMMHMM": _convert_mixture,
    "MultinomialHMM": _convert_multinomial,
    "PoissonHMM": _convert_poisson,
}


def _select_converter(model: Any) -> Callable[[Any], Emissions]:
    class_name = type(model).__name__
    supported = ", ".join(_EMISSION_CONVERTERS)
    for cls in type(model).__mro__:
        if cls.__name__ in _EMISSION_CONVERTERS and cls.__module__.startswith("hmmlearn"):
            return _EMISSION_CONVERTERS[cls.__name__]
        if not {"_compute_log_likelihood", "_compute_likelihood"}.isdisjoint(vars(cls)):
            break  # The subclass defines its own emission probabilities.
    raise ModelError(f"{class_name} is not one of hmmlearn's {supported}")


def from_hmmlearn(model: Any) -> HMM:
    """Convert one of hmmlearn's models.

    It takes a ``CategoricalHMM``, ``GaussianHMM``, ``GMMHMM``, ``MultinomialHMM`` or
    ``PoissonHMM``. A mixture's tied covariance is copied to each component, so a later ``fit``
    estimates the copies separately.

    Raises:
        ModelError: The model is of another class, overrides the emission probabilities, or has not
            been fitted.

    Warns:
        UserWarning: The model has ``algorithm="map"``, so its ``predict`` differs from ``decode``.
    """
    convert_emissions = _select_converter(model)
    try:
        hmm = HMM(model.startprob_, model.transmat_, convert_emissions(model))
    except AttributeError as error:
        raise ModelError(f"the model has no {error.name}; fit it first") from None
    if model.algorithm == "map":
        warnings.warn(
            'the hmmlearn model has algorithm="map", but decode returns the Viterbi path; for the '
            "labels of its predict, use posteriors(model, x).argmax(axis=1)",
            stacklevel=2,
        )
    return hmm
