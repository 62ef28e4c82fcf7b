"""Runs `perf_analyzer` against a running server: `make perf`."""
