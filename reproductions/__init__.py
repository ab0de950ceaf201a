"""The papers' experiments, run on this library. Each module is a command: see docs/papers.md."""
