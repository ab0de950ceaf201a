import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk

TRANSITIONS = [[0.9, 0.1], [0.2, 0.8]]
EMISSIONS = {
    "symbols": lk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], "abc"),
    "counts": lk.Poisson([2, 9]),
    "vectors": lk.Gaussian([[0, 1], [3, 5]], [[1, 2], [0.5, 1]]),
}


def make_path(states, names=None):
    model = lk.Chain(np.zeros(max(states) + 1), np.zeros((max(states) + 1,) * 2), states=names)
    return lk.Path(np.array(states, np.int32), 0.0, model.names)


def get_drawn_states(figure):
    """Return the labels of the strips, and the (strips, bins) mask of their colored cells."""
    strip_axes = figure.axes[1]
    labels = [label.get_text() for label in strip_axes.get_yticklabels()]
    return labels, (np.asarray(strip_axes.collections[0].get_array()) < 1).any(axis=2)


@pytest.mark.parametrize("step_count", [1, 100, 20_000])
@pytest.mark.parametrize("kind", EMISSIONS)
def test_each_strip_marks_the_bins_in_which_its_state_occurs(kind, step_count):
    model = lk.HMM([1, 0], TRANSITIONS, EMISSIONS[kind], states=["$a^", "$b_{$"])
    observations = lk.sample(model, step_count, 0).observations
    path = lk.decode(model, observations)
    figure = lk.plot(observations, path)
    figure.draw_without_rendering()
    labels, is_colored = get_drawn_states(figure)
    binned_states = path.states.reshape(min(step_count, 1000), -1)
    assert labels == [r"\$a^", r"\$b_{\$"]
    np.testing.assert_array_equal(is_colored, [(binned_states == s).any(axis=1) for s in (0, 1)])
    assert 0 < max(len(line.get_xdata()) for line in figure.axes[0].lines) <= 1000


def test_rare_states_share_one_strip():
    states = [*range(12), *range(3, 12)]
    labels, is_colored = get_drawn_states(lk.plot(np.zeros(len(states)), make_path(states)))
    assert labels == [*map(str, range(3, 12)), "others"]
    assert np.flatnonzero(is_colored[-1]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "observations",
    [
        [1, None, 3],
        [[1], [None], [3]],
        np.ma.masked_equal([1, -9, 3], -9),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.DataFrame({"x": [1, pd.NA, 3]}, dtype=object),
    ],
)
def test_every_container_draws_the_same_values(observations):
    (line,) = lk.plot(observations, make_path([0, 0, 1]), times=[10, 20, 30]).axes[0].lines
    np.testing.assert_array_equal(line.get_xydata(), [[10, 1], [20, np.nan], [30, 3]])


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        (lk.DNA("cNu"), [(0, "C"), (2, "T")]),
        (b"bab", [(0, "b"), (1, "a"), (2, "b")]),
        (pd.DataFrame({"sky": ["sun", None, "rain"]}), [(0, "sun"), (2, "rain")]),
    ],
)
def test_symbols_are_drawn_at_their_labels(observations, expected):
    axes = lk.plot(observations, make_path([0, 0, 1])).axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert sorted((x, labels[int(y)]) for x, y in axes.lines[0].get_xydata()) == expected


def test_times_that_are_out_of_order_label_the_steps():
    times = np.array(["2024-01-02", "2024-01-01"], "datetime64[ns]")
    axes = lk.plot([1, 2], make_path([0, 1]), times=times).axes[1]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["2024-01-02", "2024-01-01"]


DATES = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-31"])


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.to_numpy(),
        DATES.tz_localize("Asia/Tokyo"),
        pl.Series(DATES.date.tolist()),
        DATES.strftime("%Y-%m-%dT%H:%M").tolist(),
        DATES - DATES[0],
        (DATES - DATES[0]).to_pytimedelta().tolist(),
        ["0", "1", "1", "30.0"],
    ],
    ids=["index", "array", "zoned", "dates", "text", "durations", "timedeltas", "numbers"],
)
def test_times_are_drawn_at_their_true_distances(times):
    figure = lk.plot([1, 2, 3, 4], make_path([0, 0, 1, 1]), times=times)
    figure.draw_without_rendering()
    positions = figure.axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(positions - positions[0], [0, 1, 1, 30], atol=1e-9)


def test_no_bin_spans_a_gap_in_the_times():
    times = np.arange(5000.0) + 1e5 * (np.arange(5000) > 2502)
    axes = lk.plot(times, make_path([0] * 5000), times=times).axes[0]
    (blank,) = axes.patches
    assert 2502 < blank.get_x() < blank.get_x() + blank.get_width() < times[2503]
    positions = axes.lines[0].get_xdata()
    assert not ((positions > 2502) & (positions < 1e5)).any()


def test_frame_supplies_the_times_and_the_legend():
    frame = pd.DataFrame({"animal": "a", "day": DATES, "step": [1, 2, 3, 4], "_angle": 0.5})
    axes = lk.plot(frame, make_path([0, 0, 1, 1]), times="day").axes[0]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["step", "_angle"]
    with pytest.raises(lk.InputError, match="times names the column 'date'"):
        lk.plot(frame, make_path([0, 0, 1, 1]), times="date")


def test_notebook_can_display_the_figure():
    assert lk.plot([1, 2], make_path([0, 1]))._repr_png_().startswith(b"\x89PNG")


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="not 3 and 2"):
        lk.plot([1, 2, 3], make_path([0, 1]))
    with pytest.raises(ValueError, match="times has 1 values for 2"):
        lk.plot([1, 2], make_path([0, 1]), times=[1])


def test_a_missing_matplotlib_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install 'matplotlib'"):
        lk.plot([1, 2], make_path([0, 1]))
