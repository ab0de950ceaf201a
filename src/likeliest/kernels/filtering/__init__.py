"""Kernels of filtering and of fixed-lag smoothing."""
