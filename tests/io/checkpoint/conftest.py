import copyreg
import json
import pickle
import tarfile
from functools import cache
from pathlib import Path

import pytest

import likeliest as lk

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures/released"
# The order of additions in a score can depend on how a push is divided among threads.
SCORE_TOLERANCE = 1e-12


@cache
def read_released_files():
    """Return ``{name: content}`` for the files that commit e5f593a wrote."""
    with tarfile.open(FIXTURE_DIRECTORY / "e5f593a.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@cache
def read_expected_results():
    return json.loads(read_released_files()["expected.json"])


def list_released_files(prefix):
    return [name for name in read_expected_results() if name.startswith(prefix)]


def assert_same_result(actual, expected):
    """Compare JSON data: floats within ``SCORE_TOLERANCE``, and all else exactly."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_same_result([actual[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same_result(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=SCORE_TOLERANCE)
    else:
        assert actual == expected


@pytest.fixture
def load_bytes(tmp_path):
    def load(content, **options):
        (tmp_path / "input").write_bytes(content)
        return lk.load(tmp_path / "input", **options)

    return load


@pytest.fixture
def reload_pickle(load_bytes):
    return lambda value, protocol=None, **options: load_bytes(
        pickle.dumps(value, protocol), **options
    )


@pytest.fixture
def reload_checkpoint(tmp_path):
    def reload(stream):
        lk.save(stream, tmp_path / "stream.ckpt")
        return lk.load(tmp_path / "stream.ckpt")

    return reload


@pytest.fixture(autouse=True)
def _default_exception_pickling(monkeypatch):
    """Importing Dask registers tblib's reducer for exceptions, which the allowlist refuses."""
    for cls in list(copyreg.dispatch_table):
        if issubclass(cls, BaseException):
            monkeypatch.delitem(copyreg.dispatch_table, cls)
