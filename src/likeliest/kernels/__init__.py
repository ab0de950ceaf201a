"""Compiled loops over arrays and named tuples. They hold no state and check no input."""
