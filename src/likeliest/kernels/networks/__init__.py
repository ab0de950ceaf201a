"""Kernels for Bayesian networks. They cast indices to uint64 to avoid negative-index checks."""
