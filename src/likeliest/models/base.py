"""The abstract base of sequence models: the interface between a model and the decoders."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.immutable import Immutable
from likeliest.kernels.layouts import Block
from likeliest.models.description import ScoreDescription
from likeliest.models.trellis import Trellis
from likeliest.observations.conversion import as_sequence, get_identity_rows
from likeliest.observations.covariates import convert_with_covariates
from likeliest.observations.frames import as_frame
from likeliest.observations.schema import UNKNOWN_SCHEMA, ObservationSchema, Values
from likeliest.runtime.cost_model import MAX_BLOCK_BYTES, MAX_CYCLES_PER_CALL

# The decoder's own memory for one state at one step: a uint16 backpointer, and some overhead.
_DECODER_BYTES_PER_STATE = 3


class StateMapper(Protocol):
    """Maps the internal states of one sequence to the model's states, in step order."""

    def record_observations(self, values: Values) -> None:
        """Record the next observations, after the decoder has accepted them."""

    def map_states(self, states: IntArray, *, final: bool) -> NDArray[Any]:
        """Map the internal states of the oldest pending steps. ``states`` may be overwritten.

        If ``final``, those steps are committed, and the next call starts after them.
        """

    def get_state(self) -> dict[str, Any]:
        """Return a copy of the mapper's state as plain data, for a stream checkpoint."""

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore a result of ``get_state`` into a new mapper of an equal model."""


class Model(Immutable):
    """The abstract base of the models that decoders and forward-backward take.

    A model turns a block of observations into a block of log-scores. It is immutable, so threads
    and streams can share it. ``copy.replace(model, name=value)`` constructs a copy with some
    constructor arguments changed, and a pickle holds only the constructor arguments.

    Attributes:
        states: The names of the states, or None if they have only indices.
        feature_names: The names of the data frame columns that hold an observation, or None.
        observation_ndim: 0 if an observation is a scalar, and 1 if it is a vector.
        context_length: The number of earlier observations on which a step's scores depend.
        is_thread_safe: Whether ``score_block`` may run on a worker thread. It is false if scoring
            calls a user's function.
        is_locally_normalized: Every step adds a log-probability, and the model implements
            ``score_unnormalized_block``.
        shared_table: A precomputed score table that blocks refer to without copying, or None.
    """

    states: tuple[Hashable, ...] | None = None
    feature_names: tuple[Hashable, ...] | None = None
    observation_ndim = 1
    context_length = 0
    is_thread_safe = True
    is_locally_normalized = False
    shared_table: FloatArray | None = None

    @property
    @abstractmethod
    def trellis(self) -> Trellis:
        """The model's transition source."""

    @abstractmethod
    def score_block(self, values: Values, step: int, context: Any) -> Block:
        """Compute the transitions and the emission log-scores of consecutive steps.

        Args:
            values: The observations, as a slice of a result of ``convert_observations``.
            step: The index of the first observation within its sequence.
            context: The result of ``update_context`` for the earlier observations, or None at the
                start of a sequence.

        Raises:
            ObservationError: An observation is invalid. The error's ``step`` indexes ``values``.
        """

    @abstractmethod
    def estimate_step_bytes(self) -> int:
        """Estimate the memory that ``score_block`` allocates for each step."""

    @abstractmethod
    def resolve_states(self, states: Iterable[Any], observation: Any) -> list[int]:
        """Return the columns of ``expand_block`` that hold ``states`` at a step.

        Raises:
            UnknownStateError: A value in ``states`` denotes no state of the model, or several.
        """

    @abstractmethod
    def expand_block(self, block: Block) -> Block:
        """Return an equivalent block with a writable ``(steps, states)`` score table."""

    @property
    def names(self) -> Any:
        """The object with which a ``Path`` converts state indices to labels."""
        return self.states

    @property
    def observation_schema(self) -> ObservationSchema:
        """The form of one observation, by which containers are interpreted."""
        return UNKNOWN_SCHEMA

    def select_schema(self, column_names: Sequence[Hashable]) -> ObservationSchema:
        """Return the schema by which to read a data frame that has these columns."""
        return self.observation_schema

    def convert_observations(self, observations: Any, /) -> Values:
        """Convert one sequence, in any supported container, to the input of ``score_block``."""
        if type(observations) is not list and (frame := as_frame(observations)) is not None:
            return as_sequence(frame, self.select_schema(frame.column_names))
        return as_sequence(observations, self.observation_schema)

    def describe_scores(self) -> ScoreDescription | None:
        """Describe the scores of numeric observations as arrays, if that is possible."""
        return None

    def convert_sequence(self, observations: Any, covariates: Any) -> Values:
        """Convert one sequence together with a call's argument ``covariates``, or None."""
        if covariates is None:
            return self.convert_observations(observations)
        return convert_with_covariates(observations, covariates, self.observation_schema)

    def check_batch(self, lengths: IntArray) -> None:
        """Raise ValueError if the model is ambiguous for a batch of sequences of these lengths."""

    def update_context(self, values: Values, context: Any) -> Any:
        """Return the context of the step after ``values``, which must be valid observations."""
        return None

    def reset_context(self, block: Block, starts: IntArray) -> None:
        """Rescore a block of concatenated sequences, in place, with no context at ``starts``."""

    def score_unnormalized_block(self, values: Values, starts: IntArray) -> Block:
        """Score concatenated sequences, and normalize only their first steps, at ``starts``.

        The block's transitions are ``UnnormalizedTransitions``, listed by source.
        """
        raise NotImplementedError

    def get_max_block_steps(self) -> int:
        """Return the most steps that one kernel call may take, within the time and byte limits."""
        decoder_bytes = _DECODER_BYTES_PER_STATE * self.trellis.padded_state_count
        step_count = min(
            MAX_BLOCK_BYTES / (self.estimate_step_bytes() + decoder_bytes),
            MAX_CYCLES_PER_CALL / self.trellis.step_cycles,
        )
        return max(int(step_count), 1)

    def get_max_state_count(self, values: Values) -> int:
        """Return the maximum number of model states at any step of ``values``."""
        return self.trellis.expansion.model_state_count

    def make_restart_block(self, block: Block, step_index: int) -> Block:
        """Return the block with step ``step_index`` scored as the first step of a sequence."""
        return block

    def make_sum_product_block(self, block: Block, is_first_step: bool) -> Block:
        """Return the block for the sum-product semiring, without any max-plus shortcut.

        ``is_first_step`` tells whether the block starts a sequence.
        """
        if self.trellis.is_pruned:
            return block._replace(transitions=self.trellis.unpruned_layout)
        return block

    def make_missing_block(self, block: Block) -> Block:
        """Return a block of one step, rescored as if its observation were missing."""
        zero_scores = np.zeros((1, block.score_table.shape[1]))
        return block._replace(score_table=zero_scores, row_indices=get_identity_rows(1))

    def make_state_mapper(self) -> StateMapper | None:
        """Make the mapper for one sequence; None if the internal states are the model's states."""
        return None
