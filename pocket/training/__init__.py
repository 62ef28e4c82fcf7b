"""Trains each network of the pocket checkpoint."""
