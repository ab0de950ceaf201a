"""The premise of the competitive ratios that no observation or end weight excludes a state."""

from typing import Any

import numpy as np

from likeliest.kernels.layouts import Block, DensePerStep, FactoredTransitions
from likeliest.kernels.viterbi.transition_lookup import ANY_STATE, get_transitions_from_state
from likeliest.models.base import Model
from likeliest.models.score_source import ScoreSource


def has_finite_rewards(model: Model, observations: Any) -> bool:
    """Test whether every state has a finite end weight, and a finite emission score at every step.

    If ``observations`` is None, the model's precomputed score table is tested, if it has one.
    """
    if observations is None:
        is_finite = model.shared_table is None or bool(np.isfinite(model.shared_table).all())
    else:
        is_finite = _has_finite_observations(model, observations)
    return is_finite and bool(np.isfinite(model.trellis.boundary_scores.final_scores).all())


def _has_finite_observations(model: Model, observations: Any) -> bool:
    source = ScoreSource(model, model.convert_observations(observations))
    block_steps = model.get_max_block_steps()
    for start in range(0, source.step_count, block_steps):
        block = source.score_block(start, min(start + block_steps, source.step_count))
        if model.trellis.is_factored:
            is_finite = _has_finite_evidence(model, block, starts_sequence=start == 0)
        elif model.trellis.has_fixed_states:
            is_finite = _has_finite_emissions(block)
        else:
            is_finite = _has_finite_candidates(block)
        if not is_finite:
            return False
    return True


def _has_finite_emissions(block: Block) -> bool:
    used_columns = np.unique(block.emission_indices)
    is_finite_row = np.isfinite(block.score_table)[:, used_columns].all(axis=1)
    return bool(is_finite_row[block.row_indices].all())


def _has_finite_candidates(block: Block) -> bool:
    """Test a lattice's block, whose rows are padded with -inf after each step's candidates."""
    assert isinstance(block.transitions, DensePerStep)
    candidate_counts = block.transitions.shapes[:, 2]
    finite_counts = np.isfinite(block.score_table).sum(axis=1)[block.row_indices]
    return bool((finite_counts == candidate_counts).all())


def _has_finite_evidence(model: Model, block: Block, *, starts_sequence: bool) -> bool:
    """Test a dynamic network's block, whose evidence acts on the transitions into each step."""
    transitions = block.transitions
    assert isinstance(transitions, FactoredTransitions)
    first_step = 0
    if starts_sequence:
        # The first step's row includes the initial distribution, which may have zeros of its own.
        missing_block = model.make_missing_block(block)
        prior_scores = missing_block.score_table[missing_block.row_indices[0]]
        scores = block.score_table[block.row_indices[0]]
        if (np.isfinite(prior_scores) & ~np.isfinite(scores)).any():
            return False
        first_step = 1
    _, distinct_steps = np.unique(transitions.evidence[first_step:], axis=0, return_index=True)
    for step in (distinct_steps + first_step).tolist():
        best_weights = get_transitions_from_state(transitions, step, ANY_STATE)
        if not np.isfinite(best_weights[: model.trellis.state_count]).all():
            return False
    return True
