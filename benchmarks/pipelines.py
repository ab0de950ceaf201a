"""Each command from files to files, beside a script that uses the fastest peer."""

import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import likeliest as lk
from benchmarks.chunking import train_crfsuite
from benchmarks.networks import sample_evidence
from benchmarks.report import Table
from benchmarks.timing import EXAMPLES, LIKELIEST, measure_command
from benchmarks.treebank import extract_word_features, read_treebank
from benchmarks.workloads import get_data_directory

TAGGER_L2 = 0.1  # the default of ``likeliest tag fit``

_HMMLEARN = """
import sys, numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM
task, path = sys.argv[1:]
wig = {"sep": " ", "skiprows": 1, "names": ["time", "volume"]}
table = pd.read_csv(path, **wig if task == "wig" else {})
model = GaussianHMM(2, n_iter=3, tol=0, init_params="", implementation="scaling")
model.startprob_, model.transmat_ = np.full(2, 0.5), np.array([[0.99, 0.01], [0.01, 0.99]])
model.means_, model.covars_ = np.array([[1100.0], [850.0]]), np.full((2, 1), 16000.0)
if task == "fit":
    print(model.fit(table[["volume"]].to_numpy()).means_)
    sys.exit()
lengths = None
if task == "keys":
    table = table.sort_values("id", kind="stable")
    lengths = table.groupby("id").size().to_numpy()
table["state"] = np.array(["high", "low"])[model.predict(table[["volume"]].to_numpy(), lengths)]
if task != "rows":
    table = table[table["state"] != table["state"].shift()]
table.to_csv(sys.stdout, index=False)
"""
_PYAGRUM = """
import csv, sys, pyagrum as gum
network, writer = gum.loadBN(sys.argv[1]), csv.writer(sys.stdout)
engine = gum.LazyPropagation(network, 0, 0, False)
engine.setNumberOfThreads(1)
for row in csv.DictReader(open(sys.argv[2])):
    engine.setEvidence({name: state for name, state in row.items() if state})
    best = engine.mpe()
    writer.writerow([*best.todict(withLabels=True).values(), network.log2JointProbability(best)])
"""
_CRFSUITE = """
import sys, pycrfsuite
from benchmarks.treebank import extract_word_features
tagger = pycrfsuite.Tagger()
tagger.open(sys.argv[1])
for words in map(str.split, open(sys.argv[2], encoding="utf-8")):
    print(*map("{}/{}".format, words, tagger.tag(extract_word_features(words))))
"""


class Pipeline(NamedTuple):
    """The arguments of ``likeliest``, and those of Python for the peer's script."""

    name: str
    arguments: list
    peer: str
    peer_arguments: list


def _make_series_pipelines(directory):
    model = EXAMPLES / "nile.json"
    csv_path = directory / "series.csv"
    wig_path = directory / "series.wig"
    fit_options = ["--from", model, "--iterations", 3, "-o", directory / "fitted.json"]
    for row_count in (100, 300_000, 3_000_000):
        volumes = lk.sample(lk.load(model), row_count, 0).observations.round(2)
        frame = pd.DataFrame({"time": np.arange(row_count) + 1, "volume": volumes})
        frame.to_csv(csv_path, index=False)
        wig_lines = frame.to_csv(sep=" ", header=False, index=False)
        wig_path.write_text(f"variableStep chrom=a\n{wig_lines}")
        for name, arguments, *script_arguments in (
            ("decode, CSV to rows", ["decode", model, csv_path, "-c", "volume"], "rows", csv_path),
            (
                "decode, CSV to segments",
                ["decode", model, csv_path, "--time", "time"],
                "runs",
                csv_path,
            ),
            ("decode, wig to BED", ["decode", model, wig_path], "wig", wig_path),
            ("fit, 3 iterations", ["fit", csv_path, "-c", "volume", *fit_options], "fit", csv_path),
        ):
            script = ["-c", _HMMLEARN, *script_arguments]
            yield Pipeline(f"{name}, {row_count} rows", arguments, "hmmlearn", script)
    volumes = np.random.default_rng(0).normal(975, 200, 200_000).round()
    for key_count in (1, 5000):
        keys = [f"s{row % key_count}" for row in range(len(volumes))]
        pd.DataFrame({"id": keys, "volume": volumes}).to_csv(csv_path, index=False)
        name = f"decode --by, {key_count} interleaved keys, {len(volumes)} rows"
        arguments = ["decode", model, csv_path, "--by", "id", "--segments"]
        yield Pipeline(name, arguments, "hmmlearn", ["-c", _HMMLEARN, "keys", csv_path])


