"""The unit that every reader of observations yields."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Chunk(NamedTuple):
    """Consecutive observations of one sequence.

    Attributes:
        key: The name of the sequence.
        values: The observations, in a form that ``Stream.push`` accepts.
        locate: Maps an index in the chunk to a location for messages, such as ``"line 12"``.
        get_rows: Returns a new list of fields for each observation.
        spans: The start and the end coordinate of each observation, or None to count steps.
        starts_sequence: Whether the chunk begins a record, which completes the previous sequence.
        order: Where keys interleave, the index of each observation among all rows of the table.
        get_records: For tables, returns the text of each row as it is in the file, including its
            quotes, without the line terminator and with as many fields as the header.
    """

    key: str
    values: Any
    locate: Callable[[int], str]
    get_rows: Callable[[], list[list[Any]]]
    spans: tuple[Sequence[Any], Sequence[Any]] | None = None
    starts_sequence: bool = False
    order: Sequence[int] = ()
    get_records: Callable[[], list[str]] | None = None
