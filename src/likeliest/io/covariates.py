"""The covariate columns of a table, read from the rows of its chunks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import InputError, ObservationError
from likeliest.io import grouping
from likeliest.io.chunk import Chunk
from likeliest.io.tables.columns import Header
from likeliest.io.tables.field_parsers import FieldParser, is_number
from likeliest.io.tables.options import TableOptions
from likeliest.observations.covariates import Columns, CovariateSequence, encode_columns
from likeliest.observations.schema import CovariateSchema


def select_covariate_columns(
    schema: CovariateSchema | None, options: TableOptions
) -> Sequence[str]:
    """Return the columns of a model's covariates: those of ``--covariate``, or else its own."""
    if schema is None:
        if options.covariates:
            raise InputError("--covariate was given, but the model's transitions take none")
        return ()
    names = tuple(map(str, schema.names or ()))
    columns = names if set(options.covariates) in (set(), set(names)) else options.covariates
    if len(columns) != len(schema.levels):
        raise InputError(
            f"the model takes {len(schema.levels)} covariates, but --covariate specifies "
            f"{len(columns)}"
        )
    return columns


class CovariateReader:
    """Parses the columns ``options.covariates`` of a table with the given names and separator."""

    def __init__(self, column_names: list[str], separator: str, options: TableOptions) -> None:
        header = Header(column_names, len(column_names))
        indices = list(map(header.find_column, options.covariates))
        self._index_by_name = {column_names[index].strip(): index for index in indices}
        if len(self._index_by_name) < len(indices):
            raise InputError(f"--covariate repeats a column: {', '.join(options.covariates)}")
        self._parser = FieldParser(1, None, options.missing, options.decimal)
        self._parser.has_ambiguous_points = separator == ";"

    def _get_fields(self, chunks: Iterable[Chunk]) -> dict[str, list[str]]:
        rows = list(chain.from_iterable(chunk.get_rows() for chunk in chunks))
        return {name: [row[index] for row in rows] for name, index in self._index_by_name.items()}

    def _parse_numbers(self, name: str, fields: list[str]) -> NDArray[Any]:
        try:
            return self._parser.read([fields])
        except ObservationError as error:
            reason = f"in the covariate {name!r}, {error.reason}"
            raise ObservationError(reason, error.step) from None

    def _parse_levels(self, fields: list[str], levels: Sequence[Any] = ()) -> NDArray[Any]:
        """Strip the fields. A missing marker becomes None, unless it is one of ``levels``."""
        value_by_field: dict[str, str | None] = {}
        for field in set(fields):
            is_missing = self._parser.is_missing(field) and field.strip() not in levels
            value_by_field[field] = None if is_missing else field.strip()
        return np.fromiter(map(value_by_field.get, fields), object, len(fields))

    def attach_covariates(
        self, chunks: Iterable[Chunk], schema: CovariateSchema
    ) -> Iterator[Chunk]:
        """Yield each chunk with values that carry the covariates of a model."""
        for chunk in chunks:
            columns: Columns = {}
            named_fields = self._get_fields([chunk]).items()
            try:
                for (name, fields), levels in zip(named_fields, schema.levels, strict=True):
                    if levels is None:
                        columns[name] = self._parse_numbers(name, fields)
                    else:
                        columns[name] = self._parse_levels(fields, levels)
                covariates = encode_columns(columns, schema)
            except ObservationError as error:
                raise InputError(f"{chunk.locate(error.step)}: {error.reason}") from None
            yield chunk._replace(values=CovariateSequence(chunk.values, covariates))

    def read_training_columns(self, sequences: list[list[Chunk]]) -> Columns:
        """Return the covariates of the concatenated sequences, for a model that is not yet fitted.

        A column is numeric if most of its distinct values are numbers, so that a mistyped number
        is an error and does not make its column categorical.
        """
        chunks = list(chain.from_iterable(sequences))
        columns: Columns = {}
        for name, fields in self._get_fields(chunks).items():
            # "None" is a common level, as in a column of treatments.
            columns[name] = self._parse_levels(fields, ("None", "none"))
            values = set(columns[name]) - {None}
            if 2 * sum(map(is_number, values)) > len(values):
                try:
                    columns[name] = self._parse_numbers(name, fields)
                except ObservationError as error:
                    raise grouping.locate_error(error, [chunks]) from None
        return columns
