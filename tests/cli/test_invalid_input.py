import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.paths import EXAMPLES, FIXTURES

OVERSIZED_INPUT_SCRIPT = """
import gzip, resource, numpy as np, likeliest as lk
from scipy import sparse
from likeliest.io import files
def load_text(text, repeat_count=1):
    with gzip.open("model.gz", "wt", compresslevel=1) as file:
        for _ in range(repeat_count):
            file.write(text)
    return lk.load("model.gz")
chain = lk.Chain([0, 0], np.zeros((2, 2)))
huge_matrix = np.broadcast_to(0.0, (2**14, 2**14))
two_slices = lk.Network(dict.fromkeys([f"{n}_{t}" for n in range(40) for t in "01"], "ab"),
                  {f"{n}_1": [f"{n}_0"] for n in range(40)})
files.MAX_MODEL_BYTES = 2**24
address_space_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (address_space_bytes + 2**29,) * 2)
for index, call in enumerate([
    lambda: lk.Chain(np.zeros(2**22 + 1), sparse.eye_array(2**22 + 1)),
    lambda: lk.Chain(np.zeros(2**14), huge_matrix),
    lambda: lk.fit_hmm([1.0, 2.0], 3, order=10**6),
    lambda: lk.fit_hmm([1.0, 2.0], 10**9),
    lambda: lk.fit_hmm("ab", 2, "categorical", context=6),
    lambda: lk.fit_hmm([1.0, 2.0], 2, "mixture", components=10**9),
    lambda: lk.fit_crf([[["a"], ["b"]]], [["x", "y"]], order=40),
    lambda: lk.fit_crf([[["a"]]], [["x"]], order=10**6),
    lambda: lk.Stream(chain, latency=10**9),
    lambda: lk.decode(lk.Lattice(), [(range(40_000), None, None)]),
    lambda: lk.Network(dict.fromkeys(range(40), "ab"), {0: range(1, 40)}),
    lambda: lk.decode(lk.DynamicNetwork(None, two_slices), [{}]),
    lambda: load_text(" " * 2**20, 17),
    lambda: load_text('{"likeliest": 1, "start": ' + "[" * 10**6),
    lambda: load_text("BAYES 2 100000 100000 1 2 0 1 10000000000"),
    lambda: load_text("<BIF>" + "<a>" * 10**5),
    lambda: load_text('<!DOCTYPE a [<!ENTITY a0 "aaaaaaaaaa">'
        + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12)) + "]><BIF>&a12;</BIF>"),
    lambda: list(files.read_line_blocks([b"1" * 2**20] * 17, "utf-8")),
]):
    try:
        call()
        print(index, "was accepted")
    except ValueError as error:
        if not any(word in str(error) for word in ("limit", " to 1,048,576", "nested", "invalid XML")):
            print(index, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_oversized_input_is_refused_before_it_is_allocated(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", OVERSIZED_INPUT_SCRIPT],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def corrupt_text(data, text):
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, len(text)))
        length = data.draw(st.integers(0, 8))
        text = (
            text[:offset]
            + data.draw(st.text('\t\t\n\n ,;"#>=/.-_e09aN[]{}:()²\0', max_size=4))
            + text[offset + length :]
        )
    return text


FUZZ_SETTINGS = settings(
    max_examples=800,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
COMMANDS = [
    (
        ["decode", EXAMPLES / "nile.json"],
        'year,volume\n1871,1120\n1872,"1,160.5"\n1873,\n',
        ["-c", "volume"],
    ),
    (
        ["decode", EXAMPLES / "nile.json"],
        "track a=b\nfixedStep chrom=a start=1 step=2\n900\n800\nvariableStep chrom=b\n4 900\n",
        [],
    ),
    (["decode", EXAMPLES / "cpg-islands.json"], ">a b\nACGTN\nacg\n>c\nT\n", []),
    (["explain", EXAMPLES / "lawn.bif"], "grass,rain\nwet,\n,no\n", []),
    *(
        (["show"], path.read_text(), [])
        for path in sorted((FIXTURES / "saved_models").glob("[!e]*.json"))
    ),
]


@FUZZ_SETTINGS
@given(st.sampled_from(COMMANDS), st.data())
def test_a_corrupt_input_or_model_gives_a_result_or_a_message(cli, tmp_path, command, data):
    arguments, text, options = command
    (tmp_path / "input").write_text(corrupt_text(data, text), encoding="utf-8")
    result = cli(*arguments, tmp_path / "input", *options)
    assert result.status == 0 or result.err.splitlines()[-1].startswith("likeliest: ")
