"""A family needs only its own module and one registry line. This module defines such a family."""

import json
import subprocess
import sys

import numpy as np
import pytest
from msgspec import field

import likeliest as lk
from likeliest.models import validation
from likeliest.models.emissions import moments, registry
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import (
    Dataset,
    EmissionUpdate,
    Estimator,
    divide_by_weights,
)
from likeliest.models.emissions.family import EmissionFamily, Initializer
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.observations.conversion import get_identity_rows


class HalfNormal(Emissions):
    def __init__(self, scales):
        self.scales = validation.as_float_array(scales, "scales", 1)
        self.distribution_count = len(self.scales)

    def get_arguments(self):
        return {"scales": self.scales}

    def score_observations(self, values, context):
        rows = moments.as_float_rows(values, 1)
        scores = np.log(np.sqrt(2 / np.pi) / self.scales) - (rows / self.scales) ** 2 / 2
        return np.where(np.isnan(rows), 0, scores), get_identity_rows(len(rows))


class HalfNormalSchema(EmissionSchema, tag="half-normal"):
    scales: Numbers = field(name="sigma")

    @classmethod
    def from_emissions(cls, emissions):
        return cls(emissions.scales)

    def to_emissions(self):
        return HalfNormal(self.scales)


class HalfNormalEstimator(Estimator):
    def make_dataset(self, emissions, values, sequence_starts):
        rows = moments.as_float_rows(values, 1)
        return Dataset(values=rows, observation_count=moments.count_present_rows(rows))

    def compute_statistics(self, emissions, dataset, steps, occupancy):
        centers = np.zeros((emissions.distribution_count, 1))
        return moments.compute_moments(dataset.values[steps], occupancy, centers)

    def update_emissions(self, emissions, dataset, statistics, smoothing):
        weights, _, square_sums = statistics[..., 0]
        variances = divide_by_weights(square_sums, weights, emissions.scales**2)
        return EmissionUpdate(HalfNormal(np.sqrt(variances)))

    def count_parameters(self, emissions):
        return emissions.distribution_count


class HalfNormalInitializer(Initializer):
    def make_pooled_emissions(self, values, options):
        return HalfNormal(np.ones(options.state_count))

    def compute_sort_keys(self, emissions):
        return emissions.scales


FAMILY = EmissionFamily(
    emissions_class=HalfNormal,
    schema_class=HalfNormalSchema,
    make_estimator=lambda emissions: HalfNormalEstimator(),
    initializer=HalfNormalInitializer(),
    displayed_parameters=("scales",),
)


def test_registered_family_is_fitted_saved_loaded_decoded_and_shown(monkeypatch, tmp_path, cli):
    monkeypatch.setitem(registry.NAMED_FAMILIES, "half-normal", f"{__name__}:FAMILY")
    states = np.tile(np.repeat([1, 0], 100), 10)
    x = abs(np.random.default_rng(0).normal(0, np.array([1, 10])[states]))
    x[5] = np.nan

    fit = lk.fit_hmm(x, 2, "half-normal", restarts=2)
    assert (fit.converged, fit.parameters, fit.observations) == (True, 5, len(x) - 1)
    np.testing.assert_allclose(fit.model.emissions.scales, [1, 10], rtol=0.1)

    path = tmp_path / "model.json"
    lk.save(fit.model, path)
    document = json.loads(path.read_text())
    assert document["likeliest"] == 2
    assert document["emissions"] == {
        "kind": "half-normal",
        "sigma": fit.model.emissions.scales.tolist(),
    }
    assert (lk.decode(lk.load(path), x).states == states).mean() > 0.98
    status, output, _ = cli("show", path)
    assert status == 0
    assert "scales" in output


def test_family_names_are_listed_without_importing_numpy_or_numba():
    code = (
        "import sys; from likeliest.models.emissions.registry import get_family_names; "
        "assert 'gaussian' in get_family_names(); print({'numpy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", registry.get_family_names())
def test_named_family_fits_its_registered_class(name):
    special_data = {"bernoulli": [0, 1, 1, 0], "multinomial": np.array([[0, 1], [5, 7], [1, 0]])}
    x = special_data.get(name, [0, 1, 5, 6, 1, 0])
    model = lk.fit_hmm(x, 2, name, restarts=1, iterations=1).model
    assert type(model.emissions) is registry.get_family(name).emissions_class
    parameters = registry.get_displayed_parameters(model.emissions)
    assert {len(array) for array in parameters.values()} == {2}


def test_subclass_does_not_inherit_a_family(tmp_path):
    class ShiftedPoisson(lk.Poisson):
        pass

    with pytest.raises(lk.ModelError, match="cannot save ShiftedPoisson emissions"):
        lk.save(lk.HMM([1], [[1]], ShiftedPoisson([1])), tmp_path / "model.json")
