"""A conditional random field as a scikit-learn estimator."""

from typing import Any, Literal, Self

from likeliest.api.fit import fit_crf
from likeliest.observations.frames import is_frame
from likeliest.sklearn.base import SequenceEstimator
from likeliest.training.results import Fit


class CRFEstimator(SequenceEstimator):
    """Fits a CRF by ``fit_crf``, whose arguments the parameters are.

    ``X`` is a list of sequences, which cross-validation keeps whole; or the rows of an array or a
    data frame, which are one sequence unless ``by`` or ``lengths`` splits them. ``y`` has the same
    structure.

    Args:
        by: The column or columns of a data frame that identify each row's sequence.

    Example:
        >>> from likeliest.sklearn import CRFEstimator
        >>> tagger = CRFEstimator().fit([[["the"], ["dog"]]], [["DET", "NOUN"]])
        >>> tagger.predict([[["the"], ["cat"]]])[0].tolist()
        ['DET', 'NOUN']
    """

    def __init__(
        self,
        *,
        by: Any = None,
        order: int = 1,
        l1: float = 0.0,
        l2: float = 1.0,
        constraints: Literal["bio", "bioes"] | None = None,
        iterations: int = 1000,
        tolerance: float = 1e-5,
        threads: int | None = None,
    ) -> None:
        self.by = by
        self.order = order
        self.l1 = l1
        self.l2 = l2
        self.constraints = constraints
        self.iterations = iterations
        self.tolerance = tolerance
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _fit_model(self, observations: Any, labels: Any, **options: Any) -> Fit[Any]:
        is_table = is_frame(observations) or getattr(observations, "ndim", 0) == 2
        if is_table and options["lengths"] is None and self.by is None:
            options["lengths"] = [len(observations)]
        return fit_crf(observations, labels, **self.get_params(deep=False), **options)

    def fit(self, X: Any, y: Any, *, lengths: Any = None) -> Self:
        """Fit the model to the features ``X`` and the labels ``y``."""
        if y is None:
            raise ValueError("y is None, but a CRF needs a label for each step")
        return self._fit(X, y, lengths=lengths)

    def score(self, X: Any, y: Any, *, lengths: Any = None) -> float:
        """Return the fraction of the steps whose label is predicted correctly."""
        return self._compute_accuracy(X, y, lengths)
