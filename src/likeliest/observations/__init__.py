"""Conversion of user containers to sequences, batches and constraints."""
