import gzip
import json

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from tests.paths import EXAMPLES

EMISSIONS = {"categorical": lk.Categorical, "gaussian": lk.Gaussian, "poisson": lk.Poisson}
ERRORS = {
    "model": lk.ModelError,
    "observation": lk.ObservationError,
    "impossible": lk.ImpossibleError,
}


def decode_case(case):
    emissions = EMISSIONS[case["emissions"].pop("kind")](**case["emissions"])
    model = lk.HMM(case["start"], case["transitions"], emissions, case.get("end"))
    x = [float(value) if isinstance(value, str) else value for value in case["observations"]]
    return lk.decode(model, x * case.get("repeat", 1))


def test_edge_cases_have_their_expected_results(shared):
    cases = json.loads((shared / "cases/hmm.json").read_text())
    assert len(cases) > 20
    for case in cases:
        expected = case["expect"]
        if "error" in expected:
            with pytest.raises(ERRORS[expected["error"]]) as caught:
                decode_case(case)
            assert getattr(caught.value, "step", None) == expected.get("step"), case["id"]
            continue
        path = decode_case(case)
        assert path.score == pytest.approx(expected["log_probability"], rel=1e-9), case["id"]
        if "state_counts" in expected:
            assert np.bincount(path.states).tolist() == expected["state_counts"], case["id"]
        elif expected["unique"]:
            assert path.states.tolist() == expected["states"], case["id"]


def test_tnseq_labels_equal_transits(tnseq):
    model, counts, expected, _ = tnseq
    path = lk.decode(model, counts)
    assert (round(path.score, 4), path.labels) == (-396662.4419, expected.tolist())


def test_tnseq_pending_step_counts(tnseq):
    stream, pending = lk.Stream(tnseq[0]), []
    for count in tnseq[1][:, None]:
        stream.push(count)
        pending.append(stream.pending)
    assert (round(np.mean(pending), 1), stream.peak_pending) == (9.7, 155)


def test_tnseq_from_the_command_line(tnseq, cli, tmp_path):
    model, counts, expected, positions = tnseq
    lk.save(model, tmp_path / "model.json")
    np.savetxt(
        tmp_path / "sum.wig",
        np.c_[positions, counts],
        "%d",
        header="variableStep chrom=c",
        comments="",
    )
    rows = cli("decode", tmp_path / "model.json", tmp_path / "sum.wig", "--rows").out.splitlines()
    assert [row.split()[-1] for row in rows[1:]] == expected.tolist()
    assert (
        len(cli("decode", tmp_path / "model.json", tmp_path / "sum.wig").out.splitlines()) == 1099
    )


def test_temperatures_agree_with_hmmlearn(shared):
    peer = pytest.importorskip("hmmlearn.hmm")
    x = pd.read_csv(shared / "data/series/machine_temperature_system_failure.csv")["value"]
    fitted = peer.GaussianHMM(3, n_iter=5, random_state=0).fit(x.to_numpy()[:, None])
    emissions = lk.Gaussian(fitted.means_, fitted.covars_)
    path = lk.decode(lk.HMM(fitted.startprob_, fitted.transmat_, emissions), x)
    score, states = fitted.decode(x.to_numpy()[:, None])
    assert path.score == pytest.approx(score, rel=1e-10)
    np.testing.assert_array_equal(path.states, states)


def test_the_example_islands_agree_with_hmmlearn_and_are_rich_in_cpg(cli):
    peer = pytest.importorskip("hmmlearn._hmmc")
    model = lk.load(EXAMPLES / "cpg-islands.json")
    text = "".join(
        gzip.decompress((EXAMPLES / "human-chr3.fa.gz").read_bytes()).decode().split("\n")[1:]
    )
    bases, table = np.array(["ACGT".index(base) for base in text]), model.emissions.probabilities
    log_emissions = np.log(
        np.c_[table.mean(axis=1)[:, bases[0]], table[:, bases[:-1], bases[1:]]]
    ).T
    expected, _ = peer.viterbi(model.start, model.transitions, log_emissions)
    assert lk.decode(model, text).score == pytest.approx(expected, rel=1e-10)
    bed = cli(
        "decode", EXAMPLES / "cpg-islands.json", EXAMPLES / "human-chr3.fa.gz", "--only", "island"
    )
    island_bases = "".join(
        text[int(line.split()[1]) : int(line.split()[2])] for line in bed.out.splitlines()
    )
    assert island_bases.count("CG") / len(island_bases) > 4 * text.count("CG") / len(text)
