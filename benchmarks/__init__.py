"""Benchmarks beside the peers. Run ``python -m benchmarks --help`` from the repository."""

import os

# In-process cases measure the steady state. ``measure_command`` restores the default policy.
os.environ.setdefault("LIKELIEST_SPECIALIZE", "always")
