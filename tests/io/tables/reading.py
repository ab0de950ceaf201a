"""Models and functions for testing the table reader without a decoder."""

import io
from typing import NamedTuple

import numpy as np

import likeliest as lk
from likeliest.io.files import Source
from likeliest.io.inputs import InputFile, InputOptions, open_evidence, open_input
from likeliest.io.tables.evidence import EvidenceFieldParser

START = [0.6, 0.4]
TRANSITIONS = [[0.9, 0.1], [0.1, 0.9]]


def make_hmm(emissions, **options):
    return lk.HMM(START, TRANSITIONS, emissions, states=["low", "high"], **options)


SCALAR_MODEL = make_hmm(lk.Gaussian([0, 5], [1, 1]))
VECTOR_MODEL = make_hmm(lk.Gaussian([[0, 5], [5, 0]], 1))
SYMBOL_MODEL = make_hmm(lk.Categorical(np.full((2, 4), 0.25), ["dry spell", "rain", "#", '"']))


class MemorySource(Source):
    """Bytes in memory that behave as a file or as a pipe."""

    def __init__(self, content, *, is_live=False):
        super().__init__("-")
        self._content = content.encode() if isinstance(content, str) else content
        self.size = None if is_live else len(self._content)

    def open(self):
        return io.BufferedReader(io.BytesIO(self._content))


class Result(NamedTuple):
    """All that the reader returned, with one entry for each row. A missing value is None."""

    input_file: InputFile
    values: list
    keys: list
    rows: list
    records: list
    locations: list
    notices: list


def read_table(content, model=SCALAR_MODEL, *, is_live=False, opener=open_input, **options):
    """Read text, bytes or a ``Source``."""
    source = content if isinstance(content, Source) else MemorySource(content, is_live=is_live)
    notices = []
    input_file = opener(source, model, InputOptions(**options), notify=notices.append)
    entries = []
    for chunk in input_file.chunks:
        values = chunk.values
        if isinstance(values, np.ndarray):
            values = np.where(np.isnan(values), None, values).tolist()
        order = chunk.order or range(len(entries), len(entries) + len(values))
        entries += zip(
            order,
            values,
            [chunk.key] * len(values),
            chunk.get_rows(),
            chunk.get_records(),
            map(chunk.locate, range(len(values))),
            strict=True,
        )
    entries.sort()
    assert [entry[0] for entry in entries] == list(range(len(entries)))
    columns = [[entry[index] for entry in entries] for index in range(1, 6)]
    return Result(input_file, *columns, notices)


def read_evidence(content, network, **options):
    def open_rows(source, _network, input_options, notify):
        parser = EvidenceFieldParser(network.names, input_options.missing, input_options.decimal)
        return open_evidence(source, parser, input_options, notify=notify)

    return read_table(content, network, opener=open_rows, **options)
