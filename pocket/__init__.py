"""Trains the pocket checkpoint: `python -m pocket`. docs/use/quality.md describes it."""
