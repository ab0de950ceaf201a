"""Streams continue as commit e5f593a did: from its pickles, and from files that are saved again."""

import pickle
from itertools import groupby

import pytest

import likeliest as lk
from tests.fixtures.released import cases
from tests.io.checkpoint.conftest import (
    FIXTURE_DIRECTORY,
    assert_same_result,
    list_released_files,
    read_expected_results,
    read_released_files,
)

NAMES_BY_CASE = {
    case.removeprefix("streams/"): list(names)
    for case, names in groupby(
        sorted(list_released_files("streams/")), lambda name: name.rpartition("-")[0]
    )
}


def assert_continues_as_released(stream, name, commit_count):
    expected = read_expected_results()[name]
    result = cases.continue_stream(
        stream, expected["kind"], commit_count=commit_count, is_finished="finished" in name
    )
    assert_same_result(result, expected["result"][commit_count])


@pytest.mark.parametrize("case", NAMES_BY_CASE)
def test_stream_continues_as_released(case, load_bytes, reload_pickle, reload_checkpoint):
    has_function = "function" in case
    for name in NAMES_BY_CASE[case]:
        content = read_released_files()[name]
        for commit_count in (0, 1):
            stream = load_bytes(content, trusted=has_function)
            streams = [stream, reload_pickle(stream, trusted=has_function)]
            if not has_function:
                streams.append(reload_checkpoint(stream))
            streams.append(load_bytes(content, trusted=True))
            for resumed in streams:
                assert_continues_as_released(resumed, name, commit_count)


@pytest.mark.parametrize("method_name", cases.METHODS)
@pytest.mark.parametrize("model_name", ["context", "varying", "lattice"])
def test_checkpoint_after_every_push_changes_nothing(model_name, method_name, reload_checkpoint):
    model, kind = cases.make_models()[model_name]
    expected = lk.Stream(model, method=cases.METHODS[method_name], on_impossible="restart")
    actual = reload_checkpoint(expected)
    observations = cases.make_observations(kind, 0, 24)
    observations[15] = cases.make_impossible_observation(kind, 15)
    for step, observation in enumerate(observations):
        assert actual.push([observation]).tolist() == expected.push([observation]).tolist()
        if step % 7 == 6:
            assert actual.commit(2).tolist() == expected.commit(2).tolist()
        actual = reload_checkpoint(actual)
        assert (actual.score, actual.pending) == (expected.score, expected.pending)
    assert actual.finish().tolist() == expected.finish().tolist()
    assert (actual.score, actual.breaks) == (expected.score, [15])


@pytest.mark.parametrize("case", ["context-exact", "lattice-beam", "dynamic-steered", "memm-peek"])
def test_version_1_checkpoint_continues(case):
    stream = lk.load(FIXTURE_DIRECTORY / f"checkpoint-1/{case}.ckpt.gz")
    assert_continues_as_released(stream, f"streams/{case}-pushed.pickle", 1)


def test_spilled_fixtures_exceed_their_memory_limit(load_bytes):
    stream = load_bytes(read_released_files()["streams/varying-exact-spilled.pickle"])
    state = stream.get_state()
    assert stream.pending == 600
    assert state["options"]["memory_limit"] == 4096 < state["decoder"]["emission_scores"].nbytes


def test_user_attributes_of_a_stream_are_kept(reload_pickle, reload_checkpoint):
    stream = lk.Stream(lk.Lattice())
    stream.source = ("sensor", 7)
    for resumed in (
        reload_pickle(stream),
        reload_checkpoint(stream),
        pickle.loads(pickle.dumps(stream)),
    ):
        assert vars(resumed) == {"source": ("sensor", 7)}
