import cloudpickle
import numpy as np
import pytest

import likeliest as lk
from tests.cluster.local_cluster import MODEL, SEQUENCES


@pytest.mark.parametrize(
    "emissions",
    [lk.Poisson([1, 5]), lk.NegativeBinomial([1, 5], [0.5, 0.5]), lk.Gaussian([1, 5], [4, 4])],
)
def test_baum_welch_equals_the_local_result(client, data_directory, emissions):
    initial_model = MODEL.with_emissions(emissions)
    expected = lk.fit(initial_model, SEQUENCES, 4)
    for data in (SEQUENCES, data_directory):
        actual = lk.fit(initial_model, data, 4, client=client)
        np.testing.assert_allclose(
            [*actual.history, actual.bic], [*expected.history, expected.bic], rtol=1e-10
        )
        np.testing.assert_allclose(
            actual.model.emissions.means, expected.model.emissions.means, rtol=1e-9
        )
    with pytest.raises(lk.ObservationError, match="sequence 12, step 1"):
        lk.fit(initial_model, [*SEQUENCES, [1, np.inf]], client=client)


@pytest.mark.parametrize(
    "emissions",
    [
        MODEL.emissions,
        lk.Gaussian([1, 5], [4, 4]),
        lk.Gamma([2, 9], [1, 1], [0.1, 0.1]),
        lk.Categorical(np.full((2, 40), 1 / 40)),
    ],
)
@pytest.mark.parametrize("has_durations", [False, True])
def test_a_partition_can_move_to_another_worker_between_iterations(emissions, has_durations):
    model = MODEL.with_emissions(emissions)
    if has_durations:
        model = lk.HSMM([0.5, 0.5], [[0, 1], [1, 0]], emissions, lk.Poisson([9, 9]))
    backend = lk.fit(model, SEQUENCES, 2)._backend
    parameters = backend.get_parameters(model)
    moved_backend = cloudpickle.loads(cloudpickle.dumps(backend))
    expected = backend.compute_log_likelihood(parameters)
    assert moved_backend.compute_log_likelihood(parameters) == pytest.approx(expected)
