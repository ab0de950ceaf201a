"""Sum-product kernels, on scaled probabilities and in log space."""
