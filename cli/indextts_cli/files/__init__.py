"""Reads the files and paths that people give to commands."""
