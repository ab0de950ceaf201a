"""Kernels that score, count and sample observations."""
