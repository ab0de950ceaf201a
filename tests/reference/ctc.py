"""CTC alignment by enumeration, and by the textbook recursion."""

import itertools

import numpy as np

from likeliest import WILDCARD


def append_wildcard_column(log_probabilities, targets):
    """Return float64 scores with a last column of zeros, and targets that use it for wildcards."""
    scores = np.pad(np.asarray(log_probabilities, np.float64), [(0, 0), (0, 1)])
    return scores, [scores.shape[1] - 1 if token == WILDCARD else int(token) for token in targets]


def collapse_tokens(tokens, blank):
    return [token for token, _ in itertools.groupby(tokens) if token != blank]


def enumerate_best_score(log_probabilities, targets, blank):
    """Return the best score over every token sequence that collapses to ``targets``."""
    scores, targets = append_wildcard_column(log_probabilities, targets)
    return max(
        (
            sum(row[token] for row, token in zip(scores, tokens, strict=True))
            for tokens in itertools.product({blank, *targets}, repeat=len(scores))
            if collapse_tokens(tokens, blank) == targets
        ),
        default=-np.inf,
    )


def align_with_full_table(log_probabilities, targets, blank):
    """Return the best states and their score. The lowest state index wins each tie."""
    scores, targets = append_wildcard_column(log_probabilities, targets)
    tokens = np.full(2 * len(targets) + 1, blank)
    tokens[1::2] = targets
    can_skip = tokens != np.append([blank, blank], tokens)[:-2]
    best = np.append(0, np.full(len(tokens) - 1, -np.inf))
    moves = []
    for row in scores:
        padded = np.append([-np.inf, -np.inf], best)
        candidates = np.array([np.where(can_skip, padded[:-2], -np.inf), padded[1:-1], best])
        moves.append(2 - candidates.argmax(axis=0))
        best = candidates.max(axis=0) + row[tokens]
    state = max(len(tokens) - 2, 0) + best[-2:].argmax()
    score = best[state]
    states = []
    for move in reversed(moves):
        states.append(int(state))
        state = max(state - move[state], 0)
    return states[::-1], score
