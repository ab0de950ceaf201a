import pandas as pd
import pytest

from tests.cluster.local_cluster import SEQUENCES, start_client


@pytest.fixture(scope="package")
def client():
    with start_client() as shared_client:
        yield shared_client


@pytest.fixture
def data_directory(tmp_path):
    """A directory with one CSV file for each of ``SEQUENCES``."""
    directory = tmp_path / "data"
    directory.mkdir()
    for index, counts in enumerate(SEQUENCES):
        pd.DataFrame({"count": counts}).to_csv(directory / f"{index:02}.csv", index=False)
    return directory
