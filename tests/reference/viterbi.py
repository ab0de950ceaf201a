"""Reference implementations of Viterbi decoding, and generators of seeded random problems."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

import likeliest as lk

KINDS = [
    "dense",
    "sparse",
    "order2",
    "order3",
    "varying",
    "varying-sparse",
    "varying-order2",
    "lattice",
]


@dataclass
class Problem:
    """A model and observations, with an independent description of their path scores.

    Attributes:
        rewards: For each step t, its transition plus emission log-scores, indexed by the states at
            steps ``max(t - order, 0)`` to t.
        final_scores: The log-score of each last state, or None.
    """

    model: object
    observations: object
    rewards: list
    final_scores: np.ndarray | None
    order: int = 1

    @property
    def state_counts(self):
        return [reward.shape[-1] for reward in self.rewards]

    def get_reward(self, path, step):
        return self.rewards[step][tuple(path[max(step - self.order, 0) : step + 1])]

    def compute_score(self, path, *, finished=True):
        total = sum(self.get_reward(path, step) for step in range(len(path)))
        if finished and self.final_scores is not None:
            return total + self.final_scores[path[-1]]
        return total

    def iterate_paths(self, stop=None, prefix=()):
        """Yield every path through the steps before ``stop`` that begins with ``prefix``."""
        for suffix in itertools.product(*map(range, self.state_counts[len(prefix) : stop])):
            yield (*prefix, *suffix)

    def find_best_path(self, stop=None, prefix=()):
        """Return the best score and path, by enumeration.

        A tie goes to the lowest last state, then to the lowest state before it, and so on.
        """
        scored_paths = (
            (self.compute_score(path, finished=stop is None), path)
            for path in self.iterate_paths(stop, prefix)
        )
        return min(scored_paths, key=lambda scored: (-scored[0], scored[1][::-1]))

    def find_infeasible_step(self):
        """Return the first step that no path reaches, or the last step if there is none."""
        steps = range(len(self.rewards))
        infeasible_steps = (step for step in steps if self.find_best_path(step + 1)[0] == -np.inf)
        return next(infeasible_steps, steps[-1])

    def iterate_survivors(self):
        """Yield, after each step, the best score and path into each reachable history."""
        survivors = {(): (0.0, ())}
        for step, state_count in enumerate(self.state_counts):
            next_survivors = {}
            for _, (score, path) in sorted(survivors.items()):
                for state in range(state_count):
                    extended_path = (*path, state)
                    candidate_score = score + self.get_reward(extended_path, step)
                    history = extended_path[-self.order :]
                    if candidate_score > next_survivors.get(history, (-np.inf,))[0]:
                        next_survivors[history] = (candidate_score, extended_path)
            survivors = next_survivors
            yield list(survivors.values())


def sample_scores(rng, shape, zero_fraction, *, integer_scores):
    """Sample log-scores, of which about ``zero_fraction`` are -inf.

    Integers add without rounding, so they give exact ties.
    """
    scores = rng.integers(-2, 2, shape).astype(float) if integer_scores else rng.normal(0, 2, shape)
    return np.where(rng.random(shape) < zero_fraction, -np.inf, scores)


def as_sparse(matrix):
    """Convert log-scores to a sparse array that stores the allowed transitions."""
    indices = np.nonzero(matrix > -np.inf)
    return sparse.coo_array((matrix[indices], indices), matrix.shape)


def make_problem(
    seed,
    kind,
    step_count,
    *,
    state_count=None,
    zero_fraction=None,
    integer_scores=None,
    allow_final_scores=True,
):
    """Generate a problem of one of ``KINDS``. The seed chooses each argument that is None."""
    rng = np.random.default_rng(seed)
    if state_count is None:
        state_count = int(rng.integers(1, 4))
    if zero_fraction is None:
        zero_fraction = rng.choice([0, 0.1, 0.3])
    if integer_scores is None:
        integer_scores = rng.random() < 0.5

    def sample_table(*shape):
        return sample_scores(rng, shape, zero_fraction, integer_scores=integer_scores)

    def sample_emissions(*shape):
        return sample_scores(rng, shape, zero_fraction / 3, integer_scores=integer_scores)

    if kind == "lattice":
        candidate_counts = rng.integers(max(state_count // 3, 1), state_count + 1, step_count)
        emissions = [sample_emissions(count) for count in candidate_counts]
        matrices = [sample_table(*shape) for shape in itertools.pairwise(candidate_counts)]
        return _make_lattice_problem(emissions, matrices)

    order = int(kind[-1]) if "order" in kind else 1
    is_varying = "varying" in kind
    start_tables = [sample_table(*[state_count] * (length + 1)) for length in range(order)]
    table_count = step_count if is_varying else 1
    tables = [sample_table(*[state_count] * (order + 1)) for _ in range(table_count)]
    if order > 1:
        step_transitions = list(map(lk.HigherOrder, tables))
    elif "sparse" in kind:
        step_transitions = list(map(as_sparse, tables))
    else:
        step_transitions = tables
    if not is_varying:
        transitions = step_transitions[0]
    elif rng.random() < 0.5:
        transitions = lk.Varying(step_transitions.__getitem__, shared=True)
    else:
        transitions = lk.Varying(step_transitions, shared=True)
    observations = sample_emissions(step_count, state_count)
    final_scores = sample_table(state_count) if allow_final_scores and rng.random() < 0.5 else None
    rewards = [
        (start_tables[step] if step < order else tables[(step - 1) % table_count]) + scores
        for step, scores in enumerate(observations)
    ]
    model = lk.Chain(start_tables if order > 1 else start_tables[0], transitions, final_scores)
    return Problem(model, observations, rewards, final_scores, order)


def _make_lattice_problem(emissions, matrices):
    observations = [
        (list(range(len(scores))), scores, matrix)
        for scores, matrix in zip(emissions, [None, *matrices], strict=True)
    ]
    rewards = [scores if matrix is None else matrix + scores for _, scores, matrix in observations]
    return Problem(lk.Lattice(), observations, rewards, None)


def decode_full_table(initial_scores, transitions, emission_scores):
    """Return the best path and its score, with the library's order of float operations."""
    backpointers = np.zeros(emission_scores.shape, int)
    total = 0.0
    scores = initial_scores
    for step, emissions in enumerate(emission_scores):
        if step:
            candidate_scores = scores[:, None] + transitions
            backpointers[step] = candidate_scores.argmax(axis=0)
            scores = candidate_scores.max(axis=0)
        max_score = (scores + emissions).max()
        scores = scores + (emissions - max_score)
        total = total + max_score + scores.max()
        scores = scores - scores.max()
    reversed_path = [scores.argmax()]
    for row in backpointers[:0:-1]:
        reversed_path.append(row[reversed_path[-1]])
    return np.array(reversed_path[::-1]), total


def iterate_chunks(rng, observations, max_length):
    """Split observations into chunks of random lengths from 0 to ``max_length``."""
    start = 0
    while start < len(observations):
        stop = start + int(rng.integers(0, max_length + 1))
        yield observations[start:stop]
        start = stop


def make_transitions(rng, topology, state_count):
    """Generate a matrix of log-scores. Together, the topologies select every layout."""
    matrix = np.log(rng.dirichlet(np.ones(state_count), state_count))
    source, target = np.indices(matrix.shape)
    is_ring_edge = target == (source + 1) % state_count
    allowed = {
        "dense": True,
        "sticky": True,
        "band": abs(source - target) <= state_count // 5,
        "scattered": (rng.random(matrix.shape) < 2 / state_count) | is_ring_edge,
        "forward": (target == source) | (target == source + 1),
        "apart": source % 2 == target % 2,  # two components
        "cycle": (source + 1) % 2 == target % 2,  # period 2
    }[topology]
    if topology == "sticky":
        matrix = np.where(source == target, 0, -40.0)
    return np.where(allowed, matrix, -np.inf)
