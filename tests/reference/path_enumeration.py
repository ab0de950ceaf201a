"""Results computed from the score of every state path, and their comparison with the library's."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

import likeliest as lk


def check_against_enumeration(
    model, observations, score_path: Callable[[tuple[int, ...]], float], **options
):
    """Assert that the path, the likelihood and the posteriors equal those of all paths' scores."""
    paths = list(product(range(model.size), repeat=len(observations)))
    with np.errstate(divide="ignore"):
        scores = np.array(list(map(score_path, paths)))
    total = logsumexp(scores)
    assert lk.log_likelihood(model, observations, **options) == pytest.approx(total, rel=1e-10)
    if total == -np.inf:
        with pytest.raises(lk.ImpossibleError):
            lk.decode(model, observations, **options)
        return
    path = lk.decode(model, observations, **options)
    assert path.score == pytest.approx(scores.max(), rel=1e-10)
    assert scores[paths.index(tuple(path.states))] == pytest.approx(scores.max(), rel=1e-10)
    expected = np.einsum("p,pts->ts", np.exp(scores - total), np.eye(model.size)[paths])
    np.testing.assert_allclose(lk.posteriors(model, observations, **options), expected, atol=1e-9)
    np.testing.assert_allclose(
        lk.confidence(model, observations, path, **options),
        expected[np.arange(len(expected)), path.states],
        atol=1e-9,
    )
