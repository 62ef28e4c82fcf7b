"""Measures the aligner on speech whose word boundaries are known. docs/use/aligner.md gives the method."""
