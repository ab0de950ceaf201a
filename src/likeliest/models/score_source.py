"""A chunk of observations, bound to a model and scored block by block on demand."""

from typing import Any

from likeliest.errors import ObservationError
from likeliest.kernels.layouts import Block
from likeliest.models.base import Model
from likeliest.models.constraints import Constraint, make_constraints
from likeliest.observations.schema import Values


class ScoreSource:
    """The scores of consecutive steps of one sequence.

    Methods take indices into ``values``. The errors that they raise count steps from the start of
    the sequence.

    Attributes:
        model: The model that scores the observations.
        values: The converted observations.
        first_step: The index of ``values[0]`` within its sequence.
        step_count: The number of observations.
        context: The model's summary of the observations before ``first_step``, or None.
        constraints: What excludes states at some of the steps.
    """

    __slots__ = ("constraints", "context", "first_step", "model", "step_count", "values")

    def __init__(
        self, model: Model, values: Values, first_step: int = 0, context: Any = None
    ) -> None:
        self.model = model
        self.values = values
        self.first_step = first_step
        self.step_count = len(values)
        self.context = context
        self.constraints: tuple[Constraint, ...] = ()

    def set_constraints(self, allowed: Any, forbidden: Any) -> None:
        """Validate and apply the arguments of those names. Either may be None."""
        self.constraints = make_constraints(self.model, self.values, allowed, forbidden)

    def score_block(self, start: int, stop: int) -> Block:
        """Score ``values[start:stop]``, with the constraints applied."""
        model = self.model
        values = self.values
        context = self.context
        if start and model.context_length:
            context_start = max(start - model.context_length, 0)
            try:
                context = model.update_context(values[context_start:start], context)
            except ObservationError as error:
                raise error.relocate(self.first_step + context_start) from None
        if stop - start < self.step_count:
            values = values[start:stop]
        try:
            block = model.score_block(values, self.first_step + start, context)
            return self._apply_constraints(block, start) if self.constraints else block
        except ObservationError as error:
            raise error.relocate(self.first_step + start) from None

    def _apply_constraints(self, block: Block, start: int) -> Block:
        stop = start + len(block.row_indices)
        if any(constraint.affects_steps(start, stop) for constraint in self.constraints):
            block = self.model.expand_block(block)
            for constraint in self.constraints:
                constraint.mask_scores(block.score_table, start)
        return block

    def make_missing_block(self, index: int) -> Block:
        """Score one step as if its observation were missing, but with its constraints."""
        unconstrained = ScoreSource(self.model, self.values, self.first_step, self.context)
        block = self.model.make_missing_block(unconstrained.score_block(index, index + 1))
        return self._apply_constraints(block, index)
