"""A fixture that varies how a file is divided when it is read."""

import pytest

from likeliest.io import files


@pytest.fixture(params=[2**18, 7])
def any_chunks(request, monkeypatch):
    """Also read in chunks so small that every line is split."""
    monkeypatch.setattr(files, "CHUNK_BYTES", request.param)
