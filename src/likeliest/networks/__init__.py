"""Discrete Bayesian networks, static and dynamic, and their most probable explanations."""
