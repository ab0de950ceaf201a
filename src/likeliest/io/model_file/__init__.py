"""The JSON schema of the model file."""
