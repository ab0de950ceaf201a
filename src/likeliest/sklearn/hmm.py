"""A hidden Markov model as a scikit-learn estimator."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

from likeliest.api.fit import fit_hmm
from likeliest.api.posteriors import log_likelihood
from likeliest.sklearn.base import SequenceEstimator
from likeliest.training.options import TOLERANCE
from likeliest.training.results import Fit


class HMMEstimator(SequenceEstimator):
    """Fits an HMM by ``fit_hmm``, whose arguments the parameters are.

    ``X`` is a list of sequences, which cross-validation keeps whole; or the rows of an array or a
    data frame, which are one sequence unless ``by`` or ``lengths`` splits them.

    Args:
        states: The number of states, or their names. By default, the distinct labels in ``y``, or
            2 without ``y``.
        by: The column or columns of a data frame that identify each row's sequence.
        covariates: The names of the data frame's columns on which the transitions depend.

    Example:
        >>> from likeliest.sklearn import HMMEstimator
        >>> HMMEstimator(2, "poisson").fit_predict([0, 1, 0, 1, 20, 22, 18]).tolist()
        [0, 0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        states: int | Iterable[Hashable] | None = None,
        emissions: str | Mapping[Any, str] = "gaussian",
        *,
        by: Any = None,
        covariates: Sequence[str] | None = None,
        durations: str | None = None,
        min_duration: int = 1,
        max_duration: int | None = None,
        order: int = 1,
        context: int = 0,
        components: int = 2,
        start: str = "bounded",
        smoothing: float | None = None,
        priors: Mapping[str, Any] | None = None,
        restarts: int = 8,
        seed: int = 0,
        iterations: int = 200,
        tolerance: float = TOLERANCE,
        threads: int | None = None,
    ) -> None:
        self.states = states
        self.emissions = emissions
        self.by = by
        self.covariates = covariates
        self.durations = durations
        self.min_duration = min_duration
        self.max_duration = max_duration
        self.order = order
        self.context = context
        self.components = components
        self.start = start
        self.smoothing = smoothing
        self.priors = priors
        self.restarts = restarts
        self.seed = seed
        self.iterations = iterations
        self.tolerance = tolerance
        self.threads = threads

    def _fit_model(self, observations: Any, labels: Any, **options: Any) -> Fit[Any]:
        parameters = self.get_params(deep=False)
        if self.states is None and labels is None:
            parameters["states"] = 2
        return fit_hmm(observations, labels=labels, **parameters, **options)

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, given any known labels ``y`` and a weight for each sequence."""
        return self._fit(X, y, lengths=lengths, sample_weight=sample_weight)

    def fit_predict(self, X: Any, y: Any = None, *, lengths: Any = None) -> Any:
        """Fit the model, and return ``predict`` of the same data."""
        return self.fit(X, y, lengths=lengths).predict(X, lengths=lengths)

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """Return the log-likelihood per step or, given ``y``, the accuracy over its labels."""
        if y is not None:
            return self._compute_accuracy(X, y, lengths)
        step_count = int(self._convert_batch(X, lengths).lengths.sum())
        total = log_likelihood(self.model_, X, self.threads, lengths=lengths, by=self.by)
        return float(total) / max(step_count, 1)
