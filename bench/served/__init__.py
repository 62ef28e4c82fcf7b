"""Benchmarks that serve a given repository, and time one way of calling it."""
