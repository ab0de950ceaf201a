"""What holds for every model: immutability, pickling, state mappers and sharing."""

import copy
import inspect
import json
import multiprocessing
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse, stats

import likeliest as lk
from likeliest.models.base import Model
from tests.paths import EXAMPLES

START = [0.5, 0.5]
TRANSITIONS = [[0.9, 0.1], [0.3, 0.7]]
SECOND_ORDER = [[[0.9, 0.1], [0.2, 0.8]], [[0.6, 0.4], [0.5, 0.5]]]
COUNTS = [0, 7, 1]
SCORES = [[1.0, 0.0], [0.0, 2.0], [0.5, 0.0]]
FEATURES = [["a"], {"b": 2.0}, []]
WEIGHTS = {"a": {1: 0.5, 0: 0.0}, "b": {0: 1.5}}
CANDIDATES = [(["x", "y"], [0, 1], None), (["z"], [0], [[0], [-3]])]
MIXED_MATRICES = [sparse.csr_array(TRANSITIONS), TRANSITIONS]


def make_hmm(transitions, start=START, **options):
    return lk.HMM(start, transitions, lk.Poisson([1, 5]), **options)


CASES = {
    "dense": (make_hmm(TRANSITIONS, end=[1, 0.5], states="ab", feature_names=["n"]), COUNTS),
    "sparse": (make_hmm(sparse.coo_array(TRANSITIONS), columns=[1, 0]), COUNTS),
    "higher order": (make_hmm(lk.HigherOrder(SECOND_ORDER), [START, TRANSITIONS]), COUNTS),
    "varying": (make_hmm(lk.Varying([TRANSITIONS] * 2, shared=True)), COUNTS),
    "varying mixed": (make_hmm(lk.Varying(MIXED_MATRICES)), COUNTS),
    "scipy": (lk.HMM(START, TRANSITIONS, [stats.poisson(1), stats.poisson(5)]), COUNTS),
    "chain": (lk.Chain([0, 1], TRANSITIONS, [1, 0], "ab", columns=[1, 0]), SCORES),
    "crf": (lk.CRF([0, 1], TRANSITIONS, WEIGHTS, [1, 0]), FEATURES),
    "crf without features": (lk.CRF([0, 1], TRANSITIONS, {}), FEATURES),
    "memm": (lk.MEMM([0, 1], TRANSITIONS, WEIGHTS), FEATURES),
    "lattice": (lk.Lattice(), CANDIDATES),
}


def decode_to_tuple(model, observations):
    path = lk.decode(model, observations)
    return path.labels, path.score


def iterate_arrays(value):
    """Yield the arrays that hold a parameter's numbers."""
    if isinstance(value, np.ndarray):
        yield value
    elif sparse.issparse(value):
        yield value.data
    elif isinstance(value, lk.HigherOrder | lk.Varying):
        yield from iterate_arrays(list(value.get_arguments().values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_arrays(item)


def test_model_is_abstract():
    assert inspect.isabstract(Model)
    assert {"trellis", "score_block", "get_arguments"} <= Model.__abstractmethods__


@pytest.mark.parametrize("case", CASES)
def test_pickle_and_copy_preserve_results(case):
    model, observations = CASES[case]
    expected = decode_to_tuple(model, observations)
    for clone in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.replace(model)):
        assert decode_to_tuple(clone, observations) == expected
        assert clone.feature_names == model.feature_names


@pytest.mark.parametrize("case", CASES)
def test_pickle_names_no_internal_module(case):
    strings = {str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(CASES[case][0]))}
    modules = {text for text in strings if text.startswith("likeliest")}
    assert modules == {"likeliest.immutable"}


@pytest.mark.parametrize("case", CASES)
def test_attributes_and_arrays_cannot_be_changed(case):
    model = CASES[case][0]
    with pytest.raises(AttributeError, match="immutable"):
        model.states = ("x", "y")
    parameters = [getattr(model, name, None) for name in ("start", "transitions", "end", "columns")]
    arrays = list(iterate_arrays([parameters, getattr(model, "weights", None)]))
    assert len(arrays) >= 2 or case == "lattice"
    assert not any(array.flags.writeable for array in arrays)


def test_replace_validates_the_new_argument():
    model = CASES["dense"][0]
    assert copy.replace(model, feature_names=["reads"]).feature_names == ("reads",)
    assert model.feature_names == ("n",)
    with pytest.raises(lk.ModelError, match="start sums to 2"):
        copy.replace(model, start=[1, 1])


def test_lattice_mapper_resumes_from_plain_data():
    mapper = lk.Lattice().make_state_mapper()
    mapper.record_observations([([2**40, 1],), ([5, 6],), (np.array([7, 8]),)])
    assert mapper.map_states(np.array([0]), final=True).tolist() == [2**40]
    state = mapper.get_state()
    mapper.map_states(np.array([0]), final=True)

    restored = lk.Lattice().make_state_mapper()
    restored.set_state(json.loads(json.dumps(state)))
    states = restored.map_states(np.array([1, 0]), final=True)
    assert (states.tolist(), states.dtype) == ([6, 7], np.int64)


def test_history_mapper_has_no_state():
    mapper = CASES["higher order"][0].make_state_mapper()
    mapper.set_state(mapper.get_state())
    assert mapper.get_state() == {}
    assert mapper.map_states(np.arange(6, dtype=np.int32), final=True).tolist() == [0, 1] * 3


def load_models():
    dynamic_network = lk.DynamicNetwork(None, lk.load(EXAMPLES / "umbrella.bif"))
    return lk.load(EXAMPLES / "nile.json"), lk.load(EXAMPLES / "lawn.bif"), dynamic_network


def compute_scores(models, seed):
    hmm, network, dynamic_network = models
    observations = lk.sample(hmm, 200_000, seed).observations
    rows = lk.sample(network, 300, seed).observations
    evidence = [{"umbrella": "yes" if row["rain"] == "yes" else "no"} for row in rows]
    return [
        lk.decode(hmm, observations, 2).score,
        lk.log_likelihood(hmm, observations, 2),
        lk.explain(network, [{"grass": row["grass"]} for row in rows]).scores.tolist(),
        lk.decode(dynamic_network, evidence).score,
    ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_processes_share_one_model():
    expected = [compute_scores(load_models(), seed) for seed in range(4)]
    models = load_models()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compute_scores, [models] * 4, range(4))) == expected
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply_async(compute_scores, (models, 1)).get(300) == expected[1]
