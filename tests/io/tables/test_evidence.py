import pytest

import likeliest as lk
from likeliest.io import grouping
from likeliest.io.inputs import InputOptions, open_input
from tests.io.tables.reading import SCALAR_MODEL, MemorySource, read_evidence

pytestmark = pytest.mark.usefixtures("any_chunks")

NETWORK = lk.Network({"rain": ["yes", "no"], "wet grass": ["0", "1"], "sky": ["NA", "Up", "uP"]})


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        "wet grass,rain\n1,\n,\n0,no\n",
        "Lawn survey\n\n WET_GRASS ; Rain \r\n 1.0 ;n/a\r\n;\r\n\r\n0;No\r\n",
        "Rain,\nwet grass,rain\n1,\n,\nwet grass,rain\n0,no\n",
        '"wet grass"\t"rain"\n"1"\t""\n""\t""\n"0"\t"no"',
    ],
)
def test_saved_variants_give_the_same_evidence(content, is_live):
    result = read_evidence(content, NETWORK, is_live=is_live)
    assert result.values == [[-1, 1, -1], [-1, -1, -1], [1, 0, -1]]


def test_an_exact_state_wins_over_a_marker_and_over_letter_case():
    assert [row[2] for row in read_evidence("sky\nNA\nuP\n Up\n", NETWORK).values] == [0, 2, 1]


def test_a_row_that_equals_the_header_is_evidence_if_it_can_be():
    network = lk.Network({"0": ["0", "1"], "1": ["0", "1"]})
    assert read_evidence("0,1\n1,1\n0,1\n", network).values == [[1, 1], [0, 1]]


def test_kept_fields_are_unchanged():
    result = read_evidence("id,rain\n =1+1,yes\n007,no\n", NETWORK, keep=["ID"])
    assert result.rows == [[" =1+1", "yes"], ["007", "no"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rian,sky\nno,Up\n", "the column 'rian' is not a variable; the nearest is 'rain'; --keep"),
        ("rain,sky\nno,Up\nno,x\nnoo,Up\n", "line 3: 'x' is not a state of 'sky'"),
        ("rain,sky\n0,Up\n", "line 2: '0' is not a state of 'rain'"),
        ("rain,sky\nNone,Up\n", "line 2: 'None' is not a state"),
        ("sky\nup\n", "line 2: 'up' could be 'Up' or 'uP'"),
        ("rain,Rain\nno,no\n", "two columns name 'rain'"),
        ("yes,1\nno,0\n", "the column 'yes' is not a variable"),
    ],
)
def test_invalid_evidence_names_the_cause(content, message):
    with pytest.raises(lk.InputError, match=message):
        read_evidence(content, NETWORK)


def read_labels(texts, states):
    content = "x,label\n" + "".join(f"1,{text}\n" for text in texts)
    input_file = open_input(MemorySource(content), SCALAR_MODEL, InputOptions(labels="label"))
    sequences = grouping.group_sequences(input_file.chunks)
    return grouping.read_labels(sequences, *input_file.labels, states)


def test_labels_are_resolved_like_evidence():
    assert read_labels(["LOW", " high", "", "NA"], ["low", "high"]) == ["low", "high", None, None]
    assert read_labels(["1.0", "2"], [2, 1]) == [1, 2]
    assert read_labels(["a", "A", "A", "None", ""], []) == ["A", "A", "A", "None", None]
    with pytest.raises(lk.InputError, match="line 3: 'mid' is not a state"):
        read_labels(["low", "mid"], ["low", "high"])
