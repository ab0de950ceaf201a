"""Exact decoding on a CUDA device, with Triton kernels that give the same paths as the CPU."""
