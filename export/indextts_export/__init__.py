"""Turns an official checkpoint into a servable Triton model repository."""
