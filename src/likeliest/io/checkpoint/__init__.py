"""Checkpoint files of streams, and the loading of pickles without running their code."""
