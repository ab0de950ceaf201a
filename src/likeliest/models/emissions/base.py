"""The interface between an HMM and its emission distributions."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.immutable import Immutable
from likeliest.models.description import ScoreDescription
from likeliest.models.emissions.moments import convert_rows
from likeliest.models.emissions.presence import find_present_observations
from likeliest.models.emissions.transforms import Transform
from likeliest.observations.schema import ObservationSchema, Values


class CumulativeBounds(NamedTuple):
    """``P(X < x)`` and ``P(X <= x)``, each ``(steps, distributions, dimensions)``.

    They differ only at a value that has a positive probability, such as a count.
    """

    lower: FloatArray
    upper: FloatArray


class Emissions(Immutable):
    """The base of all emission distributions. Instances and their parameter arrays are immutable.

    A missing observation scores 0 in every state, and a partly missing vector is scored by the
    marginal distribution of its present components.

    Attributes:
        distribution_count: The number of distributions: one for each state, unless the model's
            ``columns`` makes states share them.
        dimensions: The number of values in one observation.
        observation_ndim: 0 if an observation is a scalar, 1 if it is a vector.
        context_length: The number of earlier observations on which a step's scores depend.
        is_thread_safe: Whether scoring may run on any thread. It is false for a user's code.
        shared_table: A precomputed score table that ``score_observations`` may return, or None.
        scratch_bytes: The memory that scoring needs for each step, beyond its result.
        feature_names: The names of the columns that the emissions select, or None.
    """

    distribution_count: int
    dimensions = 1
    observation_ndim = 0
    context_length = 0
    is_thread_safe = True
    shared_table: FloatArray | None = None
    scratch_bytes = 0
    feature_names: tuple[str, ...] | None = None

    @property
    def observation_schema(self) -> ObservationSchema:
        """The form of one observation, by which containers are converted."""
        return ObservationSchema(width=self.dimensions)

    def _copy_with(self, **attributes: Any) -> Self:
        """Copy with other attributes and no validation, which would dominate a small M-step."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), **attributes)
        return clone

    def as_argument(self) -> Any:
        """Return the ``emissions`` argument of an equal ``HMM``, in terms of public types only."""
        return self

    @abstractmethod
    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        """Return a ``(rows, distribution_count)`` table of log-scores, and each step's row index.

        An observation's scores must be bit-identical however the sequence is split into blocks.

        Args:
            values: The observations of one block.
            context: The result of ``update_context`` for the preceding observations, or None at
                the start of a sequence.

        Raises:
            ObservationError: An observation is invalid. ``step`` is its index in ``values``.
        """

    def describe_scores(self) -> ScoreDescription | None:
        """Describe the scores of numeric observations as arrays, if that is possible."""
        return None

    def update_context(self, values: Values, context: Any) -> Any:
        """Return the context that follows ``values``, which are valid and follow ``context``."""
        return None

    def truncate_context(self, row_indices: IntArray, length: int) -> IntArray:
        """Return the rows that some steps would have if only ``length`` observations preceded each.

        ``length`` is less than ``context_length``.
        """
        return row_indices

    def reset_context(self, row_indices: IntArray, sequence_starts: IntArray) -> None:
        """Correct ``row_indices`` in place, so that no context crosses a sequence's first step."""
        for offset in range(self.context_length):
            steps = sequence_starts[sequence_starts + offset < len(row_indices)] + offset
            row_indices[steps] = self.truncate_context(row_indices[steps], offset)

    def count_observations(self, values: Values) -> int:
        """Return the number of steps that have at least one value that is not missing."""
        return len(find_present_observations(values).steps)

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        """Draw one observation for each step t, from distribution ``emission_indices[t]``."""
        raise ModelError(f"cannot sample from {type(self).__name__} emissions, which only score")

    def select_states(self, indices: IntArray) -> Self:
        """Return the distributions at ``indices``, by indexing each array argument's first axis."""
        arguments = self.get_arguments()
        arrays = {
            name: value[indices]
            for name, value in arguments.items()
            if isinstance(value, np.ndarray) and value.ndim
        }
        return type(self)(**arguments | arrays)

    def _get_transforms(self) -> dict[str, Transform]:
        """Return the transform of each constructor argument that is fitted."""
        return {}

    def _iterate_parameters(self) -> Iterator[tuple[str, FloatArray, Transform]]:
        arguments = self.get_arguments()
        for name, transform in self._get_transforms().items():
            if arguments[name] is not None:
                yield name, arguments[name], transform

    def get_free_parameters(self) -> dict[str, float]:
        """Return the fitted parameters by name, transformed so that any real value is valid.

        A parameter on the boundary of its range, such as a probability of 0, is not free.

        Example:
            >>> lk.Poisson([0, 1]).get_free_parameters()
            {'log rates[1]': 0.0}
        """
        parameters = {}
        for name, array, transform in self._iterate_parameters():
            unconstrained = transform.unconstrain_array(array)
            for index in np.argwhere(transform.find_free_entries(array)).tolist():
                label = f"{transform.name}{name}{index or ''}"
                parameters[label] = float(unconstrained[tuple(index)])
        return parameters

    def with_free_parameters(self, vector: ArrayLike) -> Self:
        """Return a copy whose free parameters are ``vector``, in ``get_free_parameters`` order."""
        values = np.asarray(vector, np.float64)
        parameters = list(self._iterate_parameters())
        masks = [transform.find_free_entries(array) for _, array, transform in parameters]
        offsets = np.cumsum([0, *map(np.count_nonzero, masks)])
        if values.shape != (offsets[-1],):
            raise ValueError(
                f"vector has shape {values.shape}, but the {type(self).__name__} emissions have "
                f"{offsets[-1]} free parameters"
            )
        changes = {}
        for index, (name, array, transform) in enumerate(parameters):
            unconstrained = transform.unconstrain_array(array)
            unconstrained[masks[index]] = values[offsets[index] : offsets[index + 1]]
            changes[name] = transform.constrain_array(unconstrained)
        return type(self)(**self.get_arguments() | changes)

    @property
    def circular_dimensions(self) -> tuple[int, ...]:
        """The indices of the dimensions that are angles, whose means are directions."""
        return ()

    def _make_marginals(self) -> Any:
        """Return a SciPy distribution with ``(distributions, dimensions)`` parameters, or None."""
        return None

    def compute_means(self, values: Values, context: Any = None) -> FloatArray:
        """Return the ``(steps, distributions, dimensions)`` mean of each step, given those before.

        It is NaN where the family defines none, as for symbols. The result may be read-only.
        """
        shape = (self.distribution_count, self.dimensions)
        means = np.reshape(self.means, shape) if hasattr(self, "means") else np.full(shape, np.nan)
        return np.broadcast_to(means, (len(values), *shape))

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        """Evaluate each value's marginal distribution function, given the steps before it.

        The result is NaN for a missing value, and where the family defines none, as for symbols.
        """
        marginals = self._make_marginals()
        if marginals is None:
            undefined = np.full((len(values), self.distribution_count, self.dimensions), np.nan)
            return CumulativeBounds(undefined, undefined)
        rows = convert_rows(values, self.dimensions)[:, None]
        is_discrete = hasattr(marginals.dist, "pmf")
        with np.errstate(divide="ignore"):  # for a point mass
            upper = marginals.cdf(rows)
            return CumulativeBounds(marginals.cdf(rows - 1) if is_discrete else upper, upper)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.distribution_count} states>"
