"""Cuts normalised text into sentences, segments and words."""
