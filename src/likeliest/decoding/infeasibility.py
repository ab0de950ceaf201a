"""Infeasible steps, at which no state is reachable: detecting them and restarting after them."""

from collections.abc import Iterator

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import simd_states
from likeliest.models.score_source import ScoreSource


class InfeasibleStepError(Exception):
    """No path that a decoder considers reaches ``step``. The decoder driver handles it."""

    def __init__(self, step: int) -> None:
        self.step = step


def find_infeasible_row(
    scores: FloatArray, block: Block, start: int, stop: int, is_first_step: bool
) -> int:
    """Return the first infeasible row from ``start`` to ``stop`` of a block, or else ``stop``.

    Args:
        scores: ``(padded states,)`` forward scores before row ``start``, or initial scores if
            ``is_first_step``. They are advanced in place.
    """
    scratch = np.empty(simd_states.get_workspace_size(len(scores)))
    backpointers = np.empty(len(scores), np.uint32)
    return simd_states.find_infeasible_step(
        block, start, stop, is_first_step, scores, scratch, backpointers
    )


def advance_scores(
    scores: FloatArray, block: Block, start: int, stop: int, is_first_step: bool
) -> FloatArray | None:
    """Return a copy of ``scores`` advanced over rows ``start`` to ``stop``; None if infeasible."""
    scores = scores.copy()
    is_feasible = find_infeasible_row(scores, block, start, stop, is_first_step) == stop
    return scores if is_feasible else None


def has_same_support(first_scores: FloatArray, second_scores: FloatArray) -> bool:
    """Test whether the same states are reachable. If so, they are at every later step too."""
    return bool(np.array_equal(first_scores > -np.inf, second_scores > -np.inf))


def can_end_path(scores: FloatArray | None, final_scores: FloatArray) -> bool:
    """Test whether ``final_scores`` allows a state that ``scores``, unless None, reaches."""
    if scores is None:
        return False
    return bool(((scores[: len(final_scores)] > -np.inf) & (final_scores > -np.inf)).any())


def iterate_restart_candidates(
    initial_scores: FloatArray, source: ScoreSource, source_index: int, block: Block, row: int
) -> Iterator[tuple[FloatArray, Block, int]]:
    """Yield the ways to begin a new path as ``(initial scores, block, row)``, best first.

    They are: from the model's ``initial_scores``; from any state; and then both of those with the
    observation treated as missing. The step is ``source_index`` of ``source`` and ``row`` of
    ``block``.
    """
    model = source.model
    uniform_scores = initial_scores.copy()
    uniform_scores[: model.trellis.expansion.model_state_count] = 0
    restart_block = model.make_restart_block(block, row)
    yield initial_scores, restart_block, row
    yield uniform_scores, restart_block, row
    missing_block = source.make_missing_block(source_index)
    yield initial_scores, missing_block, 0
    yield uniform_scores, missing_block, 0
