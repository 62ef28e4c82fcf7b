"""Reads a text whose direction changes. `reader.SceneReader` is the entry point."""
