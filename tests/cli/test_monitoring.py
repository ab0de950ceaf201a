import csv
import io
import tracemalloc

import numpy as np
import pytest

import likeliest as lk
from likeliest.cli import confidence_writer
from likeliest.io.chunk import Chunk
from likeliest.io.writers import DelimitedWriter, SegmentWriter, StateLabels
from tests.cli.sample_models import AMBIGUOUS_VALUES, MODELS, TABLE, TRANSITIONS

TIMEOUT_SECONDS = 120


def parse_rows(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def _small_records(monkeypatch):
    monkeypatch.setattr(confidence_writer, "_RECORD_STEPS", 37)
    monkeypatch.setattr(confidence_writer, "_MAX_RESIDENT_BYTES", 100)


@pytest.mark.usefixtures("_small_records")
@pytest.mark.parametrize("options", [[], ["--confidence"], ["--latency", "0"]])
def test_the_columns_are_those_of_filtering_for_each_key(run_on_text, options):
    keys = np.resize(list("aab"), len(AMBIGUOUS_VALUES))
    content = "id,x\n" + "".join(map("{},{}\n".format, keys, AMBIGUOUS_VALUES, strict=True))
    options = ["--by", "id", "--probabilities", "--anomaly-score", *options]
    header, *rows = parse_rows(run_on_text("gaussian", content, *options).out)
    assert header[-3:] == ["p_low", "p_high", "anomaly_score"]
    expected = lk.filter_states(MODELS["gaussian"], AMBIGUOUS_VALUES, by=keys)
    numbers = np.array(rows)[:, -3:].astype(float)
    np.testing.assert_allclose(numbers[:, :2], expected.probabilities, rtol=1e-5)
    np.testing.assert_allclose(numbers[:, 2], expected.anomaly_scores, rtol=1e-5)


def test_a_missing_value_scores_zero_and_a_restart_infinity(run_on_text):
    rows = parse_rows(run_on_text("gaussian", TABLE, "--anomaly-score").out)
    assert rows[2] == ["Tue", "", "low", "0"]
    options = ["--anomaly-score", "--on-impossible", "restart"]
    rows = parse_rows(run_on_text("left to right", "x\n0\n1\n0\n", *options).out)
    assert [row[-1] for row in rows[1:]] == ["0", "0.693147", "inf"]


def test_fasta_gives_rows_with_probabilities(run_on_text):
    output = run_on_text("dna", ">s\nAC\n", "--probabilities", "--confidence").out
    assert [len(line.split("\t")) for line in output.splitlines()] == [7, 7, 7]


@pytest.mark.parametrize(
    "options",
    [
        ["--probabilities", "--segments"],
        ["--anomaly-score", "--segment-starts"],
        ["--segment-starts", "--rows"],
        ["--segment-starts", "--confidence"],
    ],
)
def test_conflicting_options_are_refused(run_on_text, options):
    result = run_on_text("gaussian", TABLE, *options)
    assert result.status == 2
    assert "cannot be combined" in result.err


@pytest.mark.parametrize(
    ("model_name", "valid_row", "invalid_row", "missing_row"),
    [
        ("gaussian", "4.5", "ERR", "NA"),
        ("gaussian", "4.5", "-inf", "NA"),
        ("categorical", "Rain", "Snow", "NA"),
        ("left to right", "0", "0.5", "NA"),
        ("bivariate", "0,5", "ERR,1", "NA,1"),
        ("chain", "0,5", "ERR,1", "NA,NA"),
    ],
)
def test_invalid_values_are_missing_and_counted(
    run_on_text, model_name, valid_row, invalid_row, missing_row
):
    header = "a,b" if "," in valid_row else "a"

    def run_decode(row, *options):
        content = "\n".join([header, *[valid_row, row] * 300, ""])
        return run_on_text(model_name, content, "-c", header, "--anomaly-score", *options)

    assert run_decode(invalid_row).status == 1
    result = run_decode(invalid_row, "--on-invalid", "missing")
    assert result.out == run_decode(missing_row).out.replace(missing_row, invalid_row)
    messages = result.err.splitlines()
    assert len(messages) == 11
    assert "line 3" in messages[0]
    assert "300 rows" in messages[-1]


@pytest.mark.parametrize("options", [[], ["--time", "t"], ["--by", "id"], ["--only", "high"]])
def test_segment_starts_are_those_of_the_segments(run_on_text, options):
    rows = (f"{step},k{step // 150},{x}\n" for step, x in enumerate(AMBIGUOUS_VALUES * 4 - 7.5))
    arguments = ("gaussian", "t,id,x\n" + "".join(rows), "-c", "x", *options)
    segments = list(csv.DictReader(io.StringIO(run_on_text(*arguments, "--segments").out)))
    starts = list(csv.DictReader(io.StringIO(run_on_text(*arguments, "--segment-starts").out)))
    assert len(starts) > 5
    expected = [[segment[name] for name in starts[0]] for segment in segments]
    assert sorted(list(row.values()) for row in starts) == sorted(expected)


@pytest.mark.parametrize(
    ("option", "expected_lines"),
    [
        ("--segment-starts", ["start,state", "0,low"]),
        ("--anomaly-score", ["x,state,anomaly_score", "0,low,1.42976"]),
    ],
)
def test_a_pipe_gets_its_output_before_it_ends(start_process, tmp_path, option, expected_lines):
    lk.save(MODELS["gaussian"], tmp_path / "model.json")
    options = ["--latency", 0, "--on-invalid", "missing", option]
    process = start_process("decode", tmp_path / "model.json", "-", *options)
    process.stdin.write("x\n0\n")
    assert [process.stdout.readline().strip() for _ in expected_lines] == expected_lines
    _, messages = process.communicate("ERR\n5\n", TIMEOUT_SECONDS)
    assert process.returncode == 0
    assert "line 3" in messages


@pytest.mark.usefixtures("_small_records")
def test_confidence_reads_covariates_and_wig_from_its_file(cli, run_on_text, tmp_path):
    transitions = lk.LogitTransitions(np.log(TRANSITIONS), [[0, 1], [-1, 0]], ["z"])
    model = lk.HMM([0.5, 0.5], transitions, lk.Gaussian([0, 5], [1, 1]), feature_names=["x"])
    covariates = np.sin(AMBIGUOUS_VALUES * 100).round(2)
    lk.save(model, tmp_path / "logit.json")
    rows = map("{},{}\n".format, AMBIGUOUS_VALUES, covariates, strict=True)
    (tmp_path / "in.csv").write_text("x,z\n" + "".join(rows))
    options = ["--confidence", "--anomaly-score", "--on-invalid", "missing"]
    output = cli("decode", tmp_path / "logit.json", tmp_path / "in.csv", *options).out
    path = lk.decode(model, AMBIGUOUS_VALUES, covariates=covariates)
    expected = lk.confidence(model, AMBIGUOUS_VALUES, path, covariates=covariates)
    confidences = np.array(parse_rows(output)[1:])[:, 3].astype(float)
    np.testing.assert_allclose(confidences, expected, atol=1e-4)
    wig = "variableStep chrom=c\n1 -9\n2 -9\n7 15\n"
    output = run_on_text("gaussian", wig, "--confidence").out
    assert output == "c\t0\t2\tlow\t1.0000\nc\t6\t7\thigh\t1.0000\n"


def test_the_memory_of_confidence_does_not_grow_with_the_sequence(monkeypatch):
    monkeypatch.setattr(confidence_writer, "_MAX_RESIDENT_BYTES", 2**16)
    model = MODELS["dna"]
    chunk = Chunk("s", lk.DNA("ACGT" * 2**14), str, list)

    def measure_peak_bytes(chunk_count):
        table = DelimitedWriter(io.BytesIO(), io.BytesIO(), "\t", is_genomic=True)
        segments = SegmentWriter(table, StateLabels(model.states, table, None), "s")
        tracemalloc.start()
        writer = confidence_writer.ConfidenceWriter(segments, model, 1)
        for _ in range(chunk_count):
            writer.add_chunk(chunk)
            writer.write(np.zeros(len(chunk.values), np.int32))
        writer.close()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)
    added_step_count = 40 * len(chunk.values)
    assert measure_peak_bytes(48) - measure_peak_bytes(8) < added_step_count / 2
