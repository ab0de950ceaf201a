"""Decoders that commit each state within a fixed latency."""
