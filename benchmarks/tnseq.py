"""The Tn-Seq command beside TRANSIT, and its model for the 73,385 glycerol sites."""

import gzip
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.report import Table
from benchmarks.timing import LIKELIEST, measure_command
from likeliest.apps.tnseq.model import estimate_parameters
lazy from benchmarks.workloads import get_data_directory

_POSTERIOR_COLUMNS = slice(2, 6)


def read_tnseq(directory):
    """Return the model, and the summed counts of the replicates' wig files in a directory."""
    paths = sorted(Path(directory).glob("*.wig"))
    counts = sum(np.loadtxt(path, comments=["#", "variableStep"])[:, 1] for path in paths)
    counts = counts.astype(np.int64)
    return estimate_parameters(counts).model, counts


def find_differences(first_base, second_base):
    """Yield the lines in which two runs' reports differ, apart from commands and posteriors."""
    for suffix in (".sites.txt", ".genes.txt"):
        reports = (Path(f"{base}{suffix}").read_text() for base in (first_base, second_base))
        for lines in zip(*(report.split("\n") for report in reports), strict=True):
            first_fields, second_fields = (line.split("\t") for line in lines)
            if suffix == ".sites.txt" and lines[0][:1].isdigit():
                del first_fields[_POSTERIOR_COLUMNS], second_fields[_POSTERIOR_COLUMNS]
            is_command = lines[0].startswith(("#Console", "#command line"))
            if first_fields != second_fields and not is_command:
                yield lines


def measure_tnseq(transit_path):
    data_directory = get_data_directory() / "tnseq/sites74605"
    wig_paths = ",".join(map(str, sorted(data_directory.glob("*.wig"))))
    with tempfile.TemporaryDirectory() as directory:
        annotation_path = Path(directory, "genes.prot_table")
        compressed_annotation = (data_directory / "H37Rv.prot_table.gz").read_bytes()
        annotation_path.write_bytes(gzip.decompress(compressed_annotation))
        inputs = wig_paths, annotation_path
        peer_base = Path(directory, "transit")
        our_base = Path(directory, "likeliest")
        peer_cost = measure_command(transit_path, "hmm", *inputs, peer_base, round_count=1)
        cost = measure_command(*LIKELIEST, "tnseq", *inputs, our_base)
        difference_count = len(list(find_differences(our_base, peer_base)))
    columns = "seconds", "peak_mb", "peer", "speedup", "peer_peak_mb", "differing_lines"
    table = Table("tnseq", "workload", *columns)
    speedup = peer_cost.seconds / cost.seconds
    table.add_row(
        "74605 sites", *cost, "TRANSIT", speedup, peer_cost.peak_megabytes, difference_count
    )
    return [table]
