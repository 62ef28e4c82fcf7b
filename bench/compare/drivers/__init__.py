"""Holds the programs that the benchmark runs in other processes.

Each prints "Ready". Then it reads a `Workload` as a line of JSON, speaks it, and prints "Done" and JSON.
"""
