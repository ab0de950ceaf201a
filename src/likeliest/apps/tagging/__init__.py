"""Tagging of words with parts of speech or other labels."""
