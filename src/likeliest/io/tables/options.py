"""The user's options for reading a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

type Notify = Callable[[str], None]
"""Receives one line of text for each notice, such as the number of skipped comments."""


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Options for reading a table. None selects the default rule.

    A column is specified by its name or by its number, from 1.

    Attributes:
        columns: The columns that hold the observations.
        by: The column whose values identify the sequences.
        time: The column that holds the time of each row.
        keep: Columns that are passed through, and are neither observations nor variables.
        labels: The column that holds known states.
        covariates: The columns on which the transitions depend.
        separator: The field separator. A space means any run of spaces and tabs.
        header: Whether the table has a header.
        quotes: Whether a double quote opens a quoted field.
        missing: Additional values that mean a missing observation.
        decimal: The decimal mark, ``"."`` or ``","``.
        empty_rows: ``"skip"`` or ``"missing"``, for a table that has only observation columns.
        summary_rows: ``"skip"`` or ``"keep"``, for rows with a label such as Total.
        sort: True to sort the rows by ``time``; False to keep their order without checking it.
    """

    columns: Sequence[str] = ()
    by: str | None = None
    time: str | None = None
    keep: Sequence[str] = ()
    labels: str | None = None
    covariates: Sequence[str] = ()
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    empty_rows: str | None = None
    summary_rows: str | None = None
    sort: bool | None = None

    def __post_init__(self) -> None:
        for name, choices in {
            "decimal": (".", ","),
            "empty_rows": ("skip", "missing"),
            "summary_rows": ("skip", "keep"),
        }.items():
            if (value := getattr(self, name)) not in {None, *choices}:
                raise ValueError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}")

    def get_requested_columns(self) -> list[str]:
        """Return every column that an option specifies."""
        columns = (*self.columns, *self.keep, *self.covariates, self.by, self.time, self.labels)
        return [column for column in columns if column is not None]
