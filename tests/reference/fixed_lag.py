"""Each approximate method, computed from its definition by enumerating the paths of a window."""

import numpy as np


class NoPathError(Exception):
    """No path continues from the committed states."""


def find_best_continuation(
    problem, path, stop, *, discount=1.0, get_bonus=None, is_final=False, feasible_stop=None
):
    """Return the lowest of the best extensions of ``path`` to ``stop`` steps.

    An extension must remain feasible until ``feasible_stop``. ``get_bonus`` adds to its score, and
    ``is_final`` applies the end weights.
    """
    start = len(path)
    best_score = -np.inf
    best_path = None
    for extension in problem.iterate_paths(feasible_stop or stop, path):
        rewards = [problem.get_reward(extension, step) for step in range(start, len(extension))]
        if is_final and problem.final_scores is not None:
            rewards[-1] += problem.final_scores[extension[-1]]
        score = sum(discount**j * reward for j, reward in enumerate(rewards[: stop - start]))
        if get_bonus is not None:
            score += get_bonus(extension)
        if score > best_score and min(rewards) > -np.inf:
            best_score = score
            best_path = extension[:stop]
    if best_path is None:
        raise NoPathError
    return best_path


def finish_path(problem, path, discount=1.0):
    step_count = len(problem.rewards)
    if len(path) < step_count:
        path = find_best_continuation(problem, path, step_count, discount=discount, is_final=True)
    if problem.compute_score(path) == -np.inf:
        raise NoPathError
    return path


def decode_peek_search(problem, latency, discount):
    path = ()
    for step in range(len(problem.rewards) - latency):
        window_stop = step + latency + 1
        path = find_best_continuation(problem, path, window_stop, discount=discount)[: step + 1]
    return finish_path(problem, path, discount)


def search_beam(problem, path, stop, beam_width, discount=1.0):
    """Return the ``(score, path)`` pairs that extend ``path`` to ``stop`` steps, best first."""
    beam = [(0.0, path)]
    for j, step in enumerate(range(len(path), stop)):
        best_by_history = {}
        for score, prefix in beam:
            for state in range(problem.state_counts[step]):
                extension = (*prefix, state)
                history = extension[-problem.order :]
                candidate_score = score + discount**j * problem.get_reward(extension, step)
                if candidate_score > best_by_history.get(history, (-np.inf,))[0]:
                    best_by_history[history] = candidate_score, extension
        beam = sorted(best_by_history.values(), reverse=True)[:beam_width]
    return beam


def decode_approximate_peek_search(problem, latency, discount, beam_width):
    path = ()
    for step in range(len(problem.rewards) - latency):
        window_stop = step + latency + 1
        if beam := search_beam(problem, path, window_stop, beam_width, discount):
            _, best_path = beam[0]
        else:
            best_path = find_best_continuation(problem, path, window_stop, discount=discount)
        path = best_path[: step + 1]
    return finish_path(problem, path, discount)


def decode_randomized(problem, latency, first_phase_length):
    path = ()
    while (stop := len(path) + latency + 1) <= len(problem.rewards):
        phase_stop = stop if path else first_phase_length
        path = find_best_continuation(problem, path, stop)[:phase_stop]
    return finish_path(problem, path)


def decode_peek_reset(problem, latency):
    path = ()
    while (start := len(path)) + latency < len(problem.rewards):
        window_stop = start + latency + 1
        candidates = range(start + latency // 2 + 1, window_stop)
        phase_stop = min(candidates, key=lambda step: problem.rewards[step].max())
        path = find_best_continuation(problem, path, phase_stop, feasible_stop=window_stop)
    return finish_path(problem, path)


def decode_steered(problem, latency):
    path = ()
    for step, survivors in enumerate(list(problem.iterate_survivors())[latency:]):
        forward_scores = {survivor[-problem.order :]: score for score, survivor in survivors}

        def get_bonus(extension, forward_scores=forward_scores):
            return forward_scores.get(extension[-problem.order :], -np.inf)

        window_stop = step + latency + 1
        path = find_best_continuation(problem, path, window_stop, get_bonus=get_bonus)[: step + 1]
    return finish_path(problem, path)
