"""Holds the benchmarks. docs/operate/performance.md has their methods and results."""