def _make_genome_pipelines(directory, fasta_path):
    model = EXAMPLES / "cpg-islands.json"
    script = Path(__file__).with_name("hmmlearn_to_bed.py")
    lines = gzip.decompress(fasta_path.read_bytes()).splitlines(keepends=True)
    tenth_path = directory / "tenth.fa.gz"
    tenth_path.write_bytes(gzip.compress(b"".join(lines[: len(lines) // 10]), 6))
    for size, path in (("2 Mb", tenth_path), ("20 Mb", fasta_path)):
        name = f"decode, FASTA to BED, {size}"
        yield Pipeline(name, ["decode", model, path], "hmmlearn", [script, model, path])


def _make_evidence_pipelines(directory, network_path):
    bif_path = directory / "network.bif"
    csv_path = directory / "evidence.csv"
    bif_path.write_bytes(gzip.decompress(network_path.read_bytes()))
    for row_count in (1, 1000, 10_000):
        rows = sample_evidence(lk.load(bif_path), 0.5, row_count)
        pd.DataFrame(rows).to_csv(csv_path, index=False)
        script = ["-c", _PYAGRUM, bif_path, csv_path]
        name = f"explain, alarm, {row_count} rows"
        yield Pipeline(name, ["explain", bif_path, csv_path], "pyAgrum", script)


def _make_tagging_pipelines(directory, text_directory):
    model_path = directory / "tagger.json"
    peer_path = directory / "tagger.crfsuite"
    text_path = directory / "sentences.txt"
    training_path = text_directory / "en_ewt-ud-dev.conllu.gz"
    fit_command = [*LIKELIEST, "tag", "fit", training_path, "-o", model_path]
    subprocess.run(fit_command, check=True, capture_output=True)
    words, tags = read_treebank(text_directory, "dev")
    train_crfsuite(map(extract_word_features, words), tags, peer_path, c2=TAGGER_L2)
    test_words, _ = read_treebank(text_directory, "test")
    for sentences in (test_words[:5], test_words, test_words * 40):
        text_path.write_text("".join(f"{' '.join(row)}\n" for row in sentences), encoding="utf-8")
        name = f"tag run, {sum(map(len, sentences))} words"
        arguments = ["tag", "run", model_path, text_path, "--format", "text"]
        yield Pipeline(name, arguments, "python-crfsuite", ["-c", _CRFSUITE, peer_path, text_path])


def iterate_pipelines(pattern):
    """Yield each pipeline while its input files exist."""
    data_directory = get_data_directory()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        groups = [_make_series_pipelines(directory)]
        if data_directory:
            groups += [
                _make_genome_pipelines(directory, data_directory / "dna/human-chrX-20Mb.fa.gz"),
                _make_evidence_pipelines(
                    directory, data_directory / "networks/bnlearn/alarm.bif.gz"
                ),
                _make_tagging_pipelines(directory, data_directory / "text"),
            ]
        for group in groups:
            yield from (pipeline for pipeline in group if re.search(pattern, pipeline.name))


def measure_pipelines(pattern):
    table = Table("pipelines", "workload", "seconds", "peak_mb", "peer", "speedup", "peer_peak_mb")
    for pipeline in iterate_pipelines(pattern):
        cost = measure_command(*LIKELIEST, *pipeline.arguments)
        peer_cost = measure_command(sys.executable, *pipeline.peer_arguments, round_count=2)
        speedup = peer_cost.seconds / cost.seconds
        table.add_row(pipeline.name, *cost, pipeline.peer, speedup, peer_cost.peak_megabytes)
    return [table]
