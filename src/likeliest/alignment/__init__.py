"""CTC forced alignment: argument validation, the search, and the result objects."""
