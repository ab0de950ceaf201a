"""Tables of results, which are printed as Markdown and stored as CSV."""

import csv
import platform
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def format_number(number):
    """Format a number with three significant digits and no exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


def format_row(fields):
    """Format one row of a Markdown table."""
    texts = (format_number(field) if isinstance(field, float) else str(field) for field in fields)
    return f"| {' | '.join(texts)} |"


def format_header(columns):
    """Format the first two lines of a Markdown table."""
    return f"{format_row(columns)}\n{format_row(['---'] * len(columns))}"


class Table:
    """A table whose rows are printed as they are added."""

    def __init__(self, name, *columns):
        self.name = name
        self.columns = columns
        self.rows = []
        print(f"\n{format_header(columns)}", flush=True)

    def add_row(self, *fields):
        self.rows.append(fields)
        print(format_row(fields), flush=True)

    def write_csv(self):
        with (RESULTS_DIRECTORY / f"{self.name}.csv").open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(self.columns)
            for row in self.rows:
                writer.writerow(
                    format_number(field).replace(",", "") if isinstance(field, float) else field
                    for field in row
                )


def read_results(name):
    """Read a stored table as a list of dicts."""
    with (RESULTS_DIRECTORY / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def describe_machine():
    """Describe the processor and the versions that determine the generated code."""
    processor = platform.processor()
    if (cpu_info := Path("/proc/cpuinfo")).exists():
        lines = [line for line in cpu_info.read_text().splitlines() if "model name" in line]
        if lines:
            processor = f"{lines[0].split(': ')[1]}, {len(lines)} cores"
    features = llvmlite.binding.get_host_cpu_features()
    extension = (
        "AVX-512" if features.get("avx512f") else "AVX2" if features.get("avx2") else "other"
    )
    versions = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy"))
    return (
        f"{processor} ({llvmlite.binding.get_host_cpu_name()}, {extension}); "
        f"Python {platform.python_version()}, {versions}"
    )
