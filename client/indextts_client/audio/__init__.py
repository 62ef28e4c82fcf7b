"""Converts the model's samples into the files and streams that people need."""
