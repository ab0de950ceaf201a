"""The kernels of CTC forced alignment."""
