"""Random observations for CRFs and MEMMs."""

FEATURE_NAMES = ["a", "b", "c", "d:x"]


def make_random_steps(rng, step_count):
    """Return a dict for each step, with a normal value for each of a random subset of features."""
    return [
        {name: rng.normal() for name in FEATURE_NAMES if rng.random() < 0.6}
        for _ in range(step_count)
    ]
