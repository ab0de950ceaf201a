"""The plot of observations with their decoded states.

The steps are divided into about ``_MAX_BINS`` bins at most, one for each column of pixels.
"""

import os
import warnings
from collections.abc import Hashable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from matplotlib.colors import to_rgba_array

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.results import Path
from likeliest.observations.conversion import DNA, as_numbers, as_sequence, unwrap_single_values
from likeliest.observations.frames import as_frame
from likeliest.observations.labels import find_distinct_values
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values
from likeliest.plotting.figures import escape_label, make_figure, save_figure
from likeliest.plotting.time_axis import Bins, configure_x_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BINS = 1000
_MAX_LINES = 6
_MAX_MARKED_STEPS = 300  # A longer sequence is drawn as lines without markers.
_MAX_MARKED_SYMBOLS = 20
# Symbol frequencies need wider bins than means do, or the lines would show only sampling noise.
_MIN_STEPS_PER_FREQUENCY_BIN = 50
_MAX_FREQUENCY_BINS = 250
_BACKGROUND_OPACITY = 0.28
_MIN_STRIP_OPACITY = 0.3  # A state that occupies one step of a bin stays visible.
_GAP_Z_ORDER = 2.2  # above lines, and below the frame
_DATA_COLOR = "0.15"
_STATE_COLORS = [
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#B8A800",
    "#7F3C8D",
    "#8C564B",
    "#777777",
]
_BASES = "ACGT"


def _compute_fractions(codes: IntArray, bin_offsets: IntArray, code_count: int) -> FloatArray:
    """Return the ``(code_count, bins)`` fraction of each bin's steps that have each code."""
    counts = [
        np.bincount(codes[start:stop], minlength=code_count)
        for start, stop in pairwise(bin_offsets)
    ]
    return np.transpose(counts) / np.diff(bin_offsets)


def _merge_rare_rows(
    fractions: FloatArray, names: Sequence[Any], max_row_count: int
) -> tuple[FloatArray, list[str]]:
    """Sum the rarest rows into one, so that at most ``max_row_count`` remain, and label them."""
    if len(fractions) <= max_row_count:
        return fractions, list(map(escape_label, names))
    common = np.sort(np.argsort(-fractions.sum(axis=1), kind="stable")[: max_row_count - 1])
    remainder = np.delete(fractions, common, axis=0).sum(axis=0)
    labels = [*(escape_label(names[index]) for index in common), "others"]
    return np.vstack([fractions[common], remainder]), labels


def _encode_symbols(values: Values) -> tuple[IntArray, Sequence[Hashable]]:
    """Return a code for each step, and the symbols. Symbol i has code i + 1; missing is 0."""
    if isinstance(values, bytes):
        letters = np.frombuffer(values, np.uint8)
        code_by_letter = np.zeros(256, np.int32)
        if isinstance(values, DNA):
            for code, spellings in enumerate([b"Aa", b"Cc", b"Gg", b"TtUu"], 1):
                code_by_letter[list(spellings)] = code
            return code_by_letter[letters], _BASES
        distinct_letters = np.unique(letters)
        code_by_letter[distinct_letters] = np.arange(1, len(distinct_letters) + 1)
        return code_by_letter[letters], list(map(chr, distinct_letters))
    symbols = find_distinct_values(values)
    code_by_symbol = {symbol: code for code, symbol in enumerate(symbols, 1)}
    codes = np.fromiter((code_by_symbol.get(value, 0) for value in values), np.int32, len(values))
    return codes, symbols


