"""Tests of the adapter to Triton's Python backend."""
