"""The search for the initial model from which EM reaches the highest maximum.

Diverse initializations run for a few iterations each, and continue only while they could still
overtake the best. Split-and-merge moves from the best then compete in the same way.
"""

import math
from collections.abc import Callable
from itertools import chain, islice

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from likeliest.array_types import FloatArray
from likeliest.forward_backward.scaled import INITIAL_OVERLAP
from likeliest.models.emissions.base import Emissions
from likeliest.models.markov import HMM
from likeliest.observations.labels import UNLABELLED
from likeliest.training import step_features
from likeliest.training.baum_welch import LocalEM, Parameters
from likeliest.training.emission_accumulator import EmissionAccumulator
from likeliest.training.initialization import Assignment, AssignmentGenerator
from likeliest.training.split_merge import MIN_SCORE, MoveGenerator
from likeliest.training.transition_estimator import TableEstimator

INITIAL_SMOOTHING = 1.0
_MIN_TRIAL_ITERATIONS = 3
_MAX_TRIAL_ITERATIONS = 100
# A trial is discarded if this many iterations, each gaining as much as its last, would not win.
_EXTRAPOLATED_ITERATIONS = 30
# A trial has converged if an iteration gains less than this many nats, for steps of weight 1.
_TRIAL_TOLERANCE = 5e-3
# A move succeeds if it gains this many times that tolerance.
_MIN_MOVE_GAIN = 50
# A floor's spurious gain is about a third of a nat for each rounded value, and some tens of nats
# for a few equal values. A collapsed fit must gain more, as it does if a state is truly constant.
_COLLAPSE_PENALTY_PER_STEP = 0.5
_MIN_COLLAPSE_PENALTY = 100
# Moves use several ``(steps, states)`` tables, and each changes only three states.
_MAX_MOVE_STATES = 100
_MAX_FAILURES_PER_RESTART = 4
# Trials need no more accuracy than this, so forward-backward can use shorter overlaps.
_BOUNDARY_TOLERANCE = 1e-4


class _Trial:
    """An EM run that advances one iteration at a time.

    Attributes:
        parameters: The current parameters.
        score: Their log-likelihood, less the penalty if they have collapsed.
        last_gain: The log-likelihood that the last iteration gained.
        iteration_count: The number of iterations so far.
    """

    def __init__(self, backend: LocalEM, parameters: Parameters, collapse_penalty: float) -> None:
        self._backend = backend
        self._collapse_penalty = collapse_penalty
        self._overlap = INITIAL_OVERLAP
        self.last_gain = math.inf
        self.iteration_count = 0
        self._set_parameters(parameters)

    def _set_parameters(self, parameters: Parameters) -> None:
        # A slowly mixing trial must not lengthen the overlap of the others.
        self._backend.forward_backward.overlap = self._overlap
        self.parameters = parameters
        self._statistics = self._backend.run_e_step(parameters)
        self._overlap = self._backend.forward_backward.overlap
        penalty = self._collapse_penalty if parameters.collapsed_indices else 0
        self.score = self._statistics.log_likelihood - penalty

    def run_iteration(self) -> None:
        """Run an M-step and an E-step."""
        previous = self._statistics
        self._set_parameters(self._backend.run_m_step(self.parameters, previous))
        self.last_gain = self._statistics.log_likelihood - previous.log_likelihood
        self.iteration_count += 1


