import pickle
from functools import partial

import numpy as np
import pytest

import likeliest as lk
from tests.reference import fixed_lag
from tests.reference import viterbi as reference

DISCOUNT = 0.7
BEAM_WIDTH = 2
METHOD_FACTORIES = {
    "steered": lambda latency, _: lk.Steered(latency),
    "peek-search": lambda latency, _: lk.PeekSearch(latency, DISCOUNT),
    "peek-search-with-beam": lambda latency, _: lk.PeekSearch(latency, DISCOUNT, BEAM_WIDTH),
    "randomized": lk.RandomizedPeekSearch,
    "peek-reset": lambda latency, _: lk.PeekReset(latency + 1),
}


def make_method(name, latency, seed=0):
    return METHOD_FACTORIES[name](latency, seed)


def decode_by_definition(problem, method):
    match method:
        case lk.Steered(latency):
            return fixed_lag.decode_steered(problem, latency)
        case lk.PeekSearch(latency, discount, None):
            return fixed_lag.decode_peek_search(problem, latency, discount)
        case lk.PeekSearch(latency, discount, beams):
            return fixed_lag.decode_approximate_peek_search(problem, latency, discount, beams)
        case lk.RandomizedPeekSearch(latency):
            return fixed_lag.decode_randomized(problem, latency, method.first_phase())
        case lk.PeekReset(latency):
            return fixed_lag.decode_peek_reset(problem, latency)


