"""Models turn observations into blocks of scores. They know nothing of decoding."""
