"""The public functions. Each validates its arguments, then runs locally or on a cluster."""
