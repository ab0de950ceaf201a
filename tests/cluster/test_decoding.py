import pickle

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from tests.cluster.local_cluster import MODEL, SEQUENCES, summarize_paths


@pytest.mark.parametrize("options", [{}, {"latency": 2, "allowed": [{0: "high"}, None] * 6}])
def test_sequences_decode_as_they_do_locally(client, options):
    actual = lk.decode_many(MODEL, SEQUENCES, client=client, **options)
    assert summarize_paths(actual) == summarize_paths(lk.decode_many(MODEL, SEQUENCES, **options))


def test_an_empty_batch_has_no_paths(client):
    assert len(lk.decode_many(MODEL, [], client=client)) == 0


def test_only_the_workers_read_files(client, data_directory, monkeypatch):
    expected = summarize_paths(lk.decode_many(MODEL, SEQUENCES))
    monkeypatch.delattr("likeliest.cluster.files.FsspecSource.open")
    monkeypatch.delattr("likeliest.io.files.Source.open")
    for files in (
        f"{data_directory}/*.csv",
        f"file://{data_directory}",
        sorted(data_directory.iterdir()),
        lk.Files(data_directory, columns="count"),
    ):
        paths = lk.decode_many(MODEL, files, client=client)
        assert summarize_paths(paths) == expected
        assert paths.keys[3] == (str(data_directory / "03.csv"), "")


def test_a_sequence_may_span_the_files_of_a_parquet_dataset(client, tmp_path):
    for index, counts in enumerate(np.array_split(SEQUENCES[0], 12)):
        pd.DataFrame({"count": counts}).to_parquet(tmp_path / f"part.{index}.parquet")
    paths = lk.decode_many(MODEL, tmp_path, client=client)
    assert summarize_paths(paths) == summarize_paths([lk.decode(MODEL, SEQUENCES[0])])


def test_notices_become_warnings(client, tmp_path):
    (tmp_path / "a.csv").write_text("day,count\n1,2\n2,3\nTotal,5\n")
    with pytest.warns(UserWarning, match="a.csv: skipped line 4, a 'Total' row"):
        paths = lk.decode_many(MODEL, lk.Files(tmp_path, columns="count"), client=client)
    assert paths[0].labels == ["low", "low"]


def test_an_invalid_file_is_named_and_the_others_are_kept(client, data_directory):
    (data_directory / "04.csv").write_text("count\n1\n-2\n")
    (data_directory / "07.csv").write_text("count\n1\nmany\n")
    with pytest.raises(lk.BatchError, match=r"04.csv: line 3: -2.*2 of 12") as raised:
        lk.decode_many(MODEL, data_directory, client=client)
    assert list(raised.value.paths.errors) == [4, 7]
    assert raised.value.paths[11].labels == lk.decode(MODEL, SEQUENCES[11]).labels


def test_an_invalid_sequence_is_named_and_the_others_are_kept(client):
    with pytest.raises(lk.BatchError, match="sequence 13, step 1") as raised:
        lk.decode_many(MODEL, [*SEQUENCES, [1], [1, 0.5], [2]], client=client)
    assert np.isfinite(np.delete(raised.value.paths.scores, 13)).all()
    with pytest.raises(lk.ObservationError):
        raised.value.paths[13]
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
