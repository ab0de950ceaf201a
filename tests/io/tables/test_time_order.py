import pytest

import likeliest as lk
from tests.io.tables.reading import read_table

pytestmark = pytest.mark.usefixtures("any_chunks")

ASCENDING_TIMES = [
    ["9", "10", "11"],
    ["-1.5", "0.25", "1e3"],
    ["9,5", "10,25", "11"],
    ["1700000000000000001", "1700000000000000002", "1700000000000000003"],
    ["2023-12-31", "2024-01-01", "2024-01-01 00:00:01"],
    ["2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00", "2024-10-27T02:00Z"],
    ["12/31/2023", "1/1/2024", "1/2/2024"],
    ["02.01.2024", "01.02.2024", "13.02.2024"],
    ["1/2/24 12:30 AM", "1/2/24 9:00 AM", "1/2/24 1:00 PM"],
    ["30 Apr 2024", "1 May 2024", "1 Jun 2024"],
    ["April 30, 2024", "May 1, 2024", "June 1, 2024"],
    ["2023-12", "2024-01", "2024-02"],
    ["2023Q4", "2024Q1", "2024Q2"],
    ["9:59", "10:00", "10:00:30"],
]


def read_times(times, order, **options):
    """Read a table whose observation is the index of its time in ``times``."""
    content = "t\tx\n" + "".join(f"{times[index]}\t{index}\n" for index in order)
    return read_table(content, time="t", **options)


@pytest.mark.parametrize("times", ASCENDING_TIMES, ids=lambda times: times[0])
def test_oldest_first_newest_first_and_sorted_tables_agree(times):
    expected = read_times(times, [0, 1, 2], is_live=True)
    assert (expected.values, expected.notices) == ([0, 1, 2], [])
    assert read_times(times, [2, 1, 0]).records == expected.records
    assert read_times(times, [1, 2, 0], sort=True).records == expected.records
    assert read_times(times, [1, 2, 0], sort=False).values == [1, 2, 0]
    with pytest.raises(lk.InputError, match=r"line 4: .* is earlier.*--sort.*--no-sort"):
        read_times(times, [1, 2, 0])


def test_a_table_that_only_starts_newest_first_is_an_error():
    with pytest.raises(lk.InputError, match="line 3: the time '1' is earlier"):
        read_times("012", [2, 1, 0, 2])


def test_a_pipe_is_never_reordered():
    with pytest.raises(lk.InputError, match=r"line 3: .*--sort \(for files only\)"):
        read_times("012", [2, 1, 0], is_live=True)
    with pytest.raises(lk.InputError, match="--sort needs a file"):
        read_times("012", [0, 1, 2], is_live=True, sort=True)


def test_ties_keep_their_order():
    assert read_times("1122", [0, 1, 2, 3]).values == [0, 1, 2, 3]
    assert read_times("2211", [0, 1, 2, 3]).values == [2, 3, 0, 1]
    assert read_times("2121", [0, 1, 2, 3], sort=True).values == [1, 3, 0, 2]


def test_the_order_is_checked_per_key():
    def read_keys(rows):
        return read_table("id,t,x\n" + "\n".join(rows), by="id", time="t")

    ascending = ["a,5,0", "b,1,1", "a,6,2", "b,2,3"]
    assert read_keys(ascending).records == ascending
    assert read_keys(["a,6,2", "b,2,3", "a,5,0", "b,1,1"]).records == ascending
    with pytest.raises(lk.InputError, match=r"line 5: .* previous row of its key"):
        read_keys(["a,5,0", "b,2,1", "a,6,2", "b,1,3"])


def test_an_unknown_format_is_reported():
    result = read_times(["Mon", "Tue"], [1, 0])
    assert result.values == [1, 0]
    assert "'Tue' has an unknown format" in result.notices[0]
    with pytest.raises(lk.InputError, match="line 2: the time 'Tue' is not a number or a date"):
        read_times(["Mon", "Tue"], [1, 0], sort=True)
    with pytest.raises(lk.InputError, match=r"line 3: the time '' .*--no-sort"):
        read_times(["1", "", "3"], [0, 1, 2])


def test_sorting_refuses_dates_whose_readings_disagree():
    with pytest.raises(lk.InputError, match="two ways that sort differently"):
        read_times(["03/01/2024", "02/03/2024", "01/02/2024"], [0, 1, 2], sort=True)
