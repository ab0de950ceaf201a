"""Parquet files and datasets, read by pyarrow."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import InputError
from likeliest.io.files import Source, make_natural_sort_key
from likeliest.io.tables.columns import ColumnSelector, Header
from likeliest.io.tables.options import Notify, TableOptions
from likeliest.io.tables.reader import Table
from likeliest.io.tables.rows import RowBatch, join_fields, quote_field
from likeliest.optional import import_optional

_SEPARATOR = ","
_FIELDS_PER_BATCH = 2**18
_SAMPLE_ROW_COUNT = 200
_UNNAMED_INDEX_PREFIXES = ("__index_level_", "__null_dask_index__")


def _import_pyarrow(module_name: str = "pyarrow") -> Any:
    return import_optional(module_name, "reading Parquet", "likeliest[parquet]")


class _TextColumn(Sequence[str]):
    """An Arrow array as text fields, converted on demand. A null is the empty field."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return _TextColumn(self._array[row])
        return _format_values(self._array.slice(range(len(self))[row], 1))[0]

    def __iter__(self) -> Iterator[str]:
        array = self._array.combine_chunks()
        try:
            encoded = array.dictionary_encode()  # Each distinct value is then formatted once.
        except NotImplementedError:  # a nested type
            return iter(_format_values(array))
        texts = np.array([*_format_values(encoded.dictionary), ""], object)
        indices = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        return iter(texts[indices].tolist())


def _format_values(array: Any) -> list[str]:
    if array.type == "float32":  # Widening to a Python float would add spurious digits.
        array = array.cast("string")
    return ["" if value is None else str(value) for value in array.to_pylist()]


class _ArrowBatch(RowBatch):
    """Rows of an Arrow table, with the number of each row in the dataset, from 1."""

    def __init__(self, table: Any, row_numbers: NDArray[np.int64]) -> None:
        self._table = table
        self._row_numbers = row_numbers

    def __len__(self) -> int:
        return len(self._row_numbers)

    def locate(self, row: int) -> str:
        return f"row {self._row_numbers[row]}"

    def get_column(self, column: int) -> Sequence[str]:
        return _TextColumn(self._table.column(column))

    def get_numbers(self, column: int) -> NDArray[Any] | None:
        types, array = _import_pyarrow().types, self._table.column(column)
        if types.is_boolean(array.type):
            array = array.cast("int8")
        if types.is_integer(array.type) or types.is_floating(array.type):
            return array.to_numpy()
        return None

    def get_times(self, column: int) -> NDArray[Any] | None:
        types, array = _import_pyarrow().types, self._table.column(column)
        if types.is_temporal(array.type):
            return array.cast(f"int{array.type.bit_width}").to_numpy()
        return self.get_numbers(column)

    def get_rows(self) -> list[list[str]]:
        return list(map(list, zip(*map(_TextColumn, self._table.columns), strict=True)))

    def get_records(self) -> list[str]:
        columns = (
            [quote_field(field, _SEPARATOR) for field in _TextColumn(array)]
            for array in self._table.columns
        )
        return list(map(_SEPARATOR.join, zip(*columns, strict=True)))

    def take(self, rows: Sequence[int]) -> Self:
        indices = np.asarray(rows, np.int64)
        return type(self)(self._table.take(indices), self._row_numbers[indices])

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        table = _import_pyarrow().concat_tables(batch._table for batch in batches)
        row_numbers = np.concatenate([batch._row_numbers for batch in batches])
        return cls(table.combine_chunks(), row_numbers)


@contextlib.contextmanager
def _translate_arrow_errors() -> Iterator[None]:
    try:
        yield
    except (_import_pyarrow().ArrowException, OSError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"the input is not a valid Parquet file or dataset: {reason}") from None


def _get_range_index(schema: Any) -> dict[str, Any] | None:
    """Return the description of a named pandas ``RangeIndex``, which is stored as metadata."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in {None, *schema.names}:
            return None if str(index["name"]).startswith(_UNNAMED_INDEX_PREFIXES) else index
    return None


def _get_stored_columns(schema: Any) -> list[str]:
    """Return the columns to read: those of a named pandas index first, and no unnamed index."""
    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if not name.startswith(_UNNAMED_INDEX_PREFIXES)]
    return sorted(names, key=lambda name: name not in index_columns)


def _read_batches(source: Source, dataset: Any) -> Iterator[RowBatch]:
    pyarrow, schema = _import_pyarrow(), dataset.schema
    columns = _get_stored_columns(schema)
    range_index = _get_range_index(schema)
    row_count = 0
    with _translate_arrow_errors():
        fragments = sorted(dataset.get_fragments(), key=lambda f: make_natural_sort_key(f.path))
        total_row_count = sum(fragment.count_rows() for fragment in fragments)
        for fragment in fragments:
            first_row = row_count
            fragment_index = _get_range_index(fragment.physical_schema) or range_index
            for batch in fragment.to_batches(
                schema, columns, batch_size=_FIELDS_PER_BATCH // (len(columns) + 1) + 1
            ):
                if not batch.num_rows:
                    continue
                rows = np.arange(row_count, row_count + batch.num_rows)
                table = pyarrow.Table.from_batches([batch])
                if range_index and fragment_index:
                    index = fragment_index["start"] + fragment_index["step"] * (rows - first_row)
                    table = table.add_column(0, str(range_index["name"]), pyarrow.array(index))
                row_count += batch.num_rows
                source.position = (source.size or 0) * row_count // total_row_count
                yield _ArrowBatch(table, rows + 1)


def open_parquet_table(
    source: Source, selector: ColumnSelector, options: TableOptions, notify: Notify
) -> Table:
    """Open a Parquet file or a dataset directory, whose files are read in natural order."""
    if source.is_live:
        raise InputError("Parquet needs a file, but the input is a pipe")
    location = source.get_dataset_location()
    with _translate_arrow_errors():
        dataset = _import_pyarrow("pyarrow.dataset").dataset(
            location.path if location.partition_root is None else [location.path],
            format="parquet",
            filesystem=location.filesystem or _import_pyarrow("pyarrow.fs").LocalFileSystem(),
            partitioning="hive",
            partition_base_dir=location.partition_root,
        )
    names = _get_stored_columns(dataset.schema)
    if not names:
        raise InputError("the input contains no Parquet file with columns")
    if range_index := _get_range_index(dataset.schema):
        names.insert(0, str(range_index["name"]))
    batches = _read_batches(source, dataset)
    sample = []
    if first_batch := next(batches, None):
        sample = first_batch.take(range(len(first_batch))[:_SAMPLE_ROW_COUNT]).get_rows()
        batches = chain([first_batch], batches)
    header = Header(names, len(names))
    selection = selector.select(header, sample, options, notify)
    return Table(header, join_fields(names, _SEPARATOR), _SEPARATOR, selection, batches)
