"""Filtering: state probabilities and predictions that use no later observation."""
