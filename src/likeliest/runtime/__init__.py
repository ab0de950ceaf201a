"""Threads, cost thresholds and spill files. Nothing here imports Numba."""
