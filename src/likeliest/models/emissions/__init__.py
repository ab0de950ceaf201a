"""Emission distributions: one module for each family, listed in ``registry``."""
