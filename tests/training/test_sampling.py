import numpy as np
import pytest
from scipy import stats

import likeliest as lk


def test_sample_follows_higher_order_transitions_and_scipy_emissions():
    repeat_oldest_state = lk.HigherOrder([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    start = [[1, 0], [[0, 1], [0, 1]]]
    model = lk.HMM(start, repeat_oldest_state, [stats.uniform(0, 1), stats.uniform(5, 1)])
    x, states = lk.sample(model, 5, 0)
    assert states.tolist() == (x > 2).tolist() == [0, 1, 0, 1, 0]


def test_sample_follows_varying_transitions():
    transitions = lk.Varying(lambda step: np.eye(2)[::-1] if step == 2 else np.eye(2))
    model = lk.HMM([1, 0], transitions, lk.Poisson([1, 2]))
    assert lk.sample(model, 5, 0).states.tolist() == [0, 0, 0, 1, 1]


def test_only_a_generative_model_is_sampled():
    model = lk.HMM([1], [[1]], np.negative)
    with pytest.raises(lk.ModelError, match="cannot sample from Function emissions"):
        lk.sample(model, 2)
    with pytest.raises(TypeError, match=r"\.model"):
        lk.sample(lk.Fit(model, [], True, 0.0, 0, 0), 2)
