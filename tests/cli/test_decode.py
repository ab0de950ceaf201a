import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import likeliest as lk
from tests.cli.sample_models import AMBIGUOUS_TABLE, AMBIGUOUS_VALUES, MODELS, TABLE
from tests.paths import EXAMPLES

PROPERTY_SETTINGS = settings(
    deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def parse_rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_rows_are_written_with_a_state_column(run_on_text):
    result = run_on_text("gaussian", 'state;x\n"a;b";0,50\nc;5\n')
    assert result.out == 'state;x;decoded_state\n"a;b";0,50;low\nc;5;high\n'
    assert run_on_text("gaussian", "x\n").out == "x,state\n"


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("options", [[], ["--by", "key"]])
def test_records_are_written_byte_for_byte(run_on_text, tmp_path, options):
    header = b'"x", note ,key'
    records = [b"0.50, =1+1,a", b'+0,"quoted",b', b'0e0,"a ""b"",\nc",a', b" 0 ,caf\xe9\t,b"]
    content = b"\n".join([header, *records])
    run_on_text("gaussian", content, "-c", "x", "-o", tmp_path / "out", *options)
    expected = header + b",state\n" + b"".join(record + b",low\n" for record in records)
    assert (tmp_path / "out").read_bytes() == expected


def test_a_long_field_is_unchanged(run_on_text):
    record = "0," + "x" * 200_000
    assert run_on_text("gaussian", f"x,note\n{record}\n", "-c", "x").out.endswith(f"{record},low\n")


@settings(PROPERTY_SETTINGS, max_examples=60)
@given(st.lists(st.text(' \t,;"\n=#aé', max_size=5), min_size=1, max_size=6))
def test_every_row_is_written_once_with_its_fields(run_on_text, notes):
    rows = [["x", "note"], *(["0", note] for note in notes)]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    result = run_on_text("gaussian", buffer.getvalue(), "-c", "x", "--quotes")
    assert [row[:-1] for row in parse_rows(result.out)] == rows


def test_labels_are_quoted_and_escaped(run_on_text):
    assert run_on_text("left to right", "x\n0\n1\n").out == 'x,state\n0,"\'=f(a,b)"\n1,-\n'


@pytest.mark.parametrize(
    ("model_name", "state", "label"),
    [("gaussian", "high", "high"), ("gaussian", " HIGH", "high"), ("integer names", "0", "0")],
)
def test_only_selects_a_state_by_name(run_on_text, model_name, state, label):
    result = run_on_text(model_name, TABLE, "--only", state)
    assert result.out == f"day,level,state\nThu,5.5,{label}\n"


def test_segments_have_times(run_on_text):
    result = run_on_text("gaussian", "day,x\n1,0\n2,\n3,0\n4,5\n", "--time", "DAY")
    assert result.out == "start,end,state,steps\n1,3,low,3\n4,4,high,1\n"


def test_sort_options_reach_the_reader(run_on_text):
    arguments = ("gaussian", "t,x\n3,5\n1,0\n4,5\n2,0\n", "--time", "t")
    assert "--sort" in run_on_text(*arguments).err
    assert parse_rows(run_on_text(*arguments, "--sort").out)[1:] == [
        ["1", "2", "low", "2"],
        ["3", "4", "high", "2"],
    ]
    starts = [row[0] for row in parse_rows(run_on_text(*arguments, "--no-sort").out)[1:]]
    assert starts == ["3", "1", "4", "2"]


def test_skipped_rows_are_reported_once(run_on_text):
    result = run_on_text("gaussian", "key,x\na,0\n# calibrated\nb,0\n", "--by", "key")
    assert result.out == "key,x,state\na,0,low\nb,0,low\n"
    assert result.err.count("comment") == 1


def test_table_options_reach_the_reader(run_on_text):
    table = "name,x\na,0\nTotal,5\n"
    assert run_on_text("gaussian", table, "--summary-rows", "skip").out.endswith("a,0,low\n")
    assert run_on_text("gaussian", table, "--summary-rows", "keep").out.endswith("Total,5,high\n")
    result = run_on_text("gaussian", 'token\tx\n"\t0\n"\t5\n', "-c", "x", "--no-quotes")
    assert result.out == 'token\tx\tstate\n"\t0\tlow\n"\t5\thigh\n'


def test_ambiguous_varying_transitions_are_refused_for_several_sequences(cli, tmp_path):
    transitions = lk.Varying([np.full((2, 2), 0.5)] * 3)
    lk.save(lk.HMM([0.5, 0.5], transitions, lk.Gaussian([0, 5], 1)), tmp_path / "model.json")
    (tmp_path / "in").write_text("key,x\na,0\na,0\nb,5\nb,5\n")
    result = cli("decode", tmp_path / "model.json", tmp_path / "in", "--by", "key")
    assert (result.status, result.out) == (1, "key,x,state\n")
    assert "shared" in result.err


def test_parquet_input(cli, tmp_path):
    pd.read_csv(EXAMPLES / "nile.csv").to_parquet(tmp_path / "nile.parquet")
    model = EXAMPLES / "nile.json"
    expected = cli("decode", model, EXAMPLES / "nile.csv", "-c", "volume").out
    assert cli("decode", model, tmp_path / "nile.parquet", "-c", "volume").out == expected


def test_fasta_gives_bed_or_rows(run_on_text):
    assert run_on_text("dna", ">a b\nATG\nC\n>c\nA\n").out == (
        "a\t0\t2\tAT\na\t2\t4\tGC_rich\nc\t0\t1\tAT\n"
    )
    assert run_on_text("dna", ">a\naG\n", "--rows").out == (
        "record\tposition\tbase\tstate\na\t1\ta\tAT\na\t2\tG\tGC_rich\n"
    )


@pytest.mark.usefixtures("any_chunks")
def test_bed_segments_span_no_long_gap_and_do_not_overlap(run_on_text):
    wig = (
        "variableStep chrom=a span=2\n1 0\n21 0\n500001 0\n500021 5\n"
        "fixedStep chrom=b start=1 step=10 span=25\n0\n5\n5\n"
    )
    assert run_on_text("gaussian", wig).out.splitlines() == [
        "a\t0\t22\tlow",
        "a\t500000\t500002\tlow",
        "a\t500020\t500022\thigh",
        "b\t0\t10\tlow",
        "b\t10\t45\thigh",
    ]
    result = run_on_text("gaussian", wig, "--max-gap", 10**6, "--only", "low")
    assert result.out == "a\t0\t500002\tlow\nb\t0\t10\tlow\n"


@pytest.mark.usefixtures("any_chunks")
def test_interleaved_sequences_keep_their_row_order(run_on_text):
    rng = np.random.default_rng(0)
    keys = rng.integers(5, size=300)
    values = rng.normal(2.5, 1, 300).round(3)
    text = "key,x\n" + "".join(f"{key},{value}\n" for key, value in zip(keys, values, strict=True))
    arguments = ("gaussian", text, "--by", "key")
    rows = np.array(parse_rows(run_on_text(*arguments, "--confidence").out)[1:])
    segments = parse_rows(run_on_text(*arguments, "--segments").out)[1:]
    np.testing.assert_array_equal(rows[:, 1].astype(float), values)
    for key in range(5):
        path = lk.decode(MODELS["gaussian"], values[keys == key])
        confidences = lk.confidence(MODELS["gaussian"], values[keys == key], path)
        assert rows[keys == key, 2].tolist() == path.labels
        np.testing.assert_allclose(rows[keys == key, 3].astype(float), confidences, atol=1e-4)
        actual = [(int(row[1]), int(row[2]), row[3]) for row in segments if row[0] == str(key)]
        assert actual == path.segments(named=True)


def test_confidence_respects_the_end_weights_of_the_path(cli, tmp_path):
    emissions = lk.Gaussian([0, 5], [1, 1])
    model = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emissions, end=[0, 1])
    lk.save(model, tmp_path / "model.json")
    (tmp_path / "in").write_text("x\n0\n1\n")
    result = cli("decode", tmp_path / "model.json", tmp_path / "in", "--confidence")
    assert result.out.splitlines()[-1] == "1,1,1.0000"


