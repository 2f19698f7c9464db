"""Dialogue state tracking on JAX."""
