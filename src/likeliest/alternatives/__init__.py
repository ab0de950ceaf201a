"""Paths other than the best one: the n best, and samples from the posterior."""
