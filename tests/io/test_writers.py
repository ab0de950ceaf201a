import io
from itertools import groupby, pairwise

import numpy as np
import pytest

from likeliest.io.chunk import Chunk
from likeliest.io.writers import BedWriter, DelimitedWriter, StateLabels, escape_spreadsheet_text


@pytest.mark.parametrize("name", ["=1+1", " =A1", "\t@SUM(1)", "+1+1", "-A1", "-strand", "-2-3"])
def test_a_name_that_a_spreadsheet_would_evaluate_is_escaped(name):
    assert escape_spreadsheet_text(name) == f"'{name}"


@pytest.mark.parametrize("name", ["-", "+", "--", -1, "+2.5", "-1e-3", "A+", "a=b", ""])
def test_other_names_are_unchanged(name):
    assert escape_spreadsheet_text(name) == str(name)


def partition_randomly(rng, step_count):
    boundaries = np.unique([0, step_count, *rng.integers(step_count, size=rng.integers(12))])
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


@pytest.mark.parametrize("seed", range(20))
def test_bed_segments_equal_the_reference_for_any_chunking(seed):
    rng = np.random.default_rng(seed)
    step_count = 40
    max_gap = 10
    starts = rng.choice([1, 5, 14, 15, 16, 100], step_count).cumsum()
    ends = starts + 5
    states = rng.integers(2, size=step_count // 4, dtype=np.int32).repeat(4)

    stream = io.BytesIO()
    table = DelimitedWriter(stream, stream, "\t", is_genomic=True)
    writer = BedWriter(table, StateLabels("ab", table, None), "chr", max_gap)
    commits = partition_randomly(rng, step_count)
    for steps in partition_randomly(rng, step_count):
        writer.add_chunk(Chunk("chr", states[steps], str, list, (starts[steps], ends[steps])))
        while commits and commits[0].stop <= steps.stop:
            writer.write(states[commits.pop(0)])
    writer.close()

    block_indices = np.append(0, starts[1:] - ends[:-1] > max_gap).cumsum()
    clipped_ends = np.minimum(ends, np.append(starts[1:], ends[-1]))
    expected = []
    for (_, state), group in groupby(range(step_count), lambda t: (block_indices[t], states[t])):
        run = list(group)
        expected.append(f"chr\t{starts[run[0]]}\t{clipped_ends[run[-1]]}\t{'ab'[state]}")
    assert stream.getvalue().decode().splitlines() == expected
