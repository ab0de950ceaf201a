"""Conversion of models from other libraries, none of which is imported."""
