"""``decode --on-invalid missing``: replaces invalid observations, and reports them."""

from collections.abc import Callable
from typing import Any

import click
import numpy as np

from likeliest.errors import ObservationError
from likeliest.io.chunk import Chunk
from likeliest.io.tables.field_parsers import UNREADABLE_NUMBER
from likeliest.models.base import Model
from likeliest.observations.conversion import DNA
from likeliest.observations.covariates import get_observations

_MAX_REPORTED_COUNT = 10
# After an error, observations are checked this many at a time, so that the time stays linear.
_WINDOW_STEPS = 256


class InvalidValueReplacer:
    """Makes the observations that a model rejects missing, and counts their rows."""

    def __init__(self, model: Model, print_message: Callable[[str], None]) -> None:
        self._model = model
        self._print_message = print_message
        self._row_count = 0

    def replace_values(self, chunk: Chunk) -> None:
        """Change ``chunk.values`` in place. In a vector, the readable numbers are kept."""
        observations: Any = get_observations(chunk.values)
        if isinstance(observations, DNA):
            raise click.UsageError(
                "--on-invalid missing does not apply to FASTA; list the letters with --missing"
            )
        reason_by_index = {}
        if isinstance(observations, np.ndarray):
            is_unreadable = observations == UNREADABLE_NUMBER
            observations[is_unreadable] = np.nan
            indices = is_unreadable.nonzero()[0].tolist()
            reason_by_index = dict.fromkeys(indices, "the value is not a finite number")
        if self._find_error(observations) is not None:
            for start in range(0, len(observations), _WINDOW_STEPS):
                for index, reason in self._replace_in_window(observations, start).items():
                    reason_by_index.setdefault(index, reason)
        for index in sorted(reason_by_index)[: max(_MAX_REPORTED_COUNT - self._row_count, 0)]:
            self._print_message(f"{chunk.locate(index)}: read as missing: {reason_by_index[index]}")
        self._row_count += len(reason_by_index)

    def report_total(self) -> None:
        """Print the number of rows that had an invalid value, unless it is 0."""
        if self._row_count:
            rows = "1 row" if self._row_count == 1 else f"{self._row_count:,} rows"
            self._print_message(f"read invalid values as missing in {rows}")

    def _replace_in_window(self, observations: Any, start: int) -> dict[int, str]:
        """Return the reason for each replacement. The decoder reports an error that persists."""
        reason_by_index: dict[int, str] = {}
        while error := self._find_error(observations[start : start + _WINDOW_STEPS]):
            index = start + error.step
            if index in reason_by_index:
                del reason_by_index[index]
                break
            reason_by_index[index] = error.reason
            observations[index] = None if isinstance(observations, list) else np.nan
        return reason_by_index

    def _find_error(self, observations: Any) -> ObservationError | None:
        model = self._model
        emissions = getattr(model, "emissions", None)
        block_steps = model.get_max_block_steps()
        for start in range(0, len(observations), block_steps):
            values = observations[start : start + block_steps]
            try:
                if emissions is None:
                    model.score_block(values, 0, None)
                else:
                    emissions.score_observations(values, None)
            except ObservationError as error:
                return error.relocate(start)
        return None
