"""The horizontal axis of a plot of steps: their indices, or their times at true distances."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
lazy import matplotlib.dates

from likeliest.array_types import FloatArray, IntArray
from likeliest.observations.schema import Values
from likeliest.plotting.figures import escape_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TICK_COUNT = 6
# An interval of this many times the median one is a gap in the data.
_MIN_GAP_RATIO = 10
_MAX_GAP_COUNT = 200
_MIN_MARGIN_FRACTION = 0.002
_SECONDS_BY_UNIT = {"Days": 86_400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_MIN_UNITS_SPANNED = 3


class Bins(NamedTuple):
    """Consecutive ranges of steps, and their positions on the axis.

    Attributes:
        offsets: The ``(bins + 1,)`` step indices that bound the bins.
        edges: Their ``(bins + 1,)`` x coordinates.
        centers: The ``(bins,)`` x coordinates at which a bin's value is drawn.
        gaps: The ranges of x coordinates that are far from any step.
    """

    offsets: IntArray
    edges: FloatArray
    centers: FloatArray
    gaps: Sequence[tuple[float, float]] = ()


def _parse_texts(texts: Values) -> Values:
    """Read the fields of a file as numbers or, failing that, as ISO 8601 times."""
    with contextlib.suppress(ValueError):
        return np.array(list(map(float, texts)))
    return [datetime.datetime.fromisoformat(text.strip()) for text in texts]


def _convert_times(times: Values) -> tuple[FloatArray, Any]:
    """Return coordinates and the first time. A date is in days, and a duration in seconds."""
    if isinstance(times[0], str):
        times = _parse_texts(times)
    first = times[0]
    if isinstance(first, datetime.date | np.datetime64):
        return np.asarray(matplotlib.dates.date2num(times), np.float64), first  # type: ignore[no-untyped-call]
    if isinstance(first, datetime.timedelta | np.timedelta64):
        return np.asarray(times, "timedelta64[us]") / np.timedelta64(1, "s"), first
    return np.asarray(times, np.float64), first


def _compute_time_positions(axes: Axes, times: Values) -> FloatArray | None:
    """Format the axis and return the coordinates, or None unless the times are in order."""
    try:
        positions, first = _convert_times(times)
    except TypeError, ValueError, AttributeError, OverflowError:
        return None
    span = positions[-1] - positions[0]
    if not (np.isfinite(positions).all() and span > 0 and (np.diff(positions) >= 0).all()):
        return None
    if isinstance(first, datetime.date | np.datetime64):
        dates: Any = matplotlib.dates
        time_zone = getattr(first, "tzinfo", None)
        locator = dates.AutoDateLocator(time_zone)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, time_zone))
        return positions
    axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    if isinstance(first, datetime.timedelta | np.timedelta64):
        units = (
            name for name, size in _SECONDS_BY_UNIT.items() if span >= _MIN_UNITS_SPANNED * size
        )
        unit = next(units, "Seconds")
        axes.set_xlabel(unit)
        return positions / _SECONDS_BY_UNIT[unit]
    return positions


def _format_time(time: Any) -> str:
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return escape_label(time)


def _make_time_bins(positions: FloatArray, offsets: IntArray) -> Bins:
    """Split the bins at the largest gaps, and put each edge halfway between two steps."""
    intervals = np.diff(positions)
    typical_interval = float(np.median(intervals[intervals > 0]))
    gaps = np.flatnonzero(intervals > _MIN_GAP_RATIO * typical_interval)
    gaps = gaps[np.argsort(-intervals[gaps])[:_MAX_GAP_COUNT]]
    offsets = np.union1d(offsets, gaps + 1)
    # The margin keeps the state of a step between two gaps visible.
    margin = max(typical_interval / 2, (positions[-1] - positions[0]) * _MIN_MARGIN_FRACTION)
    gap_ranges = [
        (positions[step] + margin, positions[step + 1] - margin)
        for step in gaps[intervals[gaps] > 2 * margin]
    ]
    starts = positions[offsets[:-1]]
    stops = positions[offsets[1:] - 1]
    after_edges = np.append(starts, stops[-1] + typical_interval)
    before_edges = np.append(starts[0] - typical_interval, stops)
    return Bins(offsets, (before_edges + after_edges) / 2, (starts + stops) / 2, gap_ranges)


def configure_x_axis(axes: Axes, times: Values | None, offsets: IntArray) -> Bins:
    """Set the ticks, and position the bins. Other than ordered times, ``times`` are only labels."""
    if times is None:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlabel("Step")
    elif (positions := _compute_time_positions(axes, times)) is not None:
        return _make_time_bins(positions, offsets)
    else:
        ticks = np.unique(np.linspace(0, len(times) - 1, _TICK_COUNT).astype(int))
        axes.set_xticks(ticks, [_format_time(times[step]) for step in ticks], fontsize="small")
    edges = offsets.astype(np.float64) - 0.5
    return Bins(offsets, edges, (edges[:-1] + edges[1:]) / 2)
