"""Baum-Welch for each emission family, beside pomegranate and beside our own Gaussian family.

The data is a batch of equally long sequences, on which pomegranate is fastest.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np

import likeliest as lk
from benchmarks.cases import Case, Peer

ITERATION_COUNT = 10
SEQUENCE_COUNT = 500
SEQUENCE_LENGTH = 100
_RANDOM_SEED = 0


def make_column(family_name, state_count, random):
    levels = random.permutation(np.linspace(1, 4, state_count))
    return {
        "gaussian": lambda: lk.Gaussian(levels, np.ones(state_count)),
        "gamma": lambda: lk.Gamma(levels, levels),
        "exponential": lambda: lk.Exponential(levels),
        "log-normal": lambda: lk.LogNormal(levels, 1),
        "von-mises": lambda: lk.VonMises(levels, 2),
        "student-t": lambda: lk.StudentT(levels, 1, 4),
        "autoregressive": lambda: lk.Autoregressive(levels, levels / 5, 1),
        "poisson": lambda: lk.Poisson(levels),
        "bernoulli": lambda: lk.Bernoulli(levels / 5),
        "categorical": lambda: lk.Categorical(random.dirichlet(np.full(4, 3), state_count)),
    }[family_name]()


def make_mixed(family_names, state_count, random):
    columns = (make_column(name, state_count, random) for name in family_names)
    return lk.Independent({f"x{index}": column for index, column in enumerate(columns)})


def make_marks(mark_count, state_count, random):
    return lk.Bernoulli(random.uniform(0.05, 0.95, (state_count, mark_count)))


def make_hmm(emissions):
    size = emissions.distribution_count
    return lk.HMM(np.full(size, 1 / size), 0.8 * np.eye(size) + 0.2 / size, emissions)


def sample_batch(model):
    rows = lk.sample(model, SEQUENCE_COUNT * SEQUENCE_LENGTH, _RANDOM_SEED).observations
    return rows.astype(np.float64).reshape(SEQUENCE_COUNT, SEQUENCE_LENGTH, -1)


def fit_transitions(model, batch, thread_count):
    return lk.fit(model, batch, ITERATION_COUNT, 0, thread_count).model.transitions


def convert_distribution(emissions, state):
    """Return one state's emissions as a pomegranate distribution, in its default float32."""
    from pomegranate import distributions  # noqa: PLC0415

    def get_row(array):
        return np.atleast_1d(array[state]).astype(np.float32)

    match emissions:
        case lk.Independent():
            parts = [convert_distribution(part, state) for part in emissions.parts]
            return distributions.IndependentComponents(parts)
        case lk.Bernoulli():
            return distributions.Bernoulli(get_row(emissions.p), check_data=False)
        case lk.Gamma():
            rates = get_row(1 / emissions.scales)
            return distributions.Gamma(get_row(emissions.shapes), rates, check_data=False)
        case lk.Exponential():
            return distributions.Exponential(get_row(emissions.means), check_data=False)
        case lk.Poisson():
            return distributions.Poisson(get_row(emissions.rates), check_data=False)
    parameters = get_row(emissions.means), get_row(emissions.variances)
    return distributions.Normal(*parameters, covariance_type="diag", check_data=False)


def fit_pomegranate(model, batch):
    import torch  # noqa: PLC0415
    from pomegranate.hmm import DenseHMM  # noqa: PLC0415

    torch.set_num_threads(1)
    peer = DenseHMM(
        [convert_distribution(model.emissions, state) for state in range(model.size)],
        edges=model.transitions.astype(np.float32),
        starts=model.start.astype(np.float32),
        check_data=False,
    )
    # Its ``fit`` stops by a tolerance, and ends with a further pass over the data.
    observations = torch.from_numpy(batch.astype(np.float32))
    for _ in range(ITERATION_COUNT):
        peer.summarize(observations)
        peer.from_summaries()
    transitions = peer.edges.exp().numpy()
    return transitions / transitions.sum(axis=1, keepdims=True)  # It also fits an end state.


def make_case(make_emissions, state_count, *, has_pomegranate=True):
    random = np.random.default_rng(_RANDOM_SEED)
    model = make_hmm(make_emissions(state_count, random))
    batch = sample_batch(model)

    def make_peers():
        shape = (state_count, batch.shape[-1])
        gaussian = make_hmm(lk.Gaussian(random.uniform(1, 4, shape), np.ones(shape)))
        run_gaussian = partial(fit_transitions, gaussian, sample_batch(gaussian), 1)
        check = partial(np.testing.assert_allclose, atol=0.05)
        peers = {"our Gaussian of the same width": Peer(run_gaussian, check)}
        if has_pomegranate and find_spec("pomegranate"):
            peers["pomegranate"] = Peer(partial(fit_pomegranate, model, batch), check)
        return peers

    step_count = SEQUENCE_COUNT * SEQUENCE_LENGTH * ITERATION_COUNT
    return Case(step_count, partial(fit_transitions, model, batch), make_peers)


def make_mixed_case(family_names, state_count, *, has_pomegranate=True):
    return make_case(
        partial(make_mixed, family_names), state_count, has_pomegranate=has_pomegranate
    )


def make_suite():
    five_families = ["gaussian", "gamma", "exponential", "poisson", "bernoulli"]
    make_own_case = partial(make_mixed_case, has_pomegranate=False)
    return {
        "2 states, gamma and von Mises": partial(make_own_case, ["gamma", "von-mises"], 2),
        "2 states, Gaussian and categorical": partial(
            make_own_case, ["gaussian", "categorical"], 2
        ),
        "3 states, Gaussian and gamma": partial(make_mixed_case, ["gaussian", "gamma"], 3),
        "4 states, five families": partial(make_mixed_case, five_families, 4),
        "8 states, ten mixed columns": partial(make_mixed_case, five_families * 2, 8),
        "3 states, Student-t and log-normal": partial(
            make_own_case, ["student-t", "log-normal"], 3
        ),
        "3 states, autoregressive and gamma": partial(
            make_own_case, ["autoregressive", "gamma"], 3
        ),
        "10 states, 10 binary marks": partial(make_case, partial(make_marks, 10), 10),
        "10 states, 40 binary marks": partial(make_case, partial(make_marks, 40), 10),
    }
