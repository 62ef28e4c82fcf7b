"""Measures the aligner on speech whose word boundaries are known. docs/word-times.md gives the method."""
