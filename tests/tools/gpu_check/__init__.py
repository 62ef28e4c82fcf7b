"""Tests `make gpu-check` itself, on the CPU."""