def decode_chunks(stream, chunks):
    return [state for states in stream.follow(chunks) for state in states.tolist()]


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("name", METHOD_FACTORIES)
def test_method_matches_its_definition(name, kind):
    has_path_values = set()
    for seed in range(48):
        problem = reference.make_problem(
            seed, kind, 1 + seed % 11, state_count=2 + seed % 2, integer_scores=False
        )
        method = make_method(name, seed // 2 % 4, seed)
        stream = lk.Stream(problem.model, method=method)
        chunks = list(
            reference.iterate_chunks(np.random.default_rng(seed), problem.observations, 3)
        )
        try:
            expected = decode_by_definition(problem, method)
        except fixed_lag.NoPathError:
            has_path_values.add(False)
            with pytest.raises((lk.DeadEndError, lk.ImpossibleError)) as error:
                lk.decode(problem.model, problem.observations, method=method)
            with pytest.raises(error.type, match=f"step {error.value.step}:"):
                decode_chunks(stream, chunks)
            survivors = list(problem.iterate_survivors())[error.value.step]
            if "end here" in str(error.value):
                survivors = [path for _, path in survivors if problem.compute_score(path) > -np.inf]
            assert (error.type is lk.DeadEndError) == bool(survivors)
            continue
        has_path_values.add(True)
        path = lk.decode(problem.model, problem.observations, method=method)
        assert tuple(path.states) == expected == tuple(decode_chunks(stream, chunks))
        assert path.score == pytest.approx(problem.compute_score(expected)) == stream.score
    assert has_path_values == {True, False}


@pytest.mark.parametrize(
    ("topology", "state_count"),
    [("dense", 3), ("sticky", 3), ("dense", 21), ("dense", 70), ("scattered", 90), ("apart", 12)],
)
@pytest.mark.parametrize("name", METHOD_FACTORIES)
def test_batched_and_threaded_decoding_match_single_pushes_that_meet_the_deadline(
    name, topology, state_count
):
    rng = np.random.default_rng(state_count)
    transitions = reference.make_transitions(rng, topology, state_count)
    chain = lk.Chain(np.zeros(state_count), transitions)
    scores = np.log(rng.dirichlet(np.ones(3), state_count)).T[rng.integers(3, size=2100)]
    if topology == "sticky":
        scores *= 4
    for latency in (0, 1, 6, 40):
        method = make_method(name, latency, seed=1)
        stream = lk.Stream(chain, method=method)
        expected = []
        for chunk in scores[:, None]:
            expected += stream.push(chunk).tolist()
            assert stream.steps - len(expected) == stream.pending <= method.latency
        expected += stream.finish().tolist()
        expected_score = (
            scores[np.arange(len(scores)), expected].sum()
            + transitions[expected[:-1], expected[1:]].sum()
        )
        for threads in (1, 3):
            path = lk.decode(chain, scores, threads, method=method)
            assert path.states.tolist() == expected
            assert path.score == pytest.approx(expected_score)
        chunks = reference.iterate_chunks(rng, scores, 1100)
        assert decode_chunks(lk.Stream(chain, method=method), chunks) == expected


@pytest.mark.parametrize("name", METHOD_FACTORIES)
def test_observations_after_the_deadline_do_not_change_a_label(name):
    for seed in range(30):
        kind = ["dense", "order2", "varying"][seed % 3]
        problem = reference.make_problem(seed, kind, 40, state_count=3, zero_fraction=0)
        method = make_method(name, seed % 7, seed)
        label_count = seed % 25 + 1
        changed_scores = problem.observations.copy()
        changed_scores[label_count + method.latency :] *= -9
        original = lk.decode(problem.model, problem.observations, method=method)
        changed = lk.decode(problem.model, changed_scores, method=method)
        assert original.labels[:label_count] == changed.labels[:label_count]


def test_steered_is_the_default_and_equals_viterbi_if_survivors_coalesce_within_the_latency():
    problem = reference.make_problem(
        0, "dense", 3000, state_count=3, zero_fraction=0, integer_scores=False
    )
    exact_stream = lk.Stream(problem.model)
    exact_labels = list(exact_stream.states(problem.observations))
    decode = partial(lk.decode, problem.model, problem.observations)
    assert decode(latency=exact_stream.peak_pending).labels == exact_labels
    labels = decode(latency=1).labels
    assert labels == decode(method=lk.Steered(1)).labels != exact_labels
    assert lk.decode_many(problem.model, [problem.observations] * 9, latency=1)[8].labels == labels


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("name", [*METHOD_FACTORIES, "beam"])
def test_restarts_do_not_depend_on_chunking_or_pickling(name, kind):
    problem = reference.make_problem(
        5, kind, 700 if kind == "dense" else 90, state_count=3, zero_fraction=0.55
    )
    method = lk.Beam(BEAM_WIDTH) if name == "beam" else make_method(name, 3)
    path = lk.decode(problem.model, problem.observations, method=method, on_impossible="restart")
    stream = lk.Stream(problem.model, method=method, on_impossible="restart")
    states = []
    for chunk in reference.iterate_chunks(np.random.default_rng(0), problem.observations, 5):
        states += stream.push(chunk).tolist()
        if stream.steps < 30:
            stream = pickle.loads(pickle.dumps(stream))
    states += stream.finish().tolist()
    assert states == path.states.tolist()
    assert stream.breaks == path.breaks
    assert stream.score == pytest.approx(path.score)
    assert len(path.breaks) > 1
    steps_across_breaks = {step + j for step in path.breaks for j in range(problem.order)}
    other_steps = set(range(len(states))) - steps_across_breaks
    assert all(problem.get_reward(states, step) > -np.inf for step in other_steps)


@pytest.mark.parametrize("name", METHOD_FACTORIES)
def test_a_dead_end_rejects_the_chunk_and_the_stream_continues(name):
    hmm = lk.HMM([0.6, 0.4], np.eye(2), lk.Categorical([[1, 0, 0], [0.9, 0.1, 0]]))
    stream = lk.Stream(hmm, method=make_method(name, 2))
    states = stream.push([0] * 2000).tolist()
    for last_symbol, error_class in ((1, lk.DeadEndError), (2, lk.ImpossibleError)):
        with pytest.raises(error_class, match="step 2999:"):
            stream.push([0] * 999 + [last_symbol])
    assert states + stream.push([0]).tolist() + stream.finish().tolist() == [0] * 2001
    assert stream.score == pytest.approx(np.log(0.6))


@pytest.mark.parametrize("name", [*METHOD_FACTORIES, "beam"])
def test_commit_returns_the_provisional_states_and_the_score_includes_them(name):
    problem = reference.make_problem(
        2,
        "order2",
        200,
        state_count=3,
        zero_fraction=0,
        integer_scores=False,
        allow_final_scores=False,
    )
    stream = lk.Stream(problem.model, method=lk.Beam(4) if name == "beam" else make_method(name, 5))
    states = []
    for chunk in reference.iterate_chunks(np.random.default_rng(0), problem.observations, 5):
        states += stream.push(chunk).tolist()
        provisional_states = stream.provisional().tolist()
        assert stream.score == pytest.approx(problem.compute_score(states + provisional_states))
        forced_states = stream.commit(2).tolist()
        assert forced_states == provisional_states[:2]
        states += forced_states
    states += stream.finish().tolist()
    assert len(states) == 200
    assert stream.score == pytest.approx(problem.compute_score(states))


@pytest.mark.parametrize("kind", reference.KINDS)
def test_beam_matches_its_definition_and_a_wide_beam_matches_viterbi(kind):
    state_count = 3 if "order" in kind else 11
    wide_beam_count = 0
    for seed in range(25):
        problem = reference.make_problem(
            seed,
            kind,
            30,
            state_count=state_count,
            zero_fraction=0.1,
            integer_scores=False,
            allow_final_scores=False,
        )
        for beam_width in (1, 2, 5, 99):
            beam = fixed_lag.search_beam(problem, (), 30, beam_width)
            if not beam:
                with pytest.raises(lk.ImpossibleError, match="beam"):
                    lk.decode(problem.model, problem.observations, method=lk.Beam(beam_width))
                continue
            expected_score, expected_states = beam[0]
            stream = lk.Stream(problem.model, method=lk.Beam(beam_width))
            chunks = reference.iterate_chunks(np.random.default_rng(0), problem.observations, 7)
            assert tuple(decode_chunks(stream, chunks)) == expected_states
            assert stream.score == pytest.approx(expected_score)
            if beam_width == 99:
                wide_beam_count += 1
                assert lk.decode(problem.model, problem.observations).score == pytest.approx(
                    stream.score
                )
    assert wide_beam_count > 10


def test_a_wide_beam_commits_at_the_same_steps_as_the_exact_decoder():
    hmm = lk.HMM([0.5, 0.5], [[0.999, 0.001], [0.001, 0.999]], lk.Gaussian([0, 0.2], [1, 1]))
    exact_stream = lk.Stream(hmm)
    beam_stream = lk.Stream(hmm, method=lk.Beam(2), memory_limit=1)
    for chunk in np.split(np.random.default_rng(0).normal(0.1, 1, 20_000), 1000):
        np.testing.assert_array_equal(beam_stream.push(chunk), exact_stream.push(chunk))
    assert 1000 < beam_stream.peak_pending < 10_000


@pytest.mark.parametrize("name", METHOD_FACTORIES)
def test_rounding_after_an_outlier_changes_no_label(name):
    hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
    observations = np.random.default_rng(0).normal(2.5, 1, 2000)
    label_lists = []
    for outlier in (1e3, 1e12):
        observations[1000] = outlier
        label_lists.append(lk.decode(hmm, observations, method=make_method(name, 6)).labels)
    assert label_lists[0] == label_lists[1]


def test_the_length_of_the_first_phase_is_uniform():
    counts = np.bincount([lk.RandomizedPeekSearch(3, seed).first_phase() for seed in range(2000)])
    assert len(counts) == 5
    assert counts[0] == 0
    assert counts[1:].min() > 440


def make_stream(**options):
    return lk.Stream(lk.Chain([0], [[0]]), **options)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (partial(lk.Steered, -1), "latency must be .* not -1"),
        (partial(lk.Steered, 1.5), "latency must be .* not 1.5"),
        (partial(lk.Steered, 10**9), "latency must be .* to 1,048,576"),
        (partial(lk.PeekReset, 0), "latency must be an integer from 1"),
        (partial(lk.PeekSearch, 2, discount=0), "discount must be .* not 0"),
        (partial(lk.PeekSearch, 2, discount="0.5"), "discount must be .* not '0.5'"),
        (partial(lk.PeekSearch, 2, beams=0), "beams must be .* not 0"),
        (partial(lk.Beam, 0), "k must be .* not 0"),
        (partial(make_stream, latency=2, method=lk.Steered(3)), "latency=2 does not agree"),
        (partial(make_stream, method="steered"), "method must be .* not 'steered'"),
        (partial(make_stream, latency=2, method="peek"), "method must be .* not 'peek'"),
        (partial(make_stream, latency=2, method=["steered"]), "method must be"),
    ],
)
def test_an_invalid_parameter_is_rejected_by_name(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()


# By latency: the score lost and the percent agreement with the exact path, as computed by an
# independent implementation. The columns are Peek Search with the default discount and with 1,
# Randomized Peek Search, Peek Reset and Steered.
TNSEQ_RESULTS = {
    1: [(61929, 59.2), (61927, 59.2), (61928, 59.2), None, (30307, 88.9)],
    2: [(61929, 59.2), (82181, 38.1), (68676, 52.2), None, (24720, 90.2)],
    3: [(61929, 59.2), (43112, 77.7), (42980, 77.9), None, (20862, 90.5)],
    5: [(61929, 59.2), (11917, 86.1), (15230, 86.9), None, (11927, 90.1)],
    9: [(43150, 77.7), (4867, 90.6), (9543, 89.0), (46140, 79.3), (4841, 93.5)],
    15: [(5285, 90.7), (2926, 92.9), (6976, 89.8), (10619, 89.1), (1750, 96.3)],
    20: [(3627, 92.0), (1437, 95.9), (4912, 92.7), (7691, 90.9), (1028, 97.3)],
    50: [(1772, 94.9), (51, 99.5), (1780, 97.1), (1917, 97.3), (51, 99.5)],
    100: [(632, 97.3), (15, 99.9), (897, 98.4), (690, 98.6), (15, 99.9)],
}


@pytest.mark.parametrize("latency", TNSEQ_RESULTS)
def test_tnseq_matches_the_reference_table(tnseq, latency):
    model, counts, *_ = tnseq
    exact_path = lk.decode(model, counts)
    randomized_methods = (lk.RandomizedPeekSearch(latency, seed) for seed in range(2000))
    method_by_first_phase = {method.first_phase(): method for method in randomized_methods}
    method_groups = [
        [lk.PeekSearch(latency)],
        [lk.PeekSearch(latency, 1)],
        method_by_first_phase.values(),
        [lk.PeekReset(latency)],
        [lk.Steered(latency)],
    ]
    for methods, expected in zip(method_groups, TNSEQ_RESULTS[latency], strict=True):
        if expected is None:
            continue
        expected_loss, expected_agreement = expected
        paths = [lk.decode(model, counts, method=method) for method in methods]
        loss = np.mean([exact_path.score - path.score for path in paths])
        agreement = 100 * np.mean([path.states == exact_path.states for path in paths])
        assert loss == pytest.approx(expected_loss, abs=1)
        assert agreement == pytest.approx(expected_agreement, abs=0.06)