def _draw_symbols(axes: Axes, values: Values, bins: Bins) -> None:
    """Draw a marker for each symbol of a short sequence, or else lines of symbol frequencies."""
    codes, symbols = _encode_symbols(values)
    bin_offsets = bins.offsets
    if len(values) <= _MAX_MARKED_STEPS:
        fractions = _compute_fractions(codes, bin_offsets, len(symbols) + 1)[1:]
        fractions, labels = _merge_rare_rows(fractions, symbols, _MAX_MARKED_SYMBOLS)
        rows, steps = np.nonzero(fractions)
        axes.plot(bins.centers[steps], rows, "o", color=_DATA_COLOR, markersize=3.5)
        axes.set_yticks(range(len(labels)), labels)
        return
    bin_count = min(len(values) // _MIN_STEPS_PER_FREQUENCY_BIN, _MAX_FREQUENCY_BINS)
    boundaries = np.linspace(0, len(bin_offsets) - 1, bin_count + 1).astype(int)
    fractions = _compute_fractions(codes, bin_offsets[boundaries], len(symbols) + 1)[1:]
    fractions, labels = _merge_rare_rows(fractions, symbols, _MAX_LINES)
    centers = (bins.centers[boundaries[:-1]] + bins.centers[boundaries[1:] - 1]) / 2
    lines = [axes.plot(centers, row, linewidth=1)[0] for row in fractions]
    axes.legend(lines, labels, ncols=len(labels), loc="upper right", fontsize="small")
    axes.set_ylabel("Symbol frequency")


def _draw_numbers(
    axes: Axes, rows: FloatArray, bins: Bins, column_names: Sequence[Hashable]
) -> None:
    """Draw ``(steps, dimensions)`` values, or the mean and range of each bin if they are many."""
    bin_offsets = bins.offsets
    centers = bins.centers
    is_binned = len(rows) > _MAX_BINS
    is_multivariate = rows.shape[1] > 1
    marker = "." if len(rows) <= _MAX_MARKED_STEPS else ""
    for dimension, values in enumerate(rows.T[:_MAX_LINES]):
        color = f"C{dimension}" if is_multivariate else _DATA_COLOR
        means = finite_values = np.where(np.isfinite(values), values, np.nan)
        if is_binned:
            with warnings.catch_warnings(action="ignore"):  # A bin may have only missing values.
                means = np.array(list(map(np.nanmean, np.split(finite_values, bin_offsets[1:-1]))))
            minima = np.fmin.reduceat(finite_values, bin_offsets[:-1])
            maxima = np.fmax.reduceat(finite_values, bin_offsets[:-1])
            axes.fill_between(centers, minima, maxima, color=color, alpha=0.25, linewidth=0)
        axes.plot(centers, means, color=color, linewidth=0.9, marker=marker)
    if is_multivariate:
        labels = list(map(escape_label, column_names or range(1, rows.shape[1] + 1)))
        axes.legend(
            axes.lines,
            labels[:_MAX_LINES],
            title=None if column_names else "Dimension",
            ncols=_MAX_LINES,
            loc="upper right",
            fontsize="small",
        )
    if column_names and not is_multivariate:
        axes.set_ylabel(escape_label(column_names[0]) + (", mean and range" if is_binned else ""))
    else:
        axes.set_ylabel("Mean and range" if is_binned else "Observation")


def _draw_observations(
    axes: Axes, values: Values, bins: Bins, column_names: Sequence[Hashable]
) -> None:
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 2:
        is_numeric = [not any(isinstance(item, str) for item in column) for column in values.T]
        values = values[:, is_numeric] if any(is_numeric) else values[:, 0]
    first_value = next((value for value in values if not is_missing(value)), 0.0)
    if isinstance(values, str | bytes) or isinstance(first_value, str):
        _draw_symbols(axes, values, bins)
        return
    width = np.size(first_value)
    numbers = as_numbers(values, width, f"a row of {width} numbers" if width > 1 else "a number")
    rows = numbers.astype(np.float64, copy=False).reshape(-1, width)
    _draw_numbers(axes, rows, bins, column_names if len(column_names) == width else ())


def _draw_states(
    data_axes: Axes,
    strip_axes: Axes,
    fractions: FloatArray,
    labels: Sequence[str],
    bin_edges: FloatArray,
) -> None:
    """Shade the background, and one strip for each state, by the ``(states, bins)`` fractions."""
    colors = to_rgba_array(_STATE_COLORS[: len(fractions)])[:, :3]
    background = 1 - _BACKGROUND_OPACITY * (1 - fractions.T @ colors)
    data_axes.pcolormesh(
        bin_edges, data_axes.get_ylim(), background.clip(0, 1)[None], zorder=0, rasterized=True
    )
    opacities = np.where(
        fractions > 0, _MIN_STRIP_OPACITY + (1 - _MIN_STRIP_OPACITY) * fractions, 0
    )
    strips = (1 - opacities[..., None] * (1 - colors[:, None])).clip(0, 1)
    strip_axes.pcolormesh(bin_edges, np.arange(len(fractions) + 1) - 0.5, strips, rasterized=True)
    strip_axes.set_yticks(range(len(fractions)), labels)
    strip_axes.invert_yaxis()


def _select_columns(observations: Any, times: Any) -> tuple[Any, Any, Sequence[Hashable]]:
    """Return the observations and the times to draw, and the names of a data frame's columns.

    Columns that do not hold numbers, such as a key, are left out if any column does.
    """
    frame = as_frame(observations)
    if frame is None:
        if isinstance(times, str):
            raise TypeError(f"times={times!r} names a column, but observations is not a data frame")
        series_name = getattr(observations, "name", None)
        return observations, times, [series_name] if isinstance(series_name, str) else ()
    names = frame.column_names
    if isinstance(times, str):
        frame.check_columns([times], "times")
        names = [name for name in names if name != times]
        times = frame.get_column(times)
    names = [name for name in names if frame.get_column(name).dtype.kind in "biuf"] or names
    has_names = all(isinstance(name, str) for name in names)
    return frame.select_columns(names), times, names if has_names else ()


def plot(
    observations: Any,
    path: Path,
    file: str | os.PathLike[str] | None = None,
    *,
    times: Any = None,
    title: str = "",
) -> Figure:
    """Plot observations, with the path's states shaded behind them and in one strip per state.

    Beyond 1,000 steps, each column of pixels shows the mean and range of its values, or the
    frequencies of its symbols. With more than ten states, the nine most common are distinguished.
    At most six dimensions or symbol frequencies are drawn.

    Args:
        observations: One sequence of numbers, vectors or symbols. Of a data frame that has columns
            of numbers, only those are drawn.
        path: The decoded path of ``observations``.
        file: Where to save the figure, such as ``"states.png"``. The suffix selects the format.
        times: A number, date, time or duration for each step, or the name of the data frame's
            column that holds them. Times in ascending order are drawn at their true distances; any
            others only label the steps.
        title: The title of the figure.

    Returns:
        The Matplotlib figure, which a notebook displays.

    Raises:
        ImportError: Matplotlib is not installed.

    Example:
        >>> flow = np.loadtxt("examples/nile.csv", delimiter=",", skiprows=1)
        >>> path = lk.decode(lk.load("examples/nile.json"), flow[:, 1])
        >>> figure = lk.plot(flow[:, 1], path, times=flow[:, 0])
        >>> [label.get_text() for label in figure.axes[1].get_yticklabels()]
        ['high', 'low']
    """
    observations, times, column_names = _select_columns(observations, times)
    values = unwrap_single_values(as_sequence(observations))
    if not isinstance(path, Path):
        raise TypeError(f"path must be the Path that decode returns, not {type(path).__name__}")
    if path.states.ndim > 1 or path.states.dtype != np.int32:
        raise TypeError("path must be that of an HMM or a chain, not of a network or a lattice")
    if len(values) != len(path) or len(path) == 0:
        raise ValueError(
            "observations and path must have the same nonzero length, "
            f"not {len(values):,} and {len(path):,}"
        )
    if times is not None:
        times = unwrap_single_values(as_sequence(times))
        if len(times) != len(values):
            raise ValueError(f"times has {len(times):,} values for {len(values):,} observations")

    bin_count = min(len(values), _MAX_BINS)
    bin_offsets = np.linspace(0, len(values), bin_count + 1).round().astype(np.int64)
    state_names = path.names or range(int(path.states.max()) + 1)

    figure = make_figure(11, 4.2)
    height_ratios = [10, 0.8 * min(len(state_names), len(_STATE_COLORS)) + 0.2]
    data_axes, strip_axes = figure.subplots(2, sharex=True, height_ratios=height_ratios)
    bins = configure_x_axis(strip_axes, times, bin_offsets)
    fractions = _compute_fractions(path.states, bins.offsets, len(state_names))
    fractions, labels = _merge_rare_rows(fractions, state_names, len(_STATE_COLORS))
    _draw_observations(data_axes, values, bins, column_names)
    _draw_states(data_axes, strip_axes, fractions, labels, bins.edges)
    for axes, gap in product((data_axes, strip_axes), bins.gaps):
        axes.axvspan(*gap, color="white", linewidth=0, zorder=_GAP_Z_ORDER)
    data_axes.set(title=escape_label(title), xlim=(bins.edges[0], bins.edges[-1]))
    strip_axes.set_ylabel("State")
    if file is not None:
        save_figure(figure, file)
    return figure