@pytest.mark.parametrize(
    ("model_name", "content", "options", "message"),
    [
        ("gaussian", TABLE + "Fri,high\n", ["-c", "level"], "line 6"),
        ("gaussian", TABLE + "Fri,inf\n", ["-c", "level"], "line 6"),
        ("dna", ">a\nAC\n>b\nACGT\nAC!T\n", [], "b, base 7: '!'"),
        ("left to right", "x\n0\n1\n0\n", [], "line 4: no path"),
        ("gaussian", TABLE, ["--only", "mid"], "--only 'mid' is not a state"),
        ("gaussian", TABLE, ["--method", "peek-reset"], "--method needs --latency"),
        ("gaussian", TABLE, ["--latency", "2", "--seed", "1"], "--seed does not apply"),
        ("gaussian", TABLE, ["--latency", "2", "--confidence"], "cannot be combined"),
        ("gaussian", TABLE, ["--sort"], "--sort needs --time"),
        ("gaussian", TABLE, ["--separator", "::"], "not '::'"),
        ("gaussian", TABLE, ["--thread", "0"], "No such option"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_error_is_one_line_and_preserves_the_previous_output(
    run_on_text, tmp_path, model_name, content, options, message
):
    (tmp_path / "out").write_text("previous")
    status, _, error_text = run_on_text(model_name, content, *options, "-o", tmp_path / "out")
    assert status > 0
    assert message in error_text
    assert error_text.count("\n") == 1
    assert (tmp_path / "out").read_text() == "previous"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "model.json", "out"]


TOKENS = [*'\n\n,;\t "#>1xA', "0.5", "variableStep", "fixedStep start=1"]


@settings(PROPERTY_SETTINGS, max_examples=300)
@given(
    st.sampled_from(list(MODELS)),
    st.lists(st.sampled_from(TOKENS)),
    st.sampled_from(["--rows", "--header", "--by=x"]),
)
def test_arbitrary_text_gives_a_result_or_a_message(run_on_text, model_name, tokens, option):
    status, output, error_text = run_on_text(model_name, "".join(tokens), option)
    assert all(line.startswith("likeliest: ") for line in error_text.splitlines())
    assert error_text if status else output or option == "--header"


def test_labels_before_an_impossible_row_are_written(run_on_text):
    assert run_on_text("left to right", "x\n0\n1\n0\n").out.count("\n") == 3


def test_a_restart_is_reported(run_on_text):
    result = run_on_text("left to right", "x\n0\n1\n0\n", "--on-impossible", "restart")
    assert (result.status, result.out.count("\n")) == (0, 4)
    assert result.err == "likeliest: started a new path at line 4\n"


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("--latency 2", lk.Steered(2)),
        ("--latency 2 --method peek-search --discount 0.1", lk.PeekSearch(2, 0.1)),
        ("--latency 2 --method randomized --seed 4", lk.RandomizedPeekSearch(2, 4)),
        ("--latency 2 --method peek-reset", lk.PeekReset(2)),
        ("--beams 1", lk.Beam(1)),
    ],
)
def test_method_options_select_the_decoder(run_on_text, options, method):
    result = run_on_text("gaussian", AMBIGUOUS_TABLE, *options.split())
    labels = [row[1] for row in parse_rows(result.out)[1:]]
    assert labels == lk.decode(MODELS["gaussian"], AMBIGUOUS_VALUES, method=method).labels
    assert labels != lk.decode(MODELS["gaussian"], AMBIGUOUS_VALUES).labels


@pytest.mark.parametrize("options", [[], ["--latency", 2]])
def test_a_dynamic_network_fills_in_rows(cli, tmp_path, options):
    (tmp_path / "days.csv").write_text("day,Umbrella\n1,YES\n2,\n3,yes\n4,no\n")
    result = cli(
        "decode", EXAMPLES / "umbrella.bif", tmp_path / "days.csv", "--keep", "day", *options
    )
    assert result.out == "day,Umbrella,rain\n1,YES,yes\n2,yes,yes\n3,yes,yes\n4,no,no\n"


def test_a_static_network_is_referred_to_explain(cli):
    result = cli("decode", EXAMPLES / "lawn.bif", EXAMPLES / "lawn.csv")
    assert "likeliest explain takes a static network" in result.err
