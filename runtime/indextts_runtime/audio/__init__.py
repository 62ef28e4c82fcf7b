"""Turns the bytes of an audio file into the features that the encoders take. `clip` is the entry point."""
