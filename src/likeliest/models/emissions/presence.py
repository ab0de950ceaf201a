"""Separation of present from missing observations, for values of any type."""

import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values

# NumPy's kinds of dtype that have a missing value (NaN or NaT), and those that have none.
_KINDS_WITH_NAN = "fcmM"
_KINDS_WITHOUT_NAN = "biuSUV"


class PresentObservations(NamedTuple):
    """The steps of a sequence that have at least one value that is not missing.

    Attributes:
        steps: Their ``(count,)`` indices in the sequence.
        values: Their observations, one along the first axis. A missing component of a vector is
            NaN among numbers, and None otherwise. Vectors of unequal length make an object array.
        missing_mask: True at each missing component, in the shape of ``values``.
        is_partial: ``(count,)``: whether each observation has a missing component.
    """

    steps: IntArray
    values: NDArray[Any]
    missing_mask: NDArray[Any]
    is_partial: NDArray[np.bool_]


def find_present_observations(values: Values) -> PresentObservations:
    """Drop the missing steps. A list, tuple or array is a vector; any other object is a scalar."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in _KINDS_WITH_NAN:
            return _select_rows(np.arange(len(values)), values, np.isnan(values))
        if values.dtype.kind in _KINDS_WITHOUT_NAN:
            return _select_rows(np.arange(len(values)), values, np.zeros(values.shape, bool))
        values = values.tolist()
    steps = np.flatnonzero([not is_missing(value) for value in values])
    observations = [values[step] for step in steps.tolist()]
    array = _stack_observations(observations)
    if array.dtype.kind in _KINDS_WITH_NAN:
        return _select_rows(steps, array, np.isnan(array))
    if array.dtype.kind in "biu":
        return _select_rows(steps, array, np.zeros(array.shape, bool))
    masks = list(map(_find_missing_components, observations))
    if array.ndim == 1 and any(isinstance(mask, list) for mask in masks):
        return _select_ragged_rows(steps, array, masks)
    missing_mask = np.array(masks, bool)
    if missing_mask.shape != array.shape:  # sequences of another type, which count as scalars
        missing_mask = np.zeros(array.shape, bool)
    if missing_mask.any() or array.dtype == object:
        array = _normalize_objects(np.array(observations, object), missing_mask)
    return _select_rows(steps, array, missing_mask)


def _stack_observations(observations: list[Any]) -> NDArray[Any]:
    try:
        return np.array(observations)
    except ValueError:  # vectors of unequal length
        return np.fromiter(observations, object)


def _find_missing_components(value: Any) -> Any:
    """Apply ``is_missing`` to each component, and return booleans nested as ``value`` is."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return list(map(_find_missing_components, value))
    return is_missing(value)


def _normalize_objects(array: NDArray[Any], missing_mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Give an object array of numbers a numeric dtype, and use one marker for missing values."""
    present_types = set(map(type, array[~missing_mask]))
    if all(issubclass(cls, numbers.Integral | float | np.floating) for cls in present_types):
        return np.array(np.where(missing_mask, np.nan, array).tolist())
    array[missing_mask] = None
    return array


def _select_rows(
    steps: IntArray, array: NDArray[Any], missing_mask: NDArray[np.bool_]
) -> PresentObservations:
    component_axes = tuple(range(1, array.ndim))
    has_missing = missing_mask.any(axis=component_axes)
    is_present = ~(has_missing & missing_mask.all(axis=component_axes))
    return PresentObservations(
        steps[is_present], array[is_present], missing_mask[is_present], has_missing[is_present]
    )


def _flatten_mask(mask: Any) -> list[bool]:
    if not isinstance(mask, list):
        return [mask]
    return [flag for item in mask for flag in _flatten_mask(item)]


def _select_ragged_rows(
    steps: IntArray, array: NDArray[Any], masks: list[Any]
) -> PresentObservations:
    flat_masks = list(map(_flatten_mask, masks))
    has_missing = np.array(list(map(any, flat_masks)))
    is_present = ~(has_missing & np.array(list(map(all, flat_masks))))
    missing_mask = np.fromiter(masks, object)
    return PresentObservations(
        steps[is_present], array[is_present], missing_mask[is_present], has_missing[is_present]
    )


def group_by_missing_pattern(
    missing_mask: NDArray[np.bool_],
) -> Iterator[tuple[NDArray[np.bool_], IntArray]]:
    """Yield each distinct row of a non-empty 2-D mask, with its row indices in ascending order."""
    patterns, inverse, counts = np.unique(
        missing_mask, axis=0, return_inverse=True, return_counts=True
    )
    groups = np.split(np.argsort(inverse.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    return zip(patterns, groups, strict=True)
