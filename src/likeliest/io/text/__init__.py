"""Readers of tokenized sentences."""
