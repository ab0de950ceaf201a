"""The same data in every container that users hold it in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

# What lies under a mask; any use of it changes the result.
MASKED_NUMBER = 9999


class Tensor:
    """The relevant part of PyTorch's interface: NumPy cannot read it until it is detached."""

    def __init__(self, array, *, is_attached=True):
        self._array = np.asarray(array)
        self._is_attached = is_attached

    def __len__(self):
        return len(self._array)

    def __getitem__(self, index):
        return Tensor(self._array[index], is_attached=self._is_attached)

    def detach(self):
        return Tensor(self._array, is_attached=False)

    def is_floating_point(self):
        return self._array.dtype.kind == "f"

    @property
    def ndim(self):
        return self._array.ndim

    def item(self):
        return self._array.item()

    def element_size(self):
        return self._array.itemsize

    def __array__(self, dtype=None, copy=None):
        assert not self._is_attached
        return self._array


def make_masked_array(values, fill_value):
    objects = np.array(values, object)
    mask = np.equal(objects, None)
    return np.ma.masked_array(np.where(mask, fill_value, objects).tolist(), mask)


def make_frames(columns):
    """Frames of every library and dtype family, from ``{name: list with None for missing}``."""
    pandas_frame = pd.DataFrame(columns)
    table = pa.table(columns)
    return {
        "pandas": pandas_frame,
        "pandas object": pd.DataFrame(columns, dtype=object),
        "pandas nullable": pandas_frame.convert_dtypes(),
        "pandas arrow": pandas_frame.convert_dtypes(dtype_backend="pyarrow"),
        "pandas categorical": pandas_frame.astype("category"),
        "pandas indexed": pandas_frame.set_axis(np.arange(len(pandas_frame))[::-1] * 3),
        "polars": pl.DataFrame(columns),
        "polars lazy": pl.LazyFrame(columns),
        "arrow": table,
        "arrow batch": table.to_batches()[0],
        "arrow chunked": pa.concat_tables([table[:2], table[2:]]),
        "arrow dictionary": pa.table({name: table[name].dictionary_encode() for name in columns}),
    }


def make_scalar_containers(values):
    """Containers of one sequence of numbers or symbols, given as a list with None for missing."""
    is_text = any(isinstance(value, str) for value in values)
    present_value = next(value for value in values if value is not None)
    masked = make_masked_array(values, present_value if is_text else MASKED_NUMBER)
    frames = make_frames({"x": values})
    containers = {
        "tuple": tuple(values),
        "list of NaN": [np.nan if value is None else value for value in values],
        "list of NA": [pd.NA if value is None else value for value in values],
        "list of rows": [[value] for value in values],
        "object array": np.array(values, object),
        "object column": np.array(values, object)[:, None],
        "masked": masked,
        "masked column": masked[:, None],
        "list of masked": list(masked),
        "arrow array": pa.array(values),
        "arrow dictionary array": pa.array(values).dictionary_encode(),
        "list of arrow scalars": list(pa.array(values)),
        "pandas array": pd.array(values),
        "pandas Categorical": pd.Categorical(values),
        "pandas Index": pd.Index(values),
    }
    containers |= {f"{name} frame": frame for name, frame in frames.items()}
    containers |= {f"{name} column": frames[name]["x"] for name in frames if "lazy" not in name}
    if is_text:
        containers["polars categorical"] = pl.Series(values, dtype=pl.Categorical)
        containers["polars enum"] = pl.Series(values, dtype=pl.Enum(sorted({*values} - {None})))
        containers["string array"] = np.array(values, np.dtypes.StringDType(na_object=None))
    else:
        floats = np.array(values, float)
        containers["array"] = floats
        containers["column"] = floats[:, None]
        containers["strided"] = np.repeat(floats, 2)[::2]
        containers["big-endian"] = floats.astype(">f8")
        containers["tensor"] = Tensor(floats)
        containers["list of tensors"] = list(Tensor(floats))
    return containers


def make_vector_containers(rows):
    """Containers of one sequence of vectors, given as lists with None for missing."""
    names = [f"x{index}" for index in range(len(rows[0]))]
    floats = np.array(rows, float)
    masked = make_masked_array(rows, MASKED_NUMBER)
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    return make_frames(columns) | {
        "array": floats,
        "Fortran array": np.asfortranarray(floats),
        "object array": np.array(rows, object),
        "structured array": np.rec.fromarrays(floats.T, names=names),
        "masked": masked,
        "tensor": Tensor(floats),
        "pandas unnamed": pd.DataFrame(floats),
    }


def make_row_lists(rows):
    """Lists of vectors. They are one sequence only to a model that knows its width."""
    floats = np.array(rows, float)
    return {
        "lists": rows,
        "tuples": list(map(tuple, rows)),
        "lists of NA": [[pd.NA if value is None else value for value in row] for row in rows],
        "arrays": list(floats),
        "polars list column": pl.Series(rows),
        "arrow list array": pa.array(rows),
        "masked rows": list(make_masked_array(rows, MASKED_NUMBER)),
        "tensors": list(Tensor(floats)),
        "pandas rows": [row for _, row in pd.DataFrame(floats).iterrows()],
    }