class ModelSearch:
    """One search on one dataset.

    Args:
        pooled_backend: The data, with a dense template whose states all have the same emissions.
        backend: The same data with a template of the final emission class; often the same object.
        expand_emissions: Converts emissions of the first template's class to the second's.
        random: The source of randomness.
    """

    def __init__(
        self,
        pooled_backend: LocalEM,
        backend: LocalEM,
        expand_emissions: Callable[[Emissions], Emissions],
        random: np.random.Generator,
    ) -> None:
        self._pooled_backend = pooled_backend
        self._backend = backend
        backend.forward_backward.tolerance = _BOUNDARY_TOLERANCE
        self._expand_emissions = expand_emissions
        self._random = random
        self._state_count = backend.template.size
        self._max_iterations = min(backend.options.iterations, _MAX_TRIAL_ITERATIONS)
        dataset = pooled_backend.dataset
        self._points = step_features.make_points(dataset, random)
        self._context_points = None
        if dataset.is_nominal:
            self._context_points = step_features.make_context_points(dataset.values, self._points)
        step_weights = backend.step_weights
        mean_weight = 1.0 if step_weights is None else float(step_weights.mean())
        self._step_weights = None if step_weights is None else step_weights / mean_weight
        self._tolerance = _TRIAL_TOLERANCE * mean_weight
        self._collapse_penalty = mean_weight * max(
            _COLLAPSE_PENALTY_PER_STEP * dataset.observation_count, _MIN_COLLAPSE_PENALTY
        )

    def find_best_model(self, restarts: int) -> HMM:
        """Try ``restarts`` initializations, and then moves until too many in a row have failed.

        That limit is a quarter of ``restarts`` for each state.
        """
        assignments = chain(
            self._list_label_assignments(),
            AssignmentGenerator(
                self._points, self._context_points, self._state_count, self._random
            ),
        )
        trial_count = restarts if self._state_count > 1 else 1
        trials = list(map(self._start_trial, islice(assignments, trial_count)))
        best, *others = sorted(trials, key=lambda trial: -trial.score)
        self._continue_trial(best, -math.inf)
        for trial in others:
            self._continue_trial(trial, best.score)
            best = max(best, trial, key=lambda trial: trial.score)
        if 1 < self._state_count <= _MAX_MOVE_STATES and self._max_iterations:
            best = self._apply_moves(
                best, math.ceil(restarts * min(self._state_count / 4, _MAX_FAILURES_PER_RESTART))
            )
        return self._backend.make_model(best.parameters)

    def _apply_moves(self, best: _Trial, max_failures: int) -> _Trial:
        for _ in range(self._state_count + max_failures):
            target_score = best.score + _MIN_MOVE_GAIN * self._tolerance
            for assignment in islice(self._make_moves(best), max_failures):
                trial = self._start_trial(assignment)
                self._continue_trial(trial, target_score)
                if trial.score > target_score:
                    best = trial
                    break
            else:
                break
        return best

    def _make_moves(self, trial: _Trial) -> MoveGenerator:
        posteriors = self._backend.compute_posteriors(trial.parameters)
        if self._step_weights is not None:
            posteriors /= np.maximum(posteriors.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return MoveGenerator(
            posteriors, self._step_weights, self._points, self._score_fitted_states, self._random
        )

    def _start_trial(self, assignment: Assignment) -> _Trial:
        posteriors = self._apply_labels(assignment.posteriors)
        emissions = self._expand_emissions(self._fit_emissions(posteriors))
        matrix = assignment.transitions
        if matrix is None:
            matrix = posteriors[:-1].T @ posteriors[1:] + INITIAL_SMOOTHING / self._state_count
            matrix /= matrix.sum(axis=1, keepdims=True)
        order = self._backend.template.order
        shapes = [(self._state_count,) * (length + 1) for length in range(1, order + 1)]
        tables = [np.broadcast_to(matrix, shape) for shape in shapes]
        estimator = self._backend.transition_estimator
        assert isinstance(estimator, TableEstimator)
        chain_parameters = estimator.convert_tables(
            [self._backend.template.start_tables[0], *tables]
        )
        trial = _Trial(
            self._backend, Parameters(chain_parameters, emissions), self._collapse_penalty
        )
        for _ in range(min(_MIN_TRIAL_ITERATIONS, self._max_iterations)):
            trial.run_iteration()
        return trial

    def _continue_trial(self, trial: _Trial, target_score: float) -> None:
        """Iterate until the trial converges, or is unlikely to reach ``target_score``."""
        while (
            trial.iteration_count < self._max_iterations
            and trial.last_gain > self._tolerance
            and trial.score + _EXTRAPOLATED_ITERATIONS * trial.last_gain > target_score
        ):
            trial.run_iteration()

    def _fit_emissions(self, posteriors: FloatArray) -> Emissions:
        """Run the M-step of the pooled emissions on ``(steps, states)`` posteriors."""
        backend = self._pooled_backend
        estimator = backend.emission_estimator
        if self._step_weights is not None:
            posteriors = posteriors * self._step_weights[:, None]
        emissions = backend.template.emissions
        for _ in range(estimator.supervised_pass_count):
            accumulator = EmissionAccumulator(estimator, backend.dataset, emissions)
            statistics = accumulator.accumulate_posteriors(posteriors)
            emissions = estimator.update_emissions(
                emissions, backend.dataset, statistics, INITIAL_SMOOTHING
            ).emissions
        return emissions

    def _score_fitted_states(self, posteriors: FloatArray) -> FloatArray:
        backend = self._pooled_backend
        scorer = backend.emission_estimator.make_scorer(
            self._fit_emissions(posteriors), backend.dataset
        )
        table, row_indices = scorer.score_observations(backend.dataset.values, None)
        return np.maximum(table.take(row_indices, axis=0), MIN_SCORE)

    def _list_label_assignments(self) -> list[Assignment]:
        """Return the assignment of the labelled steps alone, if there are labels."""
        if self._backend.known_states is None:
            return []
        return [Assignment(np.zeros((len(self._points), self._state_count)))]

    def _apply_labels(self, posteriors: FloatArray) -> FloatArray:
        """Renumber the states to agree best with the labels, and then impose the labels."""
        known_states = self._backend.known_states
        if known_states is None:
            return posteriors
        steps = np.flatnonzero(known_states != UNLABELLED)
        indicators = np.zeros((len(steps), self._state_count))
        indicators[np.arange(len(steps)), known_states[steps]] = 1
        _, permutation = linear_sum_assignment(indicators.T @ posteriors[steps], maximize=True)
        posteriors = posteriors.take(permutation, axis=1)
        posteriors[steps] = indicators
        return posteriors
