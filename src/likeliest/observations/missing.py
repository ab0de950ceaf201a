"""The missing values: None, NaN, NaT, ``pandas.NA``, a masked element, an Arrow null."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_missing(value: Any) -> bool:
    """Test whether one scalar is missing. A container is never missing, whatever it holds."""
    if value is None:
        return True
    cls = type(value)
    if cls is float:
        return value != value  # noqa: PLR0124
    if cls in {str, int, list, dict, tuple}:
        return False
    if cls.__name__ in {"NAType", "NaTType", "MaskedConstant"}:
        return True
    if isinstance(value, Number | np.generic):
        return bool(value != value)  # noqa: PLR0124
    if hasattr(cls, "as_py"):  # an Arrow scalar
        return is_missing(value.as_py())
    return getattr(value, "ndim", None) == 0 and is_missing(value.item())


def fill_masked_array(array: np.ma.MaskedArray[Any, Any]) -> NDArray[Any]:
    """Replace masked numbers by NaN, and any other masked value by None."""
    mask = np.ma.getmaskarray(array)
    values = np.asarray(np.ma.getdata(array))
    if not mask.any():
        return values
    if values.dtype.kind in "iuf":
        return np.where(mask, np.nan, values)
    if values.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", values.dtype), values)
    filled = values.astype(object)
    filled[mask] = None
    return filled
