"""Viterbi decoders. They differ only in when they commit to a state."""
