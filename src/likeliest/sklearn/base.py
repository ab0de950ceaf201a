"""What the scikit-learn estimators share: prediction and scoring with a fitted model."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from likeliest.api.decode import decode_many
from likeliest.api.posteriors import posteriors
from likeliest.observations.batches import as_sequence_or_batch
from likeliest.observations.covariate_batches import convert_batch
from likeliest.observations.labels import UNLABELLED, concatenate_labels
from likeliest.observations.missing import is_missing
from likeliest.observations.sequences import Sequences
from likeliest.training.results import Fit


def _reject_sparse(observations: Any) -> None:
    if issparse(observations):
        raise TypeError(
            "X is a sparse matrix; pass a dense array, or for a CRF the dicts of features"
        )


class SequenceEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """The base of estimators whose ``X`` is a list of sequences, or the rows of one table.

    Attributes:
        model_: The fitted model.
        result_: The ``Fit`` that holds it.
        classes_: The name of each state, in the order of the columns of ``predict_proba``.
    """

    by: Any
    threads: int | None

    @abstractmethod
    def _fit_model(self, observations: Any, labels: Any, **options: Any) -> Fit[Any]:
        """Fit a model with this estimator's parameters."""

    def _fit(self, observations: Any, labels: Any, **options: Any) -> Self:
        _reject_sparse(observations)
        self.result_ = self._fit_model(observations, labels, **options)
        self.model_ = model = self.result_.model
        names = list(model.states or range(model.size))
        has_one_type = len(set(map(type, names))) == 1 and np.isscalar(names[0])
        self.classes_ = np.array(names) if has_one_type else np.fromiter(names, object)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.one_d_array = True
        tags.input_tags.three_d_array = True
        return tags

    def _convert_batch(self, observations: Any, lengths: Any) -> Sequences:
        check_is_fitted(self)
        _reject_sparse(observations)
        return convert_batch(
            as_sequence_or_batch, observations, lengths, self.model_, self.by, None
        )

    def _decode_steps(self, batch: Sequences) -> NDArray[Any]:
        """Return the state indices of the concatenated steps."""
        return decode_many(self.model_, batch, self.threads).joined()

    def _split_results(self, row_results: NDArray[Any], batch: Sequences, lengths: Any) -> Any:
        """Give a result for each of the input's rows the structure of the input."""
        is_split = lengths is not None or self.by is not None
        if batch.is_single or (is_split and not batch.is_padded):
            return row_results
        return np.split(row_results, batch.get_offsets()[1:-1])

    def predict(self, X: Any, *, lengths: Any = None) -> Any:
        """Return the most probable path: a label for each row, or an array for each sequence."""
        batch = self._convert_batch(X, lengths)
        states = batch.restore_row_order(self._decode_steps(batch))
        return self._split_results(self.classes_[states], batch, lengths)

    def predict_proba(self, X: Any, *, lengths: Any = None) -> Any:
        """Return the ``(rows, states)`` posteriors, or such an array for each sequence."""
        batch = self._convert_batch(X, lengths)
        probabilities = posteriors(self.model_, X, self.threads, lengths=lengths, by=self.by)
        return self._split_results(probabilities, batch, lengths)

    def _compute_accuracy(self, observations: Any, labels: Any, lengths: Any) -> float:
        """Return the fraction of the labelled steps that are predicted correctly."""
        batch = self._convert_batch(observations, lengths)
        step_labels = concatenate_labels(labels, batch, "y")
        is_labelled = np.array([not is_missing(label) for label in step_labels], bool)
        if not is_labelled.any():
            raise ValueError("y has no label to score")
        index_by_name = {name: index for index, name in enumerate(self.classes_.tolist())}
        expected = np.array([index_by_name.get(label, UNLABELLED) for label in step_labels])
        return float((self._decode_steps(batch) == expected)[is_labelled].mean())
